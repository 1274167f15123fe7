"""Which node has sent a message."""

import time
from collections.abc import Sequence

from rclpy.node import Node

from rtrl_ros.ros import graph

_GRAPH_INTERVAL_S = 0.05
_UNKNOWN = "_NODE_NAME_UNKNOWN_"


class Senders:
    """Node names by the GID that comes with each message of a topic."""

    def __init__(self, node: Node, topic: str) -> None:
        self._node, self._topic = node, topic
        self._names: dict[bytes, str] = {}
        self._next_look = 0.0

    def name(self, gid: bytes) -> str:
        return self._find(gid) or f"one of [{', '.join(sorted(self._names.values()))}]"

    def is_among(self, gid: bytes, wanted: Sequence[str]) -> bool:
        """With none wanted, any will do. A sender that the graph does not show yet is not among them."""
        return not wanted or _matches(self._find(gid), wanted)

    def _find(self, gid: bytes) -> str:
        if gid not in self._names and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _GRAPH_INTERVAL_S
            endpoints = self._node.get_publishers_info_by_topic(self._topic)
            self._names = {
                bytes(endpoint.endpoint_gid)[: len(gid)]: graph.full_name(endpoint)
                for endpoint in endpoints
                if endpoint.node_name != _UNKNOWN
            }
        return self._names.get(gid, "")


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
