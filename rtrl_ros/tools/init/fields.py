"""Which numbers of a message a draft reads, and which parts it leaves."""

import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from textwrap import wrap
from typing import Any

from rtrl_ros.ros.codec.schema import MESSAGE, fields_of
from rtrl_ros.tools.init.yaml_text import comment, entries, entry
from rtrl_ros.tools.validity import invalid_parts, overlap

_MOST_VALUES = 256
_NO_DATA = ("header", "layout", "stamp")
_POSE = ["pose.pose.position", "pose.pose.orientation"]
_ODOMETRY = [*_POSE, "twist.twist.linear.x", "twist.twist.angular.z"]
_USUAL = {
    "sensor_msgs/msg/Imu": ["orientation", "angular_velocity", "linear_acceleration"],
    "sensor_msgs/msg/NavSatFix": ["latitude", "longitude", "altitude"],
}


def field_lines(type_name: str, messages: list[Any]) -> list[str]:
    """Raises `ValueError` if there is nothing to read."""
    first, *others = (list(_numbers(message)) for message in messages)
    steady = set(first).intersection(*others)
    # Only numbers that were finite, and as many, in every message: any other would be a fault.
    invalid = _invalid(messages)
    lengths = {
        path: length
        for path, length in first
        if (path, length) in steady and not any(overlap(path, other) for other in invalid)
    }
    if usual := _usual_fields(type_name, messages):
        fields = [f for f in usual if all(path in lengths for path in _leaves(messages[0], f))]
        if not fields:
            raise ValueError(f"its {type_name} has no valid {' or '.join(usual)}")
        lines = [entry("fields", fields, "any dotted path into the message will do")]
        return [*lines, *unread_lines(messages, fields)]
    size = sum(length or 1 for length in lengths.values())
    if not 0 < size <= _MOST_VALUES:
        raise ValueError(f"its {type_name} has {size or 'no'} steady numbers")
    arrays = {path: length for path, length in lengths.items() if length}
    if len(set(arrays.values())) > 1:
        raise ValueError(f"choose among the arrays of its {type_name}: {', '.join(arrays)}")
    keys: dict[str, Any] = {"fields": list(lengths)} | ({"shape": [size]} if arrays else {})
    return [*entries(keys), *unread_lines(messages, list(lengths))]


def _usual_fields(type_name: str, messages: list[Any]) -> list[str]:
    if type_name == "nav_msgs/msg/Odometry":
        goes_sideways = any(message.twist.twist.linear.y for message in messages)
        return [*_ODOMETRY[:3], "twist.twist.linear.y", _ODOMETRY[3]] if goes_sideways else _ODOMETRY
    return _USUAL.get(type_name, [])


def _invalid(messages: list[Any]) -> dict[str, str]:
    return {path: why for message in messages for path, why in invalid_parts(message)}


def unread_lines(messages: list[Any], fields: Sequence[str]) -> list[str]:
    """A comment that names every part of the message but `fields`, if there is any."""
    invalid, named = _invalid(messages), []
    for path in _unread(messages[-1], fields, ""):
        why = invalid.get(path) or _why_no_numbers([_part(message, path) for message in messages])
        named.append(f"{path} ({why})" if why else path)
    return [comment(line) for line in wrap(f"Not read: {', '.join(named)}", 100)] if named else []


def _unread(message: Any, fields: Sequence[str], prefix: str) -> Iterator[str]:
    for name, field in fields_of(message.__class__).items():
        if (path := prefix + name) in fields or name in _NO_DATA:
            continue
        if not any(each.startswith(f"{path}.") for each in fields):
            yield path
        elif field.is_one_message:
            yield from _unread(getattr(message, name), fields, f"{path}.")
        else:
            yield from (f"{path}.{i}" for i in range(field.length or 0) if f"{path}.{i}" not in fields)


def _why_no_numbers(values: list[Any]) -> str:
    rows = [
        [value] if isinstance(value, float) else value for value in values if isinstance(value, float | array)
    ]
    if len(lengths := set(map(len, rows))) > 1:
        return "its length changes"
    return "empty" if 0 in lengths else "" if all(map(math.isfinite, chain(*rows))) else "not finite"


def _part(message: Any, path: str) -> Any:
    for word in path.split("."):
        message = message[int(word)] if word.isdigit() else getattr(message, word)
    return message


def _leaves(message: Any, path: str) -> list[str]:
    """Of a number, or of a message of plain numbers."""
    part = _part(message, path)
    return [path] if isinstance(part, float) else [f"{path}.{name}" for name in fields_of(part.__class__)]


def _numbers(message: Any, prefix: str = "") -> Iterator[tuple[str, int]]:
    """The paths that hold finite numbers, each with its length if that is not fixed, or else 0."""
    for name, field in fields_of(message.__class__).items():
        value = getattr(message, name)
        if field.is_text or name in _NO_DATA or name.endswith("covariance"):
            continue
        if field.is_one_message:
            yield from _numbers(value, f"{prefix}{name}.")
        elif field.code == MESSAGE:
            continue
        elif field.is_array and field.length:
            yield from ((f"{prefix}{name}.{i}", 0) for i in range(field.length) if _is_finite(value[i]))
        elif field.is_array:
            if len(value) and all(map(_is_finite, value[:_MOST_VALUES])):
                yield prefix + name, len(value)
        elif _is_finite(value):
            yield prefix + name, 0


def _is_finite(value: Any) -> bool:
    return isinstance(value, bytes) or math.isfinite(value)
