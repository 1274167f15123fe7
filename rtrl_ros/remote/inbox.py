"""The requests that wait while the server is busy."""

from collections import deque

MAX_WAITING_REQUESTS = 1000
MAX_WAITING_BYTES = 32 << 20

Request = tuple[list[bytes], bytes]
"""The route, which begins with the peer, and the message."""


class Inbox:
    """Each peer has limits of its own, and they take turns, so one that floods crowds out no other."""

    def __init__(self) -> None:
        self._queues: dict[bytes, deque[Request]] = {}
        self._sizes_bytes: dict[bytes, int] = {}

    def __bool__(self) -> bool:
        return bool(self._queues)

    def put(self, route: list[bytes], message: bytes) -> None:
        """What is beyond the limits is dropped."""
        peer = route[0]
        size_bytes = self._sizes_bytes.get(peer, 0) + len(message)
        if size_bytes <= MAX_WAITING_BYTES and len(self._queues.get(peer, ())) < MAX_WAITING_REQUESTS:
            self._queues.setdefault(peer, deque()).append((route, message))
            self._sizes_bytes[peer] = size_bytes

    def take(self) -> Request | None:
        if not self._queues:
            return None
        peer = next(iter(self._queues))
        queue, size_bytes = self._queues.pop(peer), self._sizes_bytes.pop(peer)
        route, message = queue.popleft()
        if queue:
            self._queues[peer], self._sizes_bytes[peer] = queue, size_bytes - len(message)
        return route, message
