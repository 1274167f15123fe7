"""Who else commands a task's robot."""

from collections.abc import Iterator

from rclpy.node import Node

from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import Hopeless
from rtrl_ros.ros import graph
from rtrl_ros.tools.check.report import Report, Row
from rtrl_ros.tools.watch import describe_qos


def why_no_takeover(node: Node, config: TaskConfig) -> Iterator[str]:
    """Nobody need publish a takeover or teleop topic, but whoever does must use the task's type."""
    inputs = [(it.takeover.topic, it.type) for it in config.actuators.values() if it.takeover and it.type]
    for topic, type_name in inputs + ([(config.teleop.topic, config.teleop.type)] if config.teleop else []):
        if isinstance(problem := graph.publishers(node, topic, type_name)[1], Hopeless):
            yield problem


def judge_actuator(node: Node, config: TaskConfig, name: str, report: Report) -> None:
    """Add its row to `report`, with who else commands it."""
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
