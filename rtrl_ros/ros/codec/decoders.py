"""Chooses the decoder for each sensor and requirement of a task file."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from math import prod

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.source import Keys
from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec import sensor_types
from rtrl_ros.ros.codec.cdr import HEADER_BYTES, Payload
from rtrl_ros.ros.codec.decoder import Decoder
from rtrl_ros.ros.codec.fields import JointDecoder, device_decoder, field_decoder
from rtrl_ros.ros.codec.paths import resolve
from rtrl_ros.ros.codec.pattern import assign
from rtrl_ros.ros.codec.readers import FieldReader, value_reader
from rtrl_ros.ros.codec.schema import MESSAGE, WSTRING, begins_with_stamp, message_class
from rtrl_ros.ros.codec.sensor_types import image, laser_scan

IMAGE_TYPES = image.TYPES
MAX_WINDOW_VALUES = 1 << 27  # an observation space takes up to ten bytes for each


@cache
def _makers_by_type() -> dict[str, Callable[[TaskConfig, str], Decoder | None]]:
    found = pkgutil.iter_modules(sensor_types.__path__, f"{sensor_types.__name__}.")
    modules = [importlib.import_module(module.name) for module in found]
    return {type_name: module.make for module in modules for type_name in module.TYPES}


def make_decoder(config: TaskConfig, name: str) -> Decoder:
    """The decoder of a sensor. Raises ConfigError where the task file does not fit the type."""
    sensor, where = config.sensors[name], ("sensors", name)
    if sensor.communicator or not sensor.type:
        decoder = device_decoder(config, name)
    else:
        make = _makers_by_type().get(sensor.type, field_decoder)
        decoder = make(config, name) or field_decoder(config, name)
        decoder.stamp_at = HEADER_BYTES if begins_with_stamp(message_class(sensor.type)) else None
    for key in ("crop", "depth"):
        if getattr(sensor, key) is not None and not decoder.layout.is_image:
            raise config.error("goes with an image only", *where, key)
    if sensor.range_max and not laser_scan.gives_sectors(sensor):
        raise config.error("goes with the sectors of a LaserScan only", *where, "range_max")
    if sensor.joints and not isinstance(decoder, JointDecoder) and not sensor.communicator:
        raise config.error(f"{sensor.type} has no joint names", *where, "joints")
    size = prod(decoder.layout.shape)
    if sensor.window * size > MAX_WINDOW_VALUES:
        message = f"holds {sensor.window * size} values, and the limit is {MAX_WINDOW_VALUES}"
        raise config.error(message, *where, "window")
    if sensor.event and len(sensor.event.initial) != size:
        message = f"has {len(sensor.event.initial)} values, but a sample has {size}"
        raise config.error(message, *where, "event", "initial")
    return decoder


def make_requirement(config: TaskConfig, index: int) -> Callable[[Payload], bool | float | str]:
    """A function from a message to the value that `config.require[index]` is about."""
    require = config.require[index]
    with config.blame("require", index, "type"):
        cls = message_class(require.type)
    with config.blame("require", index, "field"):
        path = resolve(cls, require.field)
        if path.leaf.code in (MESSAGE, WSTRING) or any(f.is_array and item is None for f, item in path.steps):
            raise ConfigError(f"'{require.field}' is not one number, truth value or string")
        if require.equals is None and path.leaf.is_text:
            raise ConfigError(f"'{require.field}' is a string, so it takes equals, not above or below")
    if require.equals is not None:
        with config.blame("require", index, "equals"):
            assign(cls(), require.field, require.equals)  # refuses a value that the field cannot hold
    return value_reader(require.type, require.field)


def make_teleop_reader(config: TaskConfig) -> Callable[[Payload], tuple[float, ...]]:
    """A function from a message to the values of the controls of `config.teleop`, then of its buttons."""
    spec = config.teleop
    assert spec
    with config.blame("teleop", "type"):
        cls = message_class(spec.type)
    fields: dict[Keys, str] = {("action", index): it.value for index, it in spec.controls.items()}
    fields |= {(key,): field for key, field in spec.buttons.items()}
    for keys, field in fields.items():
        with config.blame("teleop", *keys):
            if (path := resolve(cls, field)).size != 1 or path.is_open:
                raise ConfigError(f"'{field}' is not one number. Name one, as in axes[1] or linear.x")
    return FieldReader(spec.type, list(fields.values()), [1] * len(fields)).read
