"""An actuator's values as the message that its task file describes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from rtrl_ros.config import ActuatorConfig, TaskConfig
from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.config.code import load_code
from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec.cdr import Payload
from rtrl_ros.ros.codec.paths import (
    FieldPath,
    default_fields,
    joint_names,
    joint_widths,
    resolve_numbers,
    share_out,
    trajectory_point,
)
from rtrl_ros.ros.codec.pattern import assign, check_range, make_room
from rtrl_ros.ros.codec.readers import FieldReader, JointReader
from rtrl_ros.ros.codec.schema import DEVICE_TYPE, message_class
from rtrl_ros.ros.codec.template import Template, serialize


class Encoder:
    """`encode(values, stamp_ns)` gives the serialized command."""

    def __init__(
        self, cls: Any, template: Template, reader: FieldReader | JointReader, fields: list[str]
    ) -> None:
        self._class, self._reader, self.encode, self.fields = cls, reader, template.encode, fields

    def message(self, values: Sequence[float], stamp_ns: int) -> Any:
        """The command as an rclpy object: a message, a service's request or an action's goal."""
        from rclpy.serialization import deserialize_message

        return deserialize_message(self.encode(values, stamp_ns), self._class)

    def decode(self, payload: Payload) -> tuple[float, ...]:
        """The values in someone else's command of the same type. Raises Malformed."""
        return self._reader.read(payload)


def make_encoder(config: TaskConfig, name: str, stop_constants: Mapping[str, Any] = {}) -> Encoder:
    """The encoder of an actuator. Raises ConfigError where the task file does not fit the type."""
    actuator, where = config.actuators[name], ("actuators", name)
    type_name = actuator.type or DEVICE_TYPE
    with config.blame(*where, "type"):
        cls = message_class(type_name)
    with config.blame(*where, "fields"):
        fields = _fields(actuator, cls)
        paths = resolve_numbers(cls, fields)
    message = _constant_parts(config, name, cls, paths)
    for key, value in stop_constants.items():
        with config.blame(*where, "falls", "stop_constants", key):
            assign(message, key, value)
    with config.blame(*where, "low"):
        sizes = _sizes(actuator, cls, paths)
    with config.blame(*where, "fields"):
        for path, size in zip(paths, sizes, strict=True):
            make_room(message, path.steps, size // path.size)
        # To a trajectory controller a zero stamp means now. Any other would be read on the robot's clock.
        stamped = not trajectory_point(cls) and not _sets_stamp(actuator.constants)
        template = Template(message, fields, stamped)
        if len(template.codes) != len(actuator.low):
            raise ConfigError(f"hold {len(template.codes)} values, but low has {len(actuator.low)}")
    labels = [field for field, size in zip(fields, sizes, strict=True) for _ in range(size)]
    _check_limits(config, name, template.codes, labels)
    if actuator.joints and (names := joint_names(cls)):
        return Encoder(cls, template, JointReader(cls, names, paths, actuator.joints), fields)
    return Encoder(cls, template, FieldReader(type_name, fields, sizes), fields)


Encode = Callable[[Sequence[float], int], bytes]


def command_encoders(config: TaskConfig, name: str) -> tuple[Encode, Encode]:
    """For an actuator's commands, and for its stop. Unlike `make_encoder`, this loads the user's `finish`."""
    spec = config.actuators[name]
    encoders = [make_encoder(config, name)] * 2
    if spec.falls and spec.falls.stop_constants:
        encoders[1] = make_encoder(config, name, spec.falls.stop_constants)
    if not spec.finish:
        return encoders[0].encode, encoders[1].encode

    def finished(encoder: Encoder, values: Sequence[float], stamp_ns: int) -> bytes:
        finish(message := encoder.message(values, stamp_ns))
        return serialize(message)

    with config.blame("actuators", name, "finish"):
        finish = load_code(spec.finish)
        try:
            finished(encoders[1], spec.low, 0)
        except Exception as error:
            raise ConfigError(f"failed on a stop: {type(error).__name__}: {error}") from None
    return partial(finished, encoders[0]), partial(finished, encoders[1])


def _constant_parts(config: TaskConfig, name: str, cls: Any, paths: list[FieldPath]) -> Any:
    """A message with all that is the same in every command."""
    actuator, where = config.actuators[name], ("actuators", name)
    message, names = cls(), joint_names(cls)
    with config.blame(*where, "joints"):
        if names and actuator.joints:
            assign(message, names.text, actuator.joints)
        elif names and _needs_names(actuator, names, paths):
            raise ConfigError(f"needs joints: the names that a {cls.__name__} is sent with")
    with config.blame(*where, "time_from_start"):
        if trajectory_point(cls):
            assign(message, "time_from_start", actuator.time_from_start or config.dt)
        elif actuator.time_from_start:
            raise ConfigError(f"goes with a trajectory, and {cls.__name__} is none")
    for path, value in actuator.constants.items():
        with config.blame(*where, "constants", path):
            if names and actuator.joints and path.startswith(names.text):
                raise ConfigError("is already set by joints")
            assign(message, path, value)
            if actuator.type in TWISTS and getattr(message, "twist", message) != message_class(TWISTS[0])():
                raise ConfigError(
                    "a stop would send this velocity too. Put it in fields, with the same low and high"
                )
    return message


def _fields(actuator: ActuatorConfig, cls: Any) -> list[str]:
    if actuator.communicator:
        return ["data"]
    if actuator.fields:
        return actuator.fields
    fields = default_fields(cls)
    if fields == ["position"] and actuator.stop == "zero":
        raise ConfigError("needs fields, such as [velocity]: with the default, zero would be a position")
    return fields


def _sets_stamp(constants: dict[str, Any]) -> bool:
    paths = [*constants, *(f"header.{key}" for key in constants.get("header", ()))]
    return any(path.startswith(("header.stamp", "stamp")) for path in paths)


def _needs_names(actuator: ActuatorConfig, names: FieldPath, paths: list[FieldPath]) -> bool:
    in_arrays = any(step.field.is_array for path in paths for step in path.steps)
    return in_arrays and not any(path.startswith(names.text) for path in actuator.constants)


def _check_limits(config: TaskConfig, name: str, codes: list[str], labels: list[str]) -> None:
    for key, outward in (("low", -1), ("high", 1), ("stop", 0)):
        if not isinstance(values := getattr(config.actuators[name], key), list):
            continue
        with config.blame("actuators", name, key):
            for code, value, label in zip(codes, values, labels, strict=True):
                check_range(code, value, label)
                if code not in "fd" and (round(value) - value) * outward > 0:
                    raise ConfigError(f"'{label}' is whole, so {value} would be sent as {round(value)}")


def _sizes(actuator: ActuatorConfig, cls: Any, paths: list[FieldPath]) -> list[int]:
    """Where a type has no names, as a forward controller has none, `joints` only documents the values."""
    count, names = len(actuator.joints), joint_names(cls)
    if not (count and names):
        if count and len(actuator.low) % count:
            raise ConfigError(f"has {len(actuator.low)} values for {count} joints")
        return share_out(paths, len(actuator.low))
    sizes = [width * count for width in joint_widths(names, paths)]
    if sum(sizes) != len(actuator.low):
        raise ConfigError(
            f"has {len(actuator.low)} values, but the fields of {count} joints hold {sum(sizes)}"
        )
    return sizes
