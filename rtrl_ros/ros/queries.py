"""Questions to a service that never block, from a node that no executor spins."""

import time
from collections.abc import Sequence
from typing import Any

from rclpy.node import Node

ANSWER_S = 3.0
_RETRY_S = 0.5


class Query:
    """Asks until it is answered, since a request or its answer can be lost just after discovery.

    Only for requests that change nothing.
    """

    def __init__(self, node: Node, kind: Any, service: str, requests: Sequence[Any]) -> None:
        self._node, self._requests = node, requests
        self._client: Any = node.create_client(kind, service)
        self._index_by_number: dict[int, int] = {}
        self._began = self._ask_at = time.monotonic()
        self.answers: list[Any] = [None] * len(requests)
        """The newest answer to each request."""

    def is_over(self, again: bool = False) -> bool:
        """Whether all is answered, or it is too late. With `again` it keeps asking, for newer answers."""
        client, now = self._client, time.monotonic()
        while (taken := client.handle.take_response(client.srv_type.Response))[1] is not None:
            if (index := self._index_by_number.pop(taken[0].request_id.sequence_number, None)) is not None:
                self._ask_at = self._ask_at if any(self.answers) else now
                self.answers[index] = taken[1]
        is_over = None not in self.answers or now > self._began + ANSWER_S
        if (again or not is_over) and now >= self._ask_at and client.service_is_ready():
            self._ask_at = now + _RETRY_S
            # A server that has not discovered us blocks on each answer, so the first goes alone.
            for index, request in enumerate(self._requests if any(self.answers) else self._requests[:1]):
                self._index_by_number[client.handle.send_request(request)] = index
        return is_over

    def close(self) -> None:
        self._node.destroy_client(self._client)
