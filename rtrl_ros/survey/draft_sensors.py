"""The lines of a task file that describe a sensor, from the messages that it sent."""

import io
import math
from collections.abc import Iterator
from typing import Any

from PIL import Image

from rtrl_ros.ros.codec.schema import MESSAGE, fields_of
from rtrl_ros.survey.scene import Sensor
from rtrl_ros.survey.urdf import Limits
from rtrl_ros.survey.yaml_text import comment, entry, section

_MOST_VALUES, _SECTORS = 256, 36
_USUAL_FIELDS = {
    "nav_msgs/msg/Odometry": ["twist.twist.linear.x", "twist.twist.angular.z"],
    "sensor_msgs/msg/Imu": ["angular_velocity", "linear_acceleration"],
}


def sensor_lines(sensor: Sensor, limits: Limits) -> list[str]:
    """What follows its topic and type. Raises `ValueError` with the reason to leave it out."""
    message = sensor.messages[-1]
    match sensor.type_name.removeprefix("sensor_msgs/msg/"):
        case "JointState":
            return _joint_lines(sensor.messages, limits)
        case "LaserScan":
            beams = len(message.ranges)
            return [
                entry(
                    "shape", [min(beams, _SECTORS)], f"sectors, each the nearest return; it has {beams} beams"
                )
            ]
        case "Image":
            is_depth = message.encoding in ("16UC1", "32FC1")
            is_grey = message.encoding.startswith("mono") or message.encoding.endswith("C1")
            return _image_lines(message.height, message.width, message.encoding, is_grey, is_depth)
        case "CompressedImage":
            return _compressed_lines(message)
    if sensor.type_name in _USUAL_FIELDS:
        return [entry("fields", _USUAL_FIELDS[sensor.type_name], "any dotted path into the message will do")]

    found = [dict(_numbers(each)) for each in (sensor.messages[0], message)]
    fields = [path for path, count in found[0].items() if count == found[1].get(path)]
    size = sum(found[0][path] or 1 for path in fields)
    if not 0 < size <= _MOST_VALUES:
        raise ValueError(f"its {sensor.type_name} has {size or 'no'} steady numbers")
    arrays = [path for path in fields if found[0][path]]
    if len({found[0][path] for path in arrays}) > 1:
        raise ValueError(f"choose among the arrays of its {sensor.type_name}: {', '.join(arrays)}")
    return [entry("fields", fields), *[entry("shape", [size])] * bool(arrays)]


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
    lines = [entry("joints", joints), entry("fields", fields, "it also has effort" * (fields != whole))]
    known = limits.get("position", {})
    if "position" in fields and all(joint in known for joint in joints):
        low, high = ([known[joint][side] for joint in joints] for side in (0, 1))
        remark = comment(
            "From robot_description: the joints' hard limits. Narrow them to the safe workspace."
        )
        return [
            *lines,
            remark,
            *section("bounds", section("position", [entry("low", low), entry("high", high)])),
        ]
    return [
        *lines,
        comment(f"bounds: {{{fields[0]}: {{low: [...], high: [...]}}}}  # stops the robot outside them"),
    ]


def _image_lines(height: int, width: int, encoding: str, is_grey: bool, is_depth: bool) -> list[str]:
    shape = [height, width, 1 if is_grey or is_depth else 3]
    remark = f"as seen, in {encoding}. A smaller shape resizes it"
    return [entry("shape", shape, remark), *[entry("depth", True, "in metres")] * is_depth]


def _compressed_lines(message: Any) -> list[str]:
    is_depth = "compressedDepth" in message.format
    try:
        image = Image.open(io.BytesIO(message.data[12 * is_depth :]), formats=["JPEG", "PNG"])
    except (OSError, Image.DecompressionBombError):
        raise ValueError("its pictures are neither JPEG nor PNG") from None
    is_grey = image.mode == "L" or image.mode.startswith("I")
    return _image_lines(image.height, image.width, message.format, is_grey, is_depth)
