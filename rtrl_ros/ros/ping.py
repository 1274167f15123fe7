"""A question that changes nothing and that nearly every ROS node answers: is the way to it open?"""

import re

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node

from rtrl_ros.core.clock import ns
from rtrl_ros.ros.queries import PolledClient

_INTERVAL_NS = ns(0.14)
_MOST_UNANSWERED = 9  # a node that takes longer is of no use as a witness


class Ping:
    """No executor may spin `node`."""

    def __init__(self, node: Node, peer: str) -> None:
        is_ros_node = re.fullmatch(r"(/(?!_NODE_|_CREATED_)[A-Za-z_]\w*)+", peer, re.ASCII)
        service = f"{peer}/get_parameters"
        self._client = PolledClient(node, GetParameters, service, _MOST_UNANSWERED) if is_ros_node else None
        self._next_ns = 0
        self.answered_ns = 0
        """When the newest question that has been answered was asked."""

    def poll(self, now_ns: int) -> None:
        if not (client := self._client):
            return
        for asked_ns, _ in client.answers():
            self.answered_ns = max(self.answered_ns, asked_ns)
        if now_ns >= self._next_ns and client.is_ready():
            self._next_ns = now_ns + _INTERVAL_NS
            client.ask(GetParameters.Request(), now_ns)

    def close(self) -> None:
        if self._client:
            self._client.close()
