"""Whether ros2_control's controllers and hardware are active. An inactive one listens, and does nothing."""

import time
from collections.abc import Collection, Iterator
from typing import Any

from rclpy.node import Node

from rtrl_ros.errors import ConfigError
from rtrl_ros.ros import graph
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.queries import ANSWER_S, Query

_PACKAGE = "controller_manager_msgs"
_TYPE = f"{_PACKAGE}/msg/ControllerManagerActivity"
_ACTIVE = 3  # lifecycle_msgs/State.PRIMARY_STATE_ACTIVE


def find_managers(node: Node) -> list[str]:
    """The names of the controller managers that tell of their activity."""
    topics = [topic for topic, types in node.get_topic_names_and_types() if _TYPE in types]
    return [topic.rpartition("/")[0] for topic in topics if node.count_publishers(topic)]


def is_installed() -> bool:
    try:
        return bool(interface_class(_TYPE))
    except ConfigError:
        return False


class ControllerManager:
    """Follows one manager's activity. Controllers go by the full names of their nodes."""

    def __init__(self, node: Node, name: str) -> None:
        self._node, self._name, self._began = node, name, time.monotonic()
        self._subscription = node.create_subscription(
            interface_class(_TYPE), f"{name}/activity", lambda _: None, graph.qos(True, True, 100)
        )
        self._controllers: dict[str, Any] = {}
        self._hardware: dict[str, Any] = {}
        self._has_spoken = False
        self._lists: list[Query] = []

    def take(self) -> bool:
        """Read the next report, if there is one."""
        taken = self._subscription.handle.take_message(self._subscription.msg_type, False)
        if taken:
            namespace, self._has_spoken = self._name.rpartition("/")[0], True
            self._controllers = {f"{namespace}/{each.name}": each.state for each in taken[0].controllers}
            self._hardware = {each.name: each.state for each in taken[0].hardware_components}
        return bool(taken)

    def catch_up(self) -> bool:
        """Returns whether it has told all that `why_inactive` needs, or has had the time to."""
        while self.take():
            pass
        if len(self._hardware) > 1 and not self._lists:  # then we may need only some of them
            self._lists = [
                self._ask("ListControllers", "list_controllers"),
                self._ask("ListHardwareComponents", "list_hardware_components"),
            ]
        has_spoken = self._has_spoken or time.monotonic() > self._began + ANSWER_S
        is_doubtful = any(state.id != _ACTIVE for state in self._hardware.values())
        answered = [query.is_over(again=is_doubtful) for query in self._lists]
        return has_spoken and (all(answered) or not is_doubtful)

    def _ask(self, type_name: str, service: str) -> Query:
        kind = interface_class(f"{_PACKAGE}/srv/{type_name}")
        return Query(self._node, kind, f"{self._name}/{service}", [kind.Request()])

    def has_controller(self, name: str) -> bool:
        return name in self._controllers

    def why_inactive(self, nodes: Collection[str], target: str) -> Iterator[str]:
        """Of those of `nodes` that are its controllers. One that is active is enough."""
        states = {name: state for name, state in self._controllers.items() if name in nodes}
        for hardware, state in self._hardware.items():
            if states and state.id != _ACTIVE and self._may_drive(states, hardware):
                yield (
                    f"the hardware '{hardware}' behind {target} is {state.label}. "
                    f"Activate it: `ros2 control set_hardware_component_state {hardware} active`"
                )
        if all(state.id != _ACTIVE for state in states.values()):
            for name, state in states.items():
                yield (
                    f"the controller {name} is {state.label}, so nothing passes through {target}. "
                    f"Activate it: `ros2 control set_controller_state {name.rpartition('/')[2]} active`"
                )

    def _may_drive(self, controllers: Collection[str], hardware: str) -> bool:
        """False only if the manager's lists show that they have no joint in common."""
        for query in self._lists:
            query.is_over()
        if not self._lists or None in (answers := [query.answers[0] for query in self._lists]):
            return True
        names = {name.rpartition("/")[2] for name in controllers}
        ours = [each for each in answers[0].controller if each.name in names]
        # An interface is `joint/kind`, with the next controller's name before it in a chain.
        needed = [name.rpartition("/")[0] for each in ours for name in each.required_command_interfaces]
        offered = [
            f"/{interface.name.rpartition('/')[0]}"
            for each in answers[1].component
            if each.name == hardware
            for interface in each.command_interfaces
        ]
        return not ours or any(f"/{joint}".endswith(tuple(offered)) for joint in needed)
