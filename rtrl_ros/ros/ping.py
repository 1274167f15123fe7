"""A question that changes nothing and that nearly every ROS node answers: is the way to it open?"""

import re

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node

from rtrl_ros.core.clock import ns

_INTERVAL_NS = ns(0.14)


class Ping:
    """No executor may spin `node`."""

    def __init__(self, node: Node, peer: str) -> None:
        self._node = node
        is_ros_node = re.fullmatch(r"(/(?!_NODE_|_CREATED_)[A-Za-z_]\w*)+", peer, re.ASCII)
        self._client = node.create_client(GetParameters, f"{peer}/get_parameters") if is_ros_node else None
        self._asked_ns: dict[int, int] = {}
        self._next_ns = 0
        self.answered_ns = 0
        """When the newest question that has been answered was asked."""

    def poll(self, now_ns: int) -> None:
        if not (client := self._client):
            return
        while (header := client.handle.take_response(GetParameters.Response)[0]) is not None:
            self.answered_ns = max(self.answered_ns, self._asked_ns.get(header.request_id.sequence_number, 0))
        if now_ns >= self._next_ns and client.service_is_ready():
            self._next_ns, recent = now_ns + _INTERVAL_NS, list(self._asked_ns.items())[-8:]
            self._asked_ns = dict([*recent, (client.handle.send_request(GetParameters.Request()), now_ns)])

    def close(self) -> None:
        if self._client:
            self._node.destroy_client(self._client)
