"""The lines of a task file that describe a sensor, from the messages that it sent."""

import numpy as np
from rclpy.serialization import serialize_message
from ruamel.yaml import YAML

from rtrl_ros.config import SensorConfig, TaskConfig
from rtrl_ros.config.document import FILL_IN
from rtrl_ros.errors import NoReading
from rtrl_ros.ros.codec import make_decoder
from rtrl_ros.ros.codec.images import decompress
from rtrl_ros.ros.codec.pixels import DEPTH_ENCODINGS
from rtrl_ros.tools.init.fields import field_lines, unread_lines
from rtrl_ros.tools.init.joints import joint_lines, measured_joints
from rtrl_ros.tools.init.scene import Sensor
from rtrl_ros.tools.init.urdf import Limits
from rtrl_ros.tools.init.yaml_text import comment, entry

_SECTORS = 36


def sensor_lines(sensor: Sensor, limits: Limits, joints: list[str] | None = None) -> list[str]:
    """What follows its topic and type. Raises `ValueError` with the reason to leave it out."""
    lines = _lines_for_type(sensor, limits, joints)
    _try_out(sensor, lines)
    return lines


def _lines_for_type(sensor: Sensor, limits: Limits, joints: list[str] | None) -> list[str]:
    message = sensor.messages[-1]
    match sensor.type_name.removeprefix("sensor_msgs/msg/"):
        case "JointState":
            return joint_lines(sensor.messages, joints or measured_joints(sensor.messages), limits)
        case "LaserScan":
            if not (beams := len(message.ranges)):
                raise ValueError("its scans have no beams")
            remark = f"sectors, each the nearest return; it has {beams} beams"
            unread = [comment("Not read: intensities")] if len(message.intensities) else []
            return [entry("shape", [min(beams, _SECTORS)], remark), *unread]
        case "Range":
            return [entry("fields", ["range"]), *unread_lines([message], ["range", "min_range", "max_range"])]
        case "Image":
            return _image_lines(sensor.topic, message.height, message.width, message.encoding)
        case "CompressedImage":
            pixels, encoding = decompress(message.format, np.frombuffer(message.data, np.uint8))
            return _image_lines(sensor.topic, pixels.shape[0], pixels.shape[1], encoding)
    return field_lines(sensor.type_name, sensor.messages)


def _try_out(sensor: Sensor, lines: list[str]) -> None:
    """Decode what was seen as a run would. Raises `ValueError` if a run would refuse it."""
    keys = YAML(typ="safe", pure=True).load("\n".join(lines))
    keys = {key: value for key, value in keys.items() if value != FILL_IN}
    spec = SensorConfig.model_validate({"topic": sensor.topic, "type": sensor.type_name, **keys})
    decoder = make_decoder(TaskConfig.model_construct(sensors={"draft": spec}), "draft")
    blind = []
    for message in sensor.messages:
        try:
            decoder.decode(serialize_message(message))
        except NoReading as error:
            blind.append(error)
    if len(blind) == len(sensor.messages):
        raise blind[-1]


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
