"""Messages, errors and deaths between a process and its `Child`."""

import contextlib
import errno
import mmap
import os
import select
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rtrl_ros.ipc import wire
from rtrl_ros.system.process import Child, Parent, adopt

# The size of a message in shared memory, or 0 if it follows; its number; the last such number that was read.
_HEADER = struct.Struct("QQQ")
_FD = struct.Struct("i")
_MAX_INLINE_BYTES = 32 << 10
_SEND_FLAGS, _RECEIVE_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL), int(socket.MSG_CMSG_CLOEXEC)
_LAST_WORDS_S = 5.0


class PeerEnded(ChildProcessError):
    """The other process has died or hung up, and all that it had sent has been read."""


class Channel:
    """A message is a tuple of what `wire` can carry. One thread uses a channel at a time, and it has none.

    Sending never waits: what the socket has no room for goes out during later calls. A large message lies in
    shared memory, since a socket needs a millisecond for a frame. Where the two ends take turns, that memory
    is used again.
    """

    def __init__(self, connection: socket.socket, pidfds: Sequence[int], ending: Callable[[], str]) -> None:
        """The peer has ended once `connection` closes or any of `pidfds` does. `ending` then says how."""
        self._socket, self._fd, self._pidfds, self._ending = connection, connection.fileno(), pidfds, ending
        self._unsent: deque[bytes] = deque()
        self._ours = self._theirs = memoryview(b"")
        self._written = self._read_by_peer = self._read = 0
        self.awaits_answer = False
        """Whether nothing has been received since the last `send`."""

    @classmethod
    def to_child(cls, child: Child, name: str) -> "Channel":
        return cls(child.socket, [child.pidfd], lambda: f"{name} {child.how_it_ended()}")

    def send(self, *message: Any) -> None:
        """Raises `ValueError` if `wire` cannot carry it. Only `receive` tells of the peer's end."""
        self._post(wire.pack(message))

    def send_error(self, error: BaseException) -> None:
        """The peer's `receive` raises it in its turn, with our traceback as a note."""
        self._post(wire.pack(wire.describe_error(error)))

    def receive(self, timeout_s: float | None = 0) -> tuple | None:
        """The next message, or None if none comes in time. Raises the peer's error, or `PeerEnded`."""
        for ready in self._polls(timeout_s):
            if ready.get(self._fd, 0) & ~select.POLLOUT:
                try:
                    message = self._take()
                except ConnectionResetError:  # raised once, if the peer left something unread
                    return self.receive()
                if type(message) is tuple:
                    return message
                raise wire.rebuild_error(message)
            if ready.keys() - {self._fd}:
                raise PeerEnded(self._ending())
        return None

    def flush(self, timeout_s: float) -> None:
        """Wait until all has gone out, or the peer has ended."""
        if self._unsent:
            for ready in self._polls(timeout_s, events=0):
                if not self._unsent or ready.keys() - {self._fd}:
                    return

    def _polls(self, timeout_s: float | None, events: int = select.POLLIN) -> Iterator[dict[int, int]]:
        """What is ready, again and again until the time is up. Meanwhile, unsent messages go out."""
        deadline_s = time.monotonic() + (timeout_s or 0)
        poll = select.poll()
        for pidfd in self._pidfds:
            poll.register(pidfd, select.POLLIN)
        while True:
            poll.register(self._fd, events | (select.POLLOUT if self._unsent else 0))
            wait_ms = None if timeout_s is None else max(deadline_s - time.monotonic(), 0) * 1e3
            ready = dict(poll.poll(wait_ms))
            self._send_unsent()
            yield ready
            if timeout_s is not None and time.monotonic() >= deadline_s:
                return

    def _post(self, data: bytes) -> None:
        self.awaits_answer = True
        self._unsent.append(data)
        self._send_unsent()

    def _send_unsent(self) -> None:
        while self._unsent:
            data = self._unsent.popleft()
            try:
                if len(data) <= _MAX_INLINE_BYTES:
                    self._socket.send(_HEADER.pack(0, 0, self._read) + data, _SEND_FLAGS)
                else:
                    self._send_shared(data)
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.ETOOMANYREFS):
                    return self._unsent.appendleft(data)
                if error.errno not in (errno.EPIPE, errno.ECONNRESET, errno.EBADF):
                    raise

    def _send_shared(self, data: bytes) -> None:
        is_free = self._read_by_peer == self._written
        if not is_free and not self._has_room():  # or each try would copy it for nothing
            raise BlockingIOError(errno.EAGAIN, "the peer is behind")
        self._written += 1
        header = _HEADER.pack(len(data), self._written, self._read)
        if is_free and len(data) <= len(self._ours):
            self._ours[: len(data)] = data
            self._socket.send(header, _SEND_FLAGS)
            return
        with open(os.memfd_create("rtrl_ros channel"), "r+b", buffering=0) as file:
            file.truncate(2 * len(data))  # pages that are never written cost nothing
            self._ours = memoryview(mmap.mmap(file.fileno(), 0))
            self._ours[: len(data)] = data
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, _FD.pack(file.fileno())
            self._socket.sendmsg([header], [rights], _SEND_FLAGS)

    def _has_room(self) -> bool:
        poll = select.poll()
        poll.register(self._fd, select.POLLOUT)
        return bool(poll.poll(0))

    def _take(self) -> Any:
        packet = b""
        if self._socket.fileno() >= 0:  # a signal handler may have closed this end
            size = _HEADER.size + _MAX_INLINE_BYTES
            packet, rights, _, _ = self._socket.recvmsg(size, socket.CMSG_LEN(_FD.size), _RECEIVE_FLAGS)
        if not packet:
            raise PeerEnded(self._ending())
        self.awaits_answer = False
        size, number, self._read_by_peer = _HEADER.unpack_from(packet)
        if not size:
            return wire.unpack(memoryview(packet)[_HEADER.size :])
        if rights:
            with open(_FD.unpack(rights[0][2])[0], "r+b", buffering=0) as file:
                self._theirs = memoryview(mmap.mmap(file.fileno(), 0))
        message = wire.unpack(self._theirs[:size])
        self._read = number
        return message


@contextlib.contextmanager
def channel_to_parent() -> Iterator[tuple[Parent, Channel]]:
    """The whole life of a `Child`. An error goes to the parent, and the parent's end is a quiet one here."""
    parent = adopt()
    channel = Channel(parent.socket, parent.pidfds, lambda: "the parent process has ended")
    try:
        yield parent, channel
    except PeerEnded:
        pass
    except Exception as error:
        channel.send_error(error)
        raise SystemExit(1) from None
    finally:
        channel.flush(_LAST_WORDS_S)
