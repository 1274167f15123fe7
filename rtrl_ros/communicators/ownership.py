"""One environment at a time for each thing that is commanded."""

import errno
import hashlib
import re
import socket
import struct
from pathlib import Path

from rclpy.node import Node

from rtrl_ros.errors import Hopeless
from rtrl_ros.ros import graph

_NODE = "rtrl_communicators_"
NODE_NAME = _NODE + re.sub(r"\W", "_", socket.gethostname(), flags=re.ASCII)
"""It names the host, since on another host only the graph can show who commands a topic."""
_REACHED = " reached"


class CommandOwnership:
    """On this host a claim is an abstract socket, which the kernel frees when its holder dies."""

    def __init__(self, node: Node, targets: list[str]) -> None:
        self._node, self._targets = node, targets
        self._held: dict[str, socket.socket] = {}

    def take(self) -> str:
        """Returns why not, if not. Then nothing is held."""
        for target in self._targets:
            if rival := self._rival_on_another_host(target) or self._rival_on_this_host(target):
                self.release()
                return Hopeless(f"{target} is already commanded by another environment: {rival}")
        return ""

    def relieve_predecessor(self) -> None:
        """Once the robot is in reach. Until then, an environment that has ended may still owe it a stop."""
        for target in self._targets:
            self._rival_on_this_host(target + _REACHED)

    def has_successor(self) -> bool:
        """Once released: whether another environment has reached the robot, whose duty the stop now is."""
        for target in self._targets:
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
                if probe.connect_ex(self._address(target + _REACHED)) != errno.ECONNREFUSED:
                    return True
        return False

    def _address(self, target: str) -> str:
        domain = self._node.context.get_domain_id() if target.startswith("/") else ""
        return "\0rtrl_ros/" + hashlib.sha256(f"{domain} {target}".encode()).hexdigest()

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _rival_on_another_host(self, target: str) -> str:
        publishers = self._node.get_publishers_info_by_topic(target) if target.startswith("/") else ()
        rivals = (p for p in publishers if p.node_name.startswith(_NODE) and p.node_name != NODE_NAME)
        return "" if target in self._held else next(map(graph.full_name, rivals), "")

    def _rival_on_this_host(self, target: str) -> str:
        if target in self._held:
            return ""
        address = self._address(target)
        claim = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            claim.bind(address)
        except OSError:
            with claim:
                return _holder(claim, address)
        claim.listen(socket.SOMAXCONN)
        self._held[target] = claim
        return ""


def _holder(probe: socket.socket, address: str) -> str:
    """The agent whose communicators listen on `address`."""
    try:
        probe.connect(address)
        (pid,) = struct.unpack("i8x", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        agent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
        command = Path(f"/proc/{agent}/cmdline").read_text(errors="replace").replace("\0", " ").strip()
    except OSError:
        return "one on this host"
    return f"process {agent} ({command:.120})"
