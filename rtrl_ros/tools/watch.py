"""Listens to topics as an environment would, and keeps what arrived when."""

import time
from collections.abc import Callable
from itertools import pairwise
from statistics import pstdev

from rclpy.node import Node

from rtrl_ros.core.clock import SECOND, Rate
from rtrl_ros.ros import graph
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.subscribers import Subscriber
from rtrl_ros.system.process import wait_readable

_GRAPH_POLL_S = 0.05
_KEPT_BYTES = 1 << 21


class Heard(Subscriber):
    """One topic. `times_ns` has each message's arrival, and `payloads` the first 2 MiB."""

    depth = 100

    def __init__(self, node: Node, topic: str, type_name: str, clocks: Clocks) -> None:
        super().__init__(node, topic, type_name, clocks, None)
        self.times_ns: list[int] = []
        self.payloads: list[bytes] = []
        self.problem = ""
        """Why no message can arrive, if none can."""
        self._room = _KEPT_BYTES
        self.sinks.append(self._note)

    def _note(self, payload: bytes | memoryview, time_ns: int) -> None:
        self.times_ns.append(time_ns)
        if self._room > 0:
            self.payloads.append(bytes(payload))
            self._room -= len(payload)


def period_s(times_ns: list[int]) -> float | None:
    """None if all came in one burst, as the history of a latched topic does."""
    rate = Rate()
    for time_ns in _settled(times_ns):
        rate.add(time_ns)
    rate.estimate()
    return rate.period_ns / SECOND if rate.period_ns and times_ns[-1] - times_ns[0] > SECOND // 20 else None


def jitter_s(times_ns: list[int]) -> float:
    """The standard deviation of the gaps between messages."""
    return pstdev(late - early for early, late in pairwise(_settled(times_ns))) / SECOND


def _settled(times_ns: list[int]) -> list[int]:
    return times_ns[len(times_ns) // 4 :]  # a subscription may start with a burst


def describe_qos(endpoints: graph.Endpoints) -> str:
    if not endpoints:
        return ""
    reliable, latched = graph.offered(endpoints)
    return ("reliable" if reliable else "best effort") + (", latched" if latched else "")


class Watch:
    """Several topics, listened to on the calling thread."""

    def __init__(self, node: Node, clocks: Clocks) -> None:
        self.node, self.clocks = node, clocks
        self.topics: dict[tuple[str, str], Heard] = {}

    def listen(self, topic: str, type_name: str) -> Heard:
        if (topic, type_name) not in self.topics:
            self.topics[topic, type_name] = Heard(self.node, topic, type_name, self.clocks)
        return self.topics[topic, type_name]

    def run(self, seconds: float, is_done: Callable[[], object] = lambda: False) -> None:
        """Listen for that long, or until `is_done`, which is asked after each look at the graph."""
        deadline = time.monotonic() + seconds
        while True:
            by_fd = {heard.fd: heard for heard in self.topics.values()}
            for heard in by_fd.values():
                heard.problem = heard.follow_graph()
            look_at = time.monotonic() + _GRAPH_POLL_S
            while (left_s := look_at - time.monotonic()) > 0:
                for fd in wait_readable(list(by_fd), left_s):
                    by_fd[fd].drain()
            if is_done() or time.monotonic() > deadline:
                return

    def close(self) -> None:
        for heard in self.topics.values():
            heard.close()
