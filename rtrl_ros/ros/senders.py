"""Which node has sent a message."""

import time
from collections.abc import Callable, Sequence

from rclpy.node import Node

from rtrl_ros.ros import graph

_GRAPH_INTERVAL_S = 0.05
_UNKNOWN = "_NODE_NAME_UNKNOWN_"


class Senders:
    """Node names by the sender that each message of a topic comes with."""

    def __init__(self, node: Node, topic: str, graph_gid: Callable[[bytes], bytes]) -> None:
        self._node, self._topic, self._graph_gid = node, topic, graph_gid
        self._by_gid: dict[bytes, str] = {}
        self._by_sender: dict[bytes, str] = {}
        self._next_look = 0.0

    def is_among(self, sender: bytes, wanted: Sequence[str]) -> bool:
        """With none wanted, any will do. A sender that the graph does not show yet is not among them."""
        return not wanted or _matches(self.name(sender), wanted)

    def name(self, sender: bytes) -> str:
        """Empty while the graph does not show it."""
        if sender in self._by_sender:
            return self._by_sender[sender]
        gid = self._graph_gid(sender)
        if gid not in self._by_gid and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _GRAPH_INTERVAL_S
            self._by_sender = {}
            self._by_gid = {
                bytes(endpoint.endpoint_gid)[: len(gid)]: graph.full_name(endpoint)
                for endpoint in self._node.get_publishers_info_by_topic(self._topic)
                if endpoint.node_name != _UNKNOWN
            }
        if name := self._by_gid.get(gid, ""):
            self._by_sender[sender] = name
        return name


def picked(wanted: Sequence[str], publishers: graph.Endpoints) -> graph.Endpoints:
    return [publisher for publisher in publishers if _matches(graph.full_name(publisher), wanted)]


def why_absent(wanted: Sequence[str], publishers: graph.Endpoints, topic: str) -> str:
    if absent := [name for name in wanted if not picked([name], publishers)]:
        present = ", ".join(sorted(map(graph.full_name, publishers)))
        return f"the node {absent[0]} does not publish {topic}. These do: {present}"
    return ""


def _matches(full_name: str, wanted: Sequence[str]) -> bool:
    """A relative name stands for that node in any namespace."""
    return any(full_name == name or full_name.endswith(f"/{name}") for name in wanted)
