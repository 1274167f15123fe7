"""Service calls from a command that has no executor of its own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Trigger

from rtrl_ros.safety.latch import covers

_ANSWER_S, _RETRY_S, _POLL_S = 3.0, 0.5, 0.01


class _Call:
    """Asks until it is answered: just after discovery, a request or its answer can be lost."""

    def __init__(self, node: Node, kind: Any, name: str, request: Any) -> None:
        self._client, self._request = node.create_client(kind, name), request
        self._futures: list[Any] = []
        self._began = self._ask_at = time.monotonic()
        self.answer: Any = None

    def is_over(self) -> bool:
        now = time.monotonic()
        self.answer = next((future.result() for future in self._futures if future.done()), None)
        if self.answer is None and now >= self._ask_at and self._client.service_is_ready():
            self._futures.append(self._client.call_async(self._request))
            self._ask_at = now + _RETRY_S
        return self.answer is not None or now > self._began + _ANSWER_S


@contextmanager
def _executor(node: Node) -> Iterator[SingleThreadedExecutor]:
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    try:
        yield executor
    finally:
        executor.remove_node(node)
        executor.shutdown()


def namespaces_serving(node: Node, service: str) -> list[str]:
    names = (name for name, _ in node.get_service_names_and_types() if name.endswith(f"/{service}"))
    return sorted(name.removesuffix(f"/{service}") or "/" for name in names)


def call_everywhere(node: Node, service: str, scope: str, wait_s: float) -> Iterator[tuple[str, bool, str]]:
    """Call a Trigger in each namespace below `scope` as it is discovered: `(namespace, success, text)`."""
    deadline = time.monotonic() + wait_s
    seen: set[str] = set()
    calls: dict[str, _Call] = {}
    with _executor(node) as executor:
        while calls or time.monotonic() < deadline:
            for namespace in set(namespaces_serving(node, service)) - seen:
                seen.add(namespace)
                if covers(scope, namespace):
                    name = f"{namespace.rstrip('/')}/{service}"
                    calls[namespace] = _Call(node, Trigger, name, Trigger.Request())
            for namespace in [namespace for namespace, call in calls.items() if call.is_over()]:
                if answer := calls.pop(namespace).answer:
                    yield namespace, answer.success, answer.message
                else:
                    yield namespace, False, "it did not answer. It may have just ended"
            executor.spin_once(_POLL_S)
