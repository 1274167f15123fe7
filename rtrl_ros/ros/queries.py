"""Questions to a service that never block, from a node that no executor spins."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from rclpy.node import Node

ANSWER_S = 3.0
_RETRY_S = 0.5


class PolledClient:
    """Pairs each answer with the tag that its request was given. It waits for the last `most_unanswered`."""

    def __init__(self, node: Node, kind: Any, service: str, most_unanswered: int = 1000) -> None:
        self._node, self._response, self._most_unanswered = node, kind.Response, most_unanswered
        self._client: Any = node.create_client(kind, service)
        self._tags: dict[int, int] = {}
        self.is_ready = self._client.service_is_ready

    def ask(self, request: Any, tag: int) -> None:
        if len(self._tags) >= self._most_unanswered:
            del self._tags[next(iter(self._tags))]
        self._tags[self._client.handle.send_request(request)] = tag

    def answers(self) -> Iterator[tuple[int, Any]]:
        """Those that have come since the last call."""
        while (taken := self._client.handle.take_response(self._response))[1] is not None:
            if (tag := self._tags.pop(taken[0].request_id.sequence_number, None)) is not None:
                yield tag, taken[1]

    def close(self) -> None:
        self._node.destroy_client(self._client)


class Query:
    """Asks until it is answered, since a request or its answer can be lost just after discovery.

    Only for requests that change nothing.
    """

    def __init__(self, node: Node, kind: Any, service: str, requests: Sequence[Any]) -> None:
        self._client, self._requests = PolledClient(node, kind, service), requests
        self._began = self._ask_at = time.monotonic()
        self.answers: list[Any] = [None] * len(requests)
        """The newest answer to each request."""

    def is_over(self, again: bool = False) -> bool:
        """Whether all is answered, or it is too late. With `again` it keeps asking, for newer answers."""
        client, now = self._client, time.monotonic()
        for index, answer in client.answers():
            self._ask_at = self._ask_at if any(self.answers) else now
            self.answers[index] = answer
        is_over = None not in self.answers or now > self._began + ANSWER_S
        if (again or not is_over) and now >= self._ask_at and client.is_ready():
            self._ask_at = now + _RETRY_S
            # A server that has not discovered us blocks on each answer, so the first goes alone.
            for index, request in enumerate(self._requests if any(self.answers) else self._requests[:1]):
                client.ask(request, index)
        return is_over

    def close(self) -> None:
        self._client.close()
