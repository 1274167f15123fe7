"""What the node behind a command topic says of itself, as ros2_control's controllers do."""

from dataclasses import dataclass, field

from rclpy.node import Node

from rtrl_ros.ros import graph
from rtrl_ros.safety.latch import covers
from rtrl_ros.tools.services import read_parameters


@dataclass
class Controller:
    name: str
    joints: list[str] = field(default_factory=list)
    """In the order of a command's values. Empty if it does not say."""
    interface: str = ""
    """What the values are, such as `position`, `velocity` or `effort`. Empty if it does not say."""


def find_controller(node: Node, topic: str, type_name: str) -> Controller | None:
    """None if nobody listens."""
    names = [graph.full_name(listener) for listener in graph.listeners(node, topic, type_name)[0]]
    # A node's parameters say something about its own topics only.
    owner = next((name for name in names if covers(name, topic)), None)
    if owner is None:
        return Controller(names[0]) if names else None
    controller = Controller(owner)
    parameters = read_parameters(node, owner, ["joints", "interface_name"])
    if isinstance(joints := parameters.get("joints"), list) and all(isinstance(j, str) for j in joints):
        controller.joints = joints
    if isinstance(interface := parameters.get("interface_name"), str):
        controller.interface = interface
    return controller
