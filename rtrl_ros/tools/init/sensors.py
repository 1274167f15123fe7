"""The lines of a task file that describe a sensor, from the messages that it sent."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rtrl_ros.config.document import FILL_IN
from rtrl_ros.ros.codec.images import decompress
from rtrl_ros.ros.codec.pixels import DEPTH_ENCODINGS
from rtrl_ros.ros.codec.schema import MESSAGE, fields_of
from rtrl_ros.tools.init.scene import Sensor
from rtrl_ros.tools.init.urdf import Limits, lows_and_highs
from rtrl_ros.tools.init.yaml_text import comment, entries, entry, section

_MOST_VALUES, _SECTORS = 256, 36
_USUAL_FIELDS = {
    "nav_msgs/msg/Odometry": ["twist.twist.linear.x", "twist.twist.angular.z"],
    "sensor_msgs/msg/Imu": ["angular_velocity", "linear_acceleration"],
    "sensor_msgs/msg/Range": ["range"],
}


def sensor_lines(sensor: Sensor, limits: Limits) -> list[str]:
    """What follows its topic and type. Raises `ValueError` with the reason to leave it out."""
    message = sensor.messages[-1]
    match sensor.type_name.removeprefix("sensor_msgs/msg/"):
        case "JointState":
            return _joint_lines(sensor.messages, limits)
        case "LaserScan":
            if not (beams := len(message.ranges)):
                raise ValueError("its scans have no beams")
            remark = f"sectors, each the nearest return; it has {beams} beams"
            return [entry("shape", [min(beams, _SECTORS)], remark)]
        case "Image":
            return _image_lines(sensor.topic, message.height, message.width, message.encoding)
        case "CompressedImage":
            pixels, encoding = decompress(message.format, np.frombuffer(message.data, np.uint8))
            return _image_lines(sensor.topic, pixels.shape[0], pixels.shape[1], encoding)
    if sensor.type_name in _USUAL_FIELDS:
        return [entry("fields", _USUAL_FIELDS[sensor.type_name], "any dotted path into the message will do")]

    return _number_lines(sensor)


def _number_lines(sensor: Sensor) -> list[str]:
    """The numbers that were finite, and as many, in every message: any other would be a fault."""
    first, *others = (list(_numbers(message)) for message in sensor.messages)
    steady = set(first).intersection(*others)
    lengths = {path: length for path, length in first if (path, length) in steady}
    size = sum(length or 1 for length in lengths.values())
    if not 0 < size <= _MOST_VALUES:
        raise ValueError(f"its {sensor.type_name} has {size or 'no'} steady numbers")
    arrays = {path: length for path, length in lengths.items() if length}
    if len(set(arrays.values())) > 1:
        raise ValueError(f"choose among the arrays of its {sensor.type_name}: {', '.join(arrays)}")
    return entries({"fields": list(lengths), "shape": [size]} if arrays else {"fields": list(lengths)})


def _numbers(message: Any, prefix: str = "") -> Iterator[tuple[str, int]]:
    """The paths that hold finite numbers, each with its length if that is not fixed, or else 0."""
    for name, field in fields_of(message.__class__).items():
        value = getattr(message, name)
        if field.is_text or name in ("header", "layout", "stamp") or name.endswith("covariance"):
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


def joints_seen(messages: list[Any]) -> list[str]:
    """Of all publishers on a topic, in the order of their first appearance."""
    return list(dict.fromkeys(name for message in messages for name in message.name))


def _joint_lines(messages: list[Any], limits: Limits) -> list[str]:
    joints = joints_seen(messages)
    whole = [
        field
        for field in ("position", "velocity", "effort")
        if all(
            len(values := getattr(m, field)) == len(m.name) and all(map(math.isfinite, values))
            for m in messages
        )
    ]
    if not joints or not whole:
        raise ValueError("it names no joints, or no field has a value for all of them")
    fields = [field for field in whole if field != "effort"] or whole
    remark = "it also has effort" if fields != whole else ""
    if lacking := [field for field in ("position", "velocity") if field not in whole]:
        remark = f"not every joint has a {' or '.join(lacking)}"
    return [entry("joints", joints), entry("fields", fields, remark), *_bounds_lines(joints, fields, limits)]


def _bounds_lines(joints: list[str], fields: list[str], limits: Limits) -> list[str]:
    ranges = limits.get("position", {}) if "position" in fields else {}
    if not ranges.keys() & joints:
        return [
            comment(f"bounds: {{{fields[0]}: {{low: [...], high: [...]}}}}  # stops the robot outside them")
        ]
    bounds = section("bounds", section("position", entries(lows_and_highs(ranges, joints))))
    if ranges.keys() >= set(joints):
        return [
            comment("From robot_description: the joints' hard limits. Narrow them to the safe workspace."),
            *bounds,
        ]
    remark = "robot_description limits only some joints. Fill in the rest, then narrow and uncomment these."
    return [comment(line) for line in (remark, *bounds)]


def _image_lines(topic: str, height: int, width: int, encoding: str) -> list[str]:
    if not height * width:
        raise ValueError("its images have no pixels")
    is_depth = encoding in DEPTH_ENCODINGS
    is_grey = not is_depth and (encoding.startswith("mono") or encoding.endswith("C1"))
    shape = [height, width, 1 if is_grey or is_depth else 3]
    lines = [entry("shape", shape, f"as seen, in {encoding}. A smaller shape resizes it")]
    if is_depth:
        lines.append(entry("depth", True, "in metres"))
    elif is_grey and "depth" in topic.lower():  # its name would make it depth
        lines.append(
            entry("depth", FILL_IN if encoding == "mono16" else False, "true for distances, false for grey")
        )
    return lines
