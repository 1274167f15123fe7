"""A sensor's samples from the messages that its task file describes."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import hypot, prod
from typing import Any

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec.cdr import Payload
from rtrl_ros.ros.codec.paths import (
    blame,
    default_fields,
    element_names,
    joint_names,
    resolve,
    resolve_numbers,
    share_out,
)
from rtrl_ros.ros.codec.pattern import assign
from rtrl_ros.ros.codec.plans import LONG_RUN
from rtrl_ros.ros.codec.readers import LARGEST, FieldReader, JointReader, RowReader, value_reader
from rtrl_ros.ros.codec.scans import RANGE_TYPE, SCAN_TYPE, RangeReader, ScanReader
from rtrl_ros.ros.codec.schema import DEVICE_TYPE, MESSAGE, WSTRING, message_class

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
MAX_WINDOW_VALUES = 1 << 27  # an observation space takes up to ten bytes for each
Values = tuple[float, ...] | np.ndarray


class Decoder:
    """`decode(payload)` gives a sample, or None if the message completes none. It raises Malformed.

    An image may be a view into the payload. `part` has those of our joints that the last message carried.
    """

    part: tuple[str, ...] = ()

    def __init__(self, layout: Layout, decode: Callable[[Payload], Values | None]) -> None:
        self.layout, self.decode = layout, decode

    def forget(self) -> None:
        """Drop what earlier messages have left."""


class JointDecoder(Decoder):
    """Merges by name the joints of several publishers that share a topic."""

    def __init__(self, layout: Layout, reader: JointReader) -> None:
        super().__init__(layout, self._decode)
        self._reader, self._find, self._size = reader, reader.find, layout.shape[0]
        self.forget()

    def forget(self) -> None:
        self._row: Sequence[Any] = [None] * self._size

    def _decode(self, payload: Payload) -> Values | None:
        self.part = ()  # in case the message is malformed
        plan = self._find(payload)
        unpack, self.part, columns = plan
        values = unpack(payload)
        if not hypot(*values) <= LARGEST:
            self._reader.check_each(plan, values)
        if len(values) == self._size:
            self._row = values
            return values
        if not values:
            return None
        row = self._row = list(self._row)
        for column, value in zip(columns, values, strict=True):
            row[column] = value
        return None if None in row else tuple(row)


def make_decoder(config: TaskConfig, name: str) -> Decoder:
    """The decoder of a sensor. Raises ConfigError where the task file does not fit the type."""
    sensor, where = config.sensors[name], ("sensors", name)
    if sensor.type in IMAGE_TYPES and sensor.fields in ([], ["data"]):
        from rtrl_ros.ros.codec.images import make_image_reader  # only cameras pay for Pillow

        decoder = Decoder(*make_image_reader(config, name))
    elif sensor.type == SCAN_TYPE and sensor.fields in ([], ["ranges"]):
        if not sensor.shape or len(sensor.shape) > 1 or sensor.shape[0] > ScanReader.MAX_SECTORS:
            message = f"a scan needs shape: [sectors], with at most {ScanReader.MAX_SECTORS}"
            raise config.error(message, *where, "shape")
        decoder = Decoder(_row(["ranges"], sensor.shape), ScanReader(sensor.shape[0]).read)
    elif sensor.type == RANGE_TYPE and sensor.fields in ([], ["range"]) and prod(sensor.shape or ()) == 1:
        decoder = Decoder(_row(["range"], [1]), RangeReader().read)
    elif sensor.communicator:
        decoder = _device_decoder(config, name)
    else:
        decoder = _field_decoder(config, name)
    for key in ("crop", "depth"):
        if getattr(sensor, key) is not None and not decoder.layout.is_image:
            raise config.error("goes with an image only", *where, key)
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


def _row(names: Sequence[str], sizes: Sequence[int]) -> Layout:
    spans = zip(names, sizes, accumulate(sizes), strict=True)
    return Layout((sum(sizes),), columns={name: slice(end - size, end) for name, size, end in spans})


def _read(type_name: str, fields: Sequence[str], sizes: Sequence[int]) -> Callable[[Payload], Values]:
    reader_class = RowReader if max(sizes) >= LONG_RUN else FieldReader
    return reader_class(type_name, fields, sizes).read


def _device_decoder(config: TaskConfig, name: str) -> Decoder:
    sensor = config.sensors[name]
    fields, size = sensor.fields or ["data"], prod(sensor.shape or ())
    with blame(config, "sensors", name, "shape"):
        sizes = share_out(resolve_numbers(message_class(DEVICE_TYPE), ["data"]), size)
        if size % len(fields):
            raise ConfigError(f"{size} values cannot be split evenly among {len(fields)} fields")
    return Decoder(_row(fields, [size // len(fields)] * len(fields)), _read(DEVICE_TYPE, ["data"], sizes))


def _field_decoder(config: TaskConfig, name: str) -> Decoder:
    sensor, where = config.sensors[name], ("sensors", name)
    assert sensor.type
    with blame(config, *where, "type"):
        cls = message_class(sensor.type)
    with blame(config, *where, "fields"):
        fields = sensor.fields or default_fields(cls)
        paths = resolve_numbers(cls, fields)
        names = joint_names(cls) or element_names(cls, paths)
        reader = JointReader(cls, names, paths, sensor.joints) if names and sensor.joints else None
    with blame(config, *where, "shape"):
        if reader:
            if sensor.shape and prod(sensor.shape) != sum(reader.sizes):
                raise ConfigError(
                    f"gives {prod(sensor.shape)} values, but the joints have {sum(reader.sizes)}"
                )
            return JointDecoder(_row(fields, reader.sizes), reader)
        if not sensor.shape and (unknown := [path.text for path in paths if path.is_open]):
            advice = "name the joints, or give" if names else "give"
            raise ConfigError(
                f"'{unknown[0]}' has no fixed length: {advice} shape: [n], the size of a sample"
            )
        sizes = share_out(paths, prod(sensor.shape or [sum(path.size for path in paths)]))
    return Decoder(_row(fields, sizes), _read(sensor.type, fields, sizes))


def make_requirement(config: TaskConfig, index: int) -> Callable[[Payload], bool | float | str]:
    """A function from a message to the value that `config.require[index]` is about."""
    require = config.require[index]
    with blame(config, "require", index, "type"):
        cls = message_class(require.type)
    with blame(config, "require", index, "field"):
        path = resolve(cls, require.field)
        if path.leaf.code in (MESSAGE, WSTRING) or any(f.is_array and item is None for f, item in path.steps):
            raise ConfigError(f"'{require.field}' is not one number, truth value or string")
        if require.equals is None and path.leaf.is_text:
            raise ConfigError(f"'{require.field}' is a string, so it takes equals, not above or below")
    if require.equals is not None:
        with blame(config, "require", index, "equals"):
            assign(cls(), require.field, require.equals)  # refuses a value that the field cannot hold
    return value_reader(require.type, require.field)
