"""Filling in a message object from a task file. rclpy checks no types, and aborts on a wrong one."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec.paths import Step, resolve
from rtrl_ros.ros.codec.schema import MESSAGE, Field, fields_of


def assign(message: Any, path: str, value: Any) -> None:
    """Set the field at `path`. A dict fills a message, a list an array, and seconds a time or duration."""
    _assign(message, resolve(type(message), path).steps, value)


def _assign(owner: Any, steps: Sequence[Step], value: Any) -> None:
    field, item = steps[0]
    if item is not None:
        _lengthen(owner, field, item + 1)
    current = getattr(owner, field.name)
    if len(steps) > 1:
        if field.is_array and item is None:
            raise ConfigError(f"'{field.name}' is an array: say which element, as in {field.name}[0]")
        _assign(current if item is None else current[item], steps[1:], value)
    elif item is not None:
        current[item] = _converted(field, value)
    elif not field.is_array:
        setattr(owner, field.name, _converted(field, value))
    elif isinstance(value, list) and len(value) == (field.length or len(value)):
        _check_bound(field, len(value))
        setattr(owner, field.name, [_converted(field, element) for element in value])
    else:
        raise ConfigError(f"'{field.name}' needs a list" + f" of {field.length} values" * bool(field.length))


def make_room(owner: Any, steps: Sequence[Step], length: int) -> None:
    """Lengthen arrays until `steps` exist. Those of no fixed length that are taken whole get `length`."""
    cls: Any = type(owner)
    for field, item in steps[:1] or [Step(field, None) for field in fields_of(cls).values()]:
        if field.is_text:
            continue
        if field.length is None:
            _lengthen(owner, field, length if item is None else item + 1)
        if field.code == MESSAGE:
            inner = getattr(owner, field.name)
            for element in [inner] if not field.is_array else inner if item is None else [inner[item]]:
                make_room(element, steps[1:], length)


def _lengthen(owner: Any, field: Field, length: int) -> None:
    _check_bound(field, length)
    current = getattr(owner, field.name)
    blank: Any = {} if field.code == MESSAGE else "" if field.is_text else 0
    if len(current) < length:
        added = [_converted(field, blank) for _ in range(length - len(current))]
        setattr(owner, field.name, [*current, *added])


def _check_bound(field: Field, length: int) -> None:
    if field.most and length > field.most:
        raise ConfigError(f"'{field.name}' holds at most {field.most} elements, not {length}")


def _converted(field: Field, value: Any) -> Any:
    if field.code == MESSAGE:
        if isinstance(value, int | float) and list(fields_of(field.element)) == ["sec", "nanosec"]:
            check_range("i", value, field.name)
            value = dict(zip(("sec", "nanosec"), divmod(round(value * 1e9), 10**9), strict=True))
        if not isinstance(value, dict):
            raise ConfigError(f"'{field.name}' needs a mapping with: {', '.join(fields_of(field.element))}")
        message = field.element()
        for path, inner in value.items():
            assign(message, str(path), inner)
        return message
    if field.is_text:
        most = getattr(field.element, "maximum_size", None)
        if (
            not isinstance(value, str)
            or re.search("[\0\ud800-\udfff]", value)
            or len(value.encode()) > (most or np.inf)
        ):
            raise ConfigError(f"'{field.name}' needs a string" + f" of at most {most} bytes" * bool(most))
        return value
    if not isinstance(value, int | float):
        raise ConfigError(f"'{field.name}' needs a number or a truth value, not {value!r}")
    check_range(field.code, value, field.name)
    if field.code in "fd":
        return float(value)
    if value != int(value):
        raise ConfigError(f"'{field.name}' needs a whole number, not {value}")
    as_rclpy = {"boolean": bool, "octet": lambda number: bytes([number]), "char": chr}
    return as_rclpy.get(field.element.typename, int)(int(value))


def check_range(code: str, value: float, name: str) -> None:
    """Refuse a value that a field with this `struct` code cannot hold, even when rounded."""
    try:
        struct.pack("<" + code, value if code in "fd" else round(value))
        fits = code != "?" or round(value) in (0, 1)
    except (struct.error, OverflowError, ValueError):
        fits = False
    if not fits:
        raise ConfigError(f"{value} does not fit '{name}', which is of type {np.dtype(code).name}")
