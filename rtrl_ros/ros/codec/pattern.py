"""Filling in a message object from a task file. rclpy checks no types, and aborts on a wrong one."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec.paths import PathPart, resolve
from rtrl_ros.ros.codec.schema import MESSAGE, Field, fields_of


def assign(message: Any, path: str, value: Any) -> None:
    """Set the field at `path`. A dict fills a message, a list an array, and seconds a time or duration."""
    _assign(message, resolve(type(message), path).steps, value)


def _assign(owner: Any, steps: Sequence[PathPart], value: Any) -> None:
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
        size = f" of {field.length} values" if field.length else ""
        raise ConfigError(f"'{field.name}' needs a list{size}")


def make_room(owner: Any, steps: Sequence[PathPart], length: int) -> None:
    """Lengthen arrays until `steps` exist. Those of no fixed length that are taken whole get `length`."""
    cls: Any = type(owner)
    every_field = [PathPart(field, None) for field in fields_of(cls).values()]
    for field, item in steps[:1] or every_field:  # a path that ends at a message takes in all of it
        if field.is_text:
            continue
        if field.length is None:
            _lengthen(owner, field, length if item is None else item + 1)
        if field.code == MESSAGE:
            inner = getattr(owner, field.name)
            elements = inner if field.is_array else [inner]
            for element in elements if item is None else [elements[item]]:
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
    """`value` as rclpy wants one element of `field`."""
    if field.code == MESSAGE:
        return _message(field, value)
    return _string(field, value) if field.is_text else _number(field, value)


def _message(field: Field, value: Any) -> Any:
    if isinstance(value, int | float) and list(fields_of(field.element)) == ["sec", "nanosec"]:
        check_range("i", value, field.name)
        seconds, nanoseconds = divmod(round(value * 1e9), 10**9)
        value = {"sec": seconds, "nanosec": nanoseconds}
    if not isinstance(value, dict):
        raise ConfigError(f"'{field.name}' needs a mapping with: {', '.join(fields_of(field.element))}")
    message = field.element()
    for path, inner in value.items():
        assign(message, str(path), inner)
    return message


def _string(field: Field, value: Any) -> str:
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):  # neither can be serialized
        raise ConfigError(f"'{field.name}' needs a string, not {value!r:.60}")
    most = getattr(field.element, "maximum_size", None)
    if most and len(value.encode()) > most:
        raise ConfigError(f"'{field.name}' needs a string of at most {most} bytes")
    return value


def _number(field: Field, value: Any) -> Any:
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
