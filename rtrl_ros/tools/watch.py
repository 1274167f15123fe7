"""Listens to topics as an environment would, and keeps what arrived when."""

import time
from collections.abc import Callable
from itertools import compress
from statistics import mode

from rclpy.node import Node
from std_msgs.msg import Header

from rtrl_ros.core.clock import SECOND
from rtrl_ros.ros import graph
from rtrl_ros.ros.clocks import CLOCK_TYPE, Clocks
from rtrl_ros.ros.codec import FieldReader, Malformed, interface_class
from rtrl_ros.ros.codec.schema import fields_of
from rtrl_ros.ros.subscribers import Subscriber
from rtrl_ros.system.process import wait_readable

_GRAPH_POLL_S = 0.05
_KEPT_BYTES = 1 << 21


class Heard(Subscriber):
    """One topic. Each message's arrival, stamp and sender, and in `payloads` the first 2 MiB."""

    depth = 100

    def __init__(self, node: Node, topic: str, type_name: str, clocks: Clocks) -> None:
        super().__init__(node, topic, type_name, clocks, None)
        self.times_ns: list[int] = []
        self.stamps_ns: list[int] = []
        """0 for a message that has none."""
        self.senders: list[bytes] = []
        self.payloads: list[bytes] = []
        self.problem = ""
        """Why no message can arrive, if none can."""
        self._room, self._stamp = _KEPT_BYTES, _stamp_reader(type_name)
        self.sinks.append(self._note)

    def _note(self, payload: bytes | memoryview, time_ns: int) -> None:
        self.times_ns.append(time_ns)
        self.senders.append(self._taker.sender)
        try:
            seconds, nanoseconds = self._stamp.read(payload) if self._stamp else (0, 0)
        except Malformed:
            seconds = nanoseconds = 0
        self.stamps_ns.append(int(seconds) * SECOND + int(nanoseconds))
        if self._room > 0:
            self.payloads.append(bytes(payload))
            self._room -= len(payload)

    def node_of(self, sender: bytes) -> str:
        return self._senders.name(sender) or sender.hex()

    def of_busiest_sender(self) -> tuple[list[int], list[int]]:
        """Its arrivals and its stamps. An arm and a gripper may share a topic, but not a rate."""
        busiest = mode(self.senders or [b""])
        chosen = [sender == busiest for sender in self.senders]
        return list(compress(self.times_ns, chosen)), list(compress(self.stamps_ns, chosen))


def _stamp_reader(type_name: str) -> FieldReader | None:
    header = fields_of(interface_class(type_name)).get("header")
    is_stamped = header and header.is_one_message and header.element is Header
    path = "clock" if type_name == CLOCK_TYPE else "header.stamp" if is_stamped else ""
    return FieldReader(type_name, [f"{path}.sec", f"{path}.nanosec"]) if path else None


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
