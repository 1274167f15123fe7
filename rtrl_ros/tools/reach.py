"""How far a node can see. An environment beyond that looks like no environment at all."""

import secrets
import time
from contextlib import ExitStack

from rclpy.node import Node

from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.middleware import RMW
from rtrl_ros.ros.middleware.release import why_other_hosts_are_unseen

_ANSWER_S = 2.0


class Reach:
    """Where nodes find one another through a server, it tries the server with a second node."""

    def __init__(self, node: Node) -> None:
        self._node, self._stack, self._server = node, ExitStack(), RMW.go_between()
        self._echo, self._until_s = f"rtrl_echo_{secrets.token_hex(4)}", time.monotonic() + _ANSWER_S
        self._domain_id = node.context.get_domain_id()
        if self._server:
            self._stack.enter_context(open_node(self._echo, domain_id=self._domain_id, participant="echo"))

    def failure(self) -> str:
        while self._server and self._echo not in self._node.get_node_names():
            if time.monotonic() > self._until_s:
                return f"{self._server} does not answer"
            time.sleep(0.02)
        return ""

    def extent(self) -> str:
        looked = f"Looked in domain {self._domain_id}"
        if self._server:
            return f"{looked}, through {self._server}."
        if setting := why_other_hosts_are_unseen():
            return f"{looked}, and NOT on other hosts, since {setting}."
        return f"{looked}. An environment that uses a discovery server, or another middleware, may not show."

    def close(self) -> None:
        self._stack.close()
