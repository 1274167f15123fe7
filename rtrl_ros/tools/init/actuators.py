"""The lines of a task file that describe an actuator. No limit and no stop is ever guessed."""

from collections.abc import Mapping

from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.config.document import FILL_IN
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.codec.schema import MESSAGE, fields_of
from rtrl_ros.ros.controllers import TRAJECTORY_TYPE
from rtrl_ros.tools.init.scene import JOINT_STATE, Command
from rtrl_ros.tools.init.urdf import Limits, lows_and_highs
from rtrl_ros.tools.init.yaml_text import comment, entries, entry, flow


def held_joints(command: Command) -> list[str]:
    """Those that a `hold` stop would need, in order, if the controller says so."""
    takes_positions = command.type_name == TRAJECTORY_TYPE or command.controller.interface == "position"
    return command.controller.joints if takes_positions else []


def actuator_lines(command: Command, limits: Limits, joint_sensors: Mapping[str, list[str]]) -> list[str]:
    """What follows its topic and type. Raises `ValueError` with the reason to leave it out."""
    if command.type_name in TWISTS:
        return [
            entry("fields", ["linear.x", "angular.z"], "add linear.y if the base can drive sideways"),
            *_blank_limits("one for each field, in m/s and rad/s"),
            comment("A Twist's stop is zero, unless `stop` says otherwise."),
        ]
    if command.type_name in (TRAJECTORY_TYPE, JOINT_STATE):
        return _joint_lines(command, limits, joint_sensors)
    data = fields_of(interface_class(command.type_name)).get("data")
    if not command.type_name.startswith("std_msgs/") or not data or data.is_text or data.code == MESSAGE:
        listener = command.controller.name
        raise ValueError(
            f"{listener} listens for {command.type_name}. Any type can be an actuator, by `fields`"
        )
    if data.is_array:
        return _joint_lines(command, limits, joint_sensors)
    stop = entry(
        "stop", FILL_IN, "zero for a velocity or an effort; keep for a gripper; or a list of one value"
    )
    return [entry("fields", ["data"]), *_blank_limits("one value"), stop]


def _joint_lines(command: Command, limits: Limits, joint_sensors: Mapping[str, list[str]]) -> list[str]:
    stated, kind = command.controller.joints, command.controller.interface
    joints = stated or next(iter(joint_sensors.values()), [])
    has_names = command.type_name in (TRAJECTORY_TYPE, JOINT_STATE)
    if command.type_name == TRAJECTORY_TYPE:
        kind, lines = "position", [entry("fields", ["positions"])]
    elif command.type_name == JOINT_STATE:
        kind, lines = "", [entry("fields", FILL_IN, "[position], [velocity] or [effort]")]
    else:
        lines = [entry("fields", ["data"])]

    if stated:
        lines.append(entry("joints", stated, "the controller's own order"))
    elif has_names:
        lines.append(entry("joints", joints or FILL_IN, "keep those that it drives"))
    else:
        lines.append(comment("The values go in the controller's order, which may differ from the sensor's."))

    known = {each: ranges for each, ranges in limits.items() if ranges.keys() & joints}
    if kind in known and (stated or has_names):
        lines.append(
            comment(f"The {kind} limits in robot_description: all that the robot can do. Narrow them.")
        )
        lines += entries(lows_and_highs(known[kind], joints))
    else:
        lines += _blank_limits(f"one {kind} for each joint" if kind else "one for each value")
        for each, ranges in known.items():
            lines.append(comment(f"If these are {each} commands, robot_description allows at most:"))
            lines += [
                comment(f"  {line}") for line in entries({"for": joints} | lows_and_highs(ranges, joints))
            ]
    if kind == "position":
        lines.append(entry("max_rate", FILL_IN, "the largest change a second"))
        if "velocity" in known:
            fastest = lows_and_highs(known["velocity"], joints)["high"]
            lines.append(comment(f"  at most, by robot_description: {flow(fastest)}"))
    sensor = next((name for name, names in joint_sensors.items() if names == joints), None)
    return [*lines, entry("stop", FILL_IN, _stop_advice(kind, sensor))]


def _stop_advice(kind: str, sensor: str | None) -> str:
    hold = f"{{hold: {sensor or 'SENSOR'}.position}}"
    if sensor is None:
        hold += ", with a sensor that lists just these joints, in this order"
    if kind == "position":
        return f"never zero, but {hold}"
    if kind in ("velocity", "effort"):
        return "zero, if the robot is safe with that"
    return f"zero for a velocity or an effort; for a position, {hold}"


def _blank_limits(remark: str) -> list[str]:
    return [entry("low", FILL_IN, f"a list: {remark}"), entry("high", FILL_IN)]
