"""The lines of a task file that describe an actuator. No limit and no stop is ever guessed."""

from collections.abc import Mapping

from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.config.document import FILL_IN
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.codec.schema import MESSAGE, fields_of
from rtrl_ros.survey.scene import JOINT_STATE, Command
from rtrl_ros.survey.urdf import Limits
from rtrl_ros.survey.yaml_text import comment, entry

_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"


def actuator_lines(command: Command, limits: Limits, joint_sensors: Mapping[str, list[str]]) -> list[str]:
    """What follows its topic and type. Raises `ValueError` with the reason to leave it out."""
    if command.type_name in TWISTS:
        return [
            entry("fields", ["linear.x", "angular.z"], "add linear.y if the base can drive sideways"),
            *_blank_limits("one for each field, in m/s and rad/s"),
            comment("A Twist's stop is zero, unless `stop` says otherwise."),
        ]
    data = fields_of(interface_class(command.type_name)).get("data")
    has_numbers = (
        data and not data.is_text and data.code != MESSAGE and command.type_name.startswith("std_msgs/")
    )
    if command.type_name not in (_TRAJECTORY, JOINT_STATE) and not has_numbers:
        raise ValueError(
            f"{command.listener} listens for {command.type_name}. Any type can be an actuator, by `fields`"
        )
    if data and not data.is_array:
        return [entry("fields", ["data"]), *_blank_limits("one value"), _blank_stop("SENSOR")]
    return _joint_lines(command, limits, joint_sensors)


def _joint_lines(command: Command, limits: Limits, joint_sensors: Mapping[str, list[str]]) -> list[str]:
    own = command.parameters.get("joints")
    stated = own if isinstance(own, list) and all(isinstance(joint, str) for joint in own) else []
    joints = stated or next(iter(joint_sensors.values()), [])
    kind = command.parameters.get("interface_name")
    if command.type_name == _TRAJECTORY:
        kind, lines = "position", [entry("fields", ["positions"])]
    elif command.type_name == JOINT_STATE:
        kind, lines = None, [entry("fields", FILL_IN, "[position], [velocity] or [effort]")]
    else:
        lines = [entry("fields", ["data"])]

    if stated:
        lines.append(entry("joints", stated, "the controller's own order"))
    elif command.type_name in (_TRAJECTORY, JOINT_STATE):
        lines.append(entry("joints", joints or FILL_IN, "keep those that it drives"))
    else:
        lines.append(comment("The values go in the controller's order, which may differ from the sensor's."))

    known = {
        each: [ranges[joint] for joint in joints]
        for each, ranges in limits.items()
        if joints and all(joint in ranges for joint in joints)
    }
    if isinstance(kind, str) and kind in known and (stated or command.type_name == _TRAJECTORY):
        lines.append(
            comment(f"The {kind} limits in robot_description: all that the robot can do. Narrow them.")
        )
        lines += _limit_lines(known[kind])
    else:
        lines += _blank_limits(f"one {kind} for each joint" if kind else "one for each value")
        for each, ranges in known.items():
            lines.append(comment(f"If these are {each} commands, robot_description allows at most:"))
            lines += [comment(f"  {line}") for line in (entry("for", joints), *_limit_lines(ranges))]
    if kind == "position":
        lines.append(entry("max_rate", FILL_IN, "the largest change a second"))
        if "velocity" in known:
            lines.append(
                comment(f"  at most, by robot_description: {[high for _, high in known['velocity']]}")
            )
    sensor = next((name for name, names in joint_sensors.items() if names == joints), "SENSOR")
    return [*lines, _blank_stop(sensor)]


def _limit_lines(ranges: list[tuple[float, float]]) -> list[str]:
    return [entry("low", [low for low, _ in ranges]), entry("high", [high for _, high in ranges])]


def _blank_limits(remark: str) -> list[str]:
    return [entry("low", FILL_IN, f"a list: {remark}"), entry("high", FILL_IN)]


def _blank_stop(sensor: str) -> str:
    return entry(
        "stop", FILL_IN, f"zero for a velocity or an effort; {{hold: {sensor}.position}} for a position"
    )
