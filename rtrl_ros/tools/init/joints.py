"""The lines of a task file that describe a sensor of joints, and its bounds."""

import math
from typing import Any

from rtrl_ros.tools.init.fields import unread_lines
from rtrl_ros.tools.init.urdf import Limits, Ranges, lows_and_highs
from rtrl_ros.tools.init.yaml_text import comment, entries, entry, section

_MARGIN = 0.01  # of a joint's range: how far its bounds keep from where it was seen


def measured_joints(messages: list[Any]) -> list[str]:
    """Those with a position, if any has one. ros2_control gives NaN for a joint that it does not measure."""
    positions = _values(messages, "position", _names(messages))
    return [joint for joint, values in positions.items() if all(map(math.isfinite, values))] or [*positions]


def _names(messages: list[Any]) -> list[str]:
    """Of all publishers on a topic, in the order of their first appearance."""
    return list(dict.fromkeys(name for message in messages for name in message.name))


def has_all(messages: list[Any], field: str, joints: list[str]) -> bool:
    """Whether each of `joints` had a finite value in every message that named it."""
    return all(all(map(math.isfinite, values)) for values in _values(messages, field, joints).values())


def _values(messages: list[Any], field: str, joints: list[str]) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {joint: [] for joint in joints}
    for message in messages:
        row = getattr(message, field)
        for index, name in enumerate(message.name):
            values.get(name, []).append(row[index] if len(row) == len(message.name) else math.nan)
    return values


def joint_lines(messages: list[Any], joints: list[str], limits: Limits) -> list[str]:
    """Raises `ValueError` if there is nothing to read."""
    whole = [field for field in ("position", "velocity", "effort") if has_all(messages, field, joints)]
    if not joints or not whole:
        raise ValueError("it names no joints, or no field has a value for all of them")
    fields = [field for field in whole if field != "effort"] or whole
    lacking = " or ".join(field for field in ("position", "velocity") if field not in whole)
    unmeasured = ", ".join(joint for joint in _names(messages) if joint not in joints)
    return [
        entry("joints", joints, unmeasured and f"not read, for lack of a position: {unmeasured}"),
        entry("fields", fields, lacking and f"not every joint has a {lacking}"),
        *unread_lines(messages, ["name", *fields]),
        *_bounds_lines(messages, joints, fields, limits),
    ]


def _bounds_lines(messages: list[Any], joints: list[str], fields: list[str], limits: Limits) -> list[str]:
    stated = limits.get("position", {}) if "position" in fields else {}
    if not (ranges := {joint: stated[joint] for joint in joints if joint in stated}):
        return [
            comment(f"bounds: {{{fields[0]}: {{low: [...], high: [...]}}}}  # stops the robot outside them")
        ]
    roomy = _with_room(ranges, _values(messages, "position", list(ranges)))
    lines = [comment("From the joints' limits in robot_description. Narrow them to the safe workspace.")]
    if widened := [joint for joint in ranges if roomy[joint] != ranges[joint]]:
        lines.append(comment(f"Widened for what was seen at or past a limit: {', '.join(widened)}."))
    if unlimited := [joint for joint in joints if joint not in ranges]:
        lines.append(comment(f"It gives none for {', '.join(unlimited)}."))
    endless = dict.fromkeys(unlimited, (-math.inf, math.inf))
    return [*lines, *section("bounds", section("position", entries(lows_and_highs(roomy | endless, joints))))]


def _with_room(ranges: Ranges, positions: dict[str, list[float]]) -> Ranges:
    """A joint that rests on its limit, as a closed gripper does, is measured on both sides of it."""
    roomy = {}
    for joint, (low, high) in ranges.items():
        least, most, margin = min(positions[joint]), max(positions[joint]), _MARGIN * (high - low)
        margin += min(most - least, 4 * margin)  # its noise, unless it was moving
        roomy[joint] = min(low, float(f"{least - margin:.5g}")), max(high, float(f"{most + margin:.5g}"))
    return roomy
