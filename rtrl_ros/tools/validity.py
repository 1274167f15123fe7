"""What a message says against its own values."""

from collections.abc import Iterator
from typing import Any

from geometry_msgs.msg import Quaternion
from sensor_msgs.msg import BatteryState

from rtrl_ros.ros.codec.schema import fields_of


def invalid_parts(message: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The dotted path of each, and why."""
    is_absent = isinstance(message, BatteryState) and not message.present and not message.voltage > 0
    for name, field in fields_of(message.__class__).items():
        value = getattr(message, name)
        if next(iter(getattr(message, f"{name}_covariance", ())), 0) == -1:
            yield prefix + name, "marked as not measured"
        elif isinstance(value, Quaternion) and not any((value.x, value.y, value.z, value.w)):
            yield prefix + name, "all zeros, which is no orientation"
        elif is_absent and isinstance(value, float):
            yield prefix + name, "of a battery that is not present"
        elif field.is_one_message:
            yield from invalid_parts(value, f"{prefix}{name}.")


def overlap(first: str, second: str) -> bool:
    """Whether one dotted path is, or is a part of, the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")
