"""Whether a task's commands would be heard, understood and carried out. Nothing is sent.

`rtrl check` shows these problems, and `reset()` refuses them before its first command.
"""

from collections.abc import Iterator, Sequence

from rclpy.duration import Infinite
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible

from rtrl_ros.config import ActuatorConfig, TaskConfig
from rtrl_ros.errors import Hopeless, did_you_mean
from rtrl_ros.ros import activity, graph
from rtrl_ros.ros.controllers import ControllerQuery, misfits, owner_of

RESET_TYPES = ("std_srvs/srv/Trigger", "std_srvs/srv/Empty")


class Preflight:
    """No method blocks. `config` has absolute names, and no executor may spin `node`."""

    def __init__(self, node: Node, config: TaskConfig) -> None:
        self._node, self._config = node, config
        self._queries: dict[str, tuple[set[bytes], ControllerQuery]] = {}
        """By actuator, with the endpoints of whoever was asked."""
        self._managers: dict[str, activity.ControllerManager] = {}
        self._nodes: dict[str, set[str]] = {}
        """By the name that is commanded: the nodes that may be its controller."""
        self._trouble = ""
        self.doubts: list[str] = []
        """What `problems` could not find out."""
        self.unfit: set[str] = set()
        """The actuators whose controllers may misread any command, even the stop, as `problems` found."""

    def problems(self) -> list[str]:
        """What is in the way now. Some answers take a moment, and until then that is a problem too."""
        node, config, self.doubts, self.unfit = self._node, self._config, [], set()
        found: list[str] = []
        for name, spec in config.actuators.items():
            if not spec.target:
                continue
            servers = _servers(node, spec)
            self._nodes[spec.target] = {spec.target.rpartition("/")[0], *map(graph.full_name, servers)}
            if problem := _why_unreachable(node, spec):
                found.append(problem)
            elif unfit := self._misfits(name, servers):
                found += unfit
                self.unfit.add(name)
        if config.reset.service:
            found.append(why_unserved(node, config.reset.service, RESET_TYPES))
        return list(filter(None, [*found, *self._why_inactive_now()]))

    def _misfits(self, name: str, servers: graph.Endpoints) -> list[str]:
        spec, endpoints = self._config.actuators[name], {bytes(each.endpoint_gid) for each in servers}
        if name in self._queries and not endpoints <= self._queries[name][0]:  # it may be another by now
            self._queries.pop(name)[1].close()
        if name not in self._queries:
            if not (owner := owner_of(self._node, spec.target, spec.type or "")):
                return []
            self._queries[name] = endpoints, ControllerQuery(self._node, owner, spec.type or "")
        query = self._queries[name][1]
        is_over, controller = query.is_over(again=None in query.answers), query.controller
        if None in query.answers:
            silence = f"{controller.name} has not told its parameters, so actuator '{name}' may not fit it"
            # Another driver may never answer, but one of ros2_control's controllers will.
            if not is_over or any(each.has_controller(controller.name) for each in self._managers.values()):
                return [silence]
            self.doubts.append(silence)
        if found := misfits(self._config, name, controller):
            query.is_over(again=True)  # a person may be mending them
        return list(map(Hopeless, found))

    def _why_inactive_now(self) -> Iterator[str]:
        namespaces = {name.rpartition("/")[0] for nodes in self._nodes.values() for name in nodes}
        for name in activity.find_managers(self._node):
            if name in self._managers or name.rpartition("/")[0] not in namespaces:
                continue
            if activity.is_installed():
                self._managers[name] = activity.ControllerManager(self._node, name)
            else:
                self.doubts.append(
                    f"controller_manager_msgs is not installed here, so a controller of {name} that is "
                    "switched off goes unseen. Install it, or source its workspace"
                )
        for name, manager in self._managers.items():
            if manager.catch_up():
                yield from self._why_inactive(manager)
            else:
                yield f"{name} has not yet told which controllers are active"
        self._trouble = ""

    def _why_inactive(self, manager: activity.ControllerManager) -> list[str]:
        return [why for target, nodes in self._nodes.items() for why in manager.why_inactive(nodes, target)]

    def trouble(self) -> str:
        """What has been switched off since `problems`, even for a moment. It is cheap to ask."""
        for manager in self._managers.values():
            while manager.take():
                self._trouble = self._trouble or "; ".join(self._why_inactive(manager))
        return self._trouble


def _servers(node: Node, spec: ActuatorConfig) -> graph.Endpoints:
    if spec.action:
        return node.get_publishers_info_by_topic(f"{spec.action}/_action/status")
    return graph.listeners(node, spec.topic, spec.type or "")[0] if spec.topic else []


def _why_unreachable(node: Node, spec: ActuatorConfig) -> str:
    if spec.topic:
        return _why_unheard(node, spec.topic, spec.type or "")
    if spec.service:
        return why_unserved(node, spec.service, [spec.type or ""])
    return why_unserved(node, f"{spec.action}/_action/send_goal", [f"{spec.type}_SendGoal"])


def _why_unheard(node: Node, topic: str, type_name: str) -> str:
    listeners, problem = graph.listeners(node, topic, type_name)
    ours = graph.qos(reliable=True, latched=False, depth=10)
    ours.deadline = ours.liveliness_lease_duration = Infinite  # as DDS reports its defaults
    verdicts = [qos_check_compatible(ours, listener.qos_profile) for listener in listeners]
    if verdicts and all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
        return f"{graph.full_name(listeners[0])} could not hear commands on {topic}: {verdicts[0][1]}"
    return problem


def why_unserved(node: Node, service: str, types: Sequence[str]) -> str:
    services = dict(node.get_service_names_and_types())
    if service not in services:
        others = (other for other in services if "parameter" not in other and "/rtrl" not in other)
        return f"nobody serves {service}." + did_you_mean(service, others)
    if not set(services[service]) & set(types):
        return Hopeless(f"{service} is a {services[service][0]}, not a {' or '.join(types)}")
    return ""
