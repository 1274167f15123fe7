"""Whether a task's commands would be heard, and understood as they are meant. Nothing is sent."""

from collections.abc import Iterator, Sequence

from rclpy.duration import Infinite
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible

from rtrl_ros.config import ActuatorConfig, Hold, TaskConfig
from rtrl_ros.errors import did_you_mean
from rtrl_ros.ros import graph
from rtrl_ros.tools.check.report import Report, Row
from rtrl_ros.tools.controller import Controller, find_controller
from rtrl_ros.tools.watch import describe_qos

_RESET_TYPES = ("std_srvs/srv/Trigger", "std_srvs/srv/Empty")


def why_unreachable(node: Node, config: TaskConfig) -> Iterator[str]:
    """For each actuator and the reset service: what is in the way, or an empty text."""
    for spec in config.actuators.values():
        if spec.topic and spec.type:
            yield _why_unheard(node, spec.topic, spec.type)
        elif spec.service:
            yield _why_unserved(node, spec.service, [spec.type or ""])
        elif spec.action:
            yield _why_unserved(node, f"{spec.action}/_action/send_goal", [f"{spec.type}_SendGoal"])
        if spec.takeover and spec.type:  # nobody need publish it, but only in this type
            problem = graph.publishers(node, spec.takeover.topic, spec.type)[1]
            yield problem if isinstance(problem, graph.Hopeless) else ""
    if config.reset.service:
        yield _why_unserved(node, config.reset.service, _RESET_TYPES)


def _why_unheard(node: Node, topic: str, type_name: str) -> str:
    listeners, problem = graph.listeners(node, topic, type_name)
    ours = graph.qos(reliable=True, latched=False, depth=10)
    ours.deadline = ours.liveliness_lease_duration = Infinite  # as DDS reports its defaults
    verdicts = [qos_check_compatible(ours, listener.qos_profile) for listener in listeners]
    if verdicts and all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
        return f"{graph.full_name(listeners[0])} could not hear commands on {topic}: {verdicts[0][1]}"
    return graph.with_nearest_topics(problem, node, topic, type_name)


def _why_unserved(node: Node, service: str, types: Sequence[str]) -> str:
    services = dict(node.get_service_names_and_types())
    if service not in services:
        others = (other for other in services if "parameter" not in other and "/rtrl" not in other)
        return f"nobody serves {service}." + did_you_mean(service, others)
    if not set(services[service]) & set(types):
        return f"{service} is a {services[service][0]}, not a {' or '.join(types)}"
    return ""


def judge_actuator(node: Node, config: TaskConfig, name: str, report: Report) -> None:
    """Add its row to `report`, with who else commands it and what its controller would make of it."""
    spec = config.actuators[name]
    row = Row(f"actuator {name}", spec.target or spec.communicator or "", spec.type or "")
    report.rows.append(row)
    if not spec.topic:
        return
    row.qos = describe_qos(graph.listeners(node, spec.topic, row.type_name)[0])
    rivals = node.get_publishers_info_by_topic(spec.topic)
    who = ", ".join(sorted({graph.full_name(rival) for rival in rivals}))
    if any(rival.node_name.startswith("rtrl_communicators") for rival in rivals):
        report.problems.append(f"{spec.topic} is already commanded by another environment: {who}")
    elif rivals:
        report.warnings.append(
            f"{spec.topic} is also commanded by {who}, which our limits and stop do not hold back. "
            "End it, or move it to a `takeover` topic"
        )
    else:
        report.notes.append(f"nobody else commands {spec.topic}")

    if spec.type == "std_msgs/msg/Float64MultiArray":  # bare numbers, which the controller takes on trust
        controller = find_controller(node, spec.topic, spec.type)
        if controller and controller.joints and controller.interface:
            report.problems += [
                f"actuator '{name}' {misfit}" for misfit in _misfits(config, spec, controller)
            ]


def _misfits(config: TaskConfig, spec: ActuatorConfig, controller: Controller) -> Iterator[str]:
    joints = spec.joints
    if isinstance(spec.stop, Hold) and not joints:  # a stop sends that sensor's values, in its order
        joints = config.sensors[spec.stop.hold.partition(".")[0]].joints
    drives = f"{controller.name} drives {', '.join(controller.joints)}"
    if len(spec.low) != len(controller.joints):
        yield f"has {len(spec.low)} values, but {drives}"
    elif joints and joints != controller.joints:
        yield f"sends values for {', '.join(joints)}, but {drives}, in that order"

    if controller.interface == "position" and spec.stop == "zero":
        yield (
            f"has `stop: zero`, but {controller.name} takes positions, so every stop would throw the joints "
            "to 0. Use `{hold: sensor.position}`, or list the values if that is meant"
        )
    elif controller.interface == "velocity" and (spec.stop == "keep" or isinstance(spec.stop, Hold)):
        yield f"would not stop, since {controller.name} takes velocities. Use `stop: zero`"
