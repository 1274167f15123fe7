"""The decoders that suit any type: by field path, by joint name, and for a device's row of numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import hypot, prod
from typing import Any

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec.cdr import Payload
from rtrl_ros.ros.codec.decoder import Decoder, Values, row_layout
from rtrl_ros.ros.codec.name_order import keeping_names
from rtrl_ros.ros.codec.paths import (
    FieldPath,
    default_fields,
    element_names,
    joint_names,
    number_labels,
    resolve_numbers,
    share_out,
)
from rtrl_ros.ros.codec.plans import LONG_RUN
from rtrl_ros.ros.codec.readers import LARGEST, FieldReader, JointReader, RowReader
from rtrl_ros.ros.codec.schema import DEVICE_TYPE, message_class


class JointDecoder(Decoder):
    """Merges by name the joints of several publishers that share a topic."""

    def __init__(self, layout: Layout, reader: JointReader) -> None:
        super().__init__(layout, self._decode)
        self._reader, self._find, self._size = reader, reader.find, layout.shape[0]
        self.names_heard = reader.names_heard
        self.forget()

    def forget(self) -> None:
        self._row: Sequence[Any] = [None] * self._size

    def _decode(self, payload: Payload) -> Values | None:
        self.part = ()  # in case the message is malformed
        plan = self._find(payload)
        unpack, self.part, columns, self.stamp_at = plan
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


def _read(type_name: str, fields: Sequence[str], sizes: Sequence[int]) -> Callable[[Payload], Values]:
    reader_class = RowReader if max(sizes) >= LONG_RUN else FieldReader
    return reader_class(type_name, fields, sizes).read


def device_decoder(config: TaskConfig, name: str) -> Decoder:
    sensor = config.sensors[name]
    fields, size = sensor.fields or ["data"], prod(sensor.shape or ())
    with config.blame("sensors", name, "shape"):
        sizes = share_out(resolve_numbers(message_class(DEVICE_TYPE), ["data"]), size)
        if size % len(fields):
            raise ConfigError(f"{size} values cannot be split evenly among {len(fields)} fields")
    return Decoder(
        row_layout(fields, [size // len(fields)] * len(fields)), _read(DEVICE_TYPE, ["data"], sizes)
    )


def field_decoder(config: TaskConfig, name: str) -> Decoder:
    sensor, where = config.sensors[name], ("sensors", name)
    assert sensor.type
    with config.blame(*where, "type"):
        cls = message_class(sensor.type)
    with config.blame(*where, "fields"):
        fields = sensor.fields or default_fields(cls)
        paths = resolve_numbers(cls, fields)
        names = joint_names(cls) or element_names(cls, paths)
        reader = JointReader(cls, names, paths, sensor.joints) if names and sensor.joints else None
    with config.blame(*where, "shape"):
        if reader:
            if sensor.shape and prod(sensor.shape) != sum(reader.sizes):
                raise ConfigError(
                    f"gives {prod(sensor.shape)} values, but the joints have {sum(reader.sizes)}"
                )
            return JointDecoder(_labelled_layout(paths, reader.sizes), reader)
        if not sensor.shape and (unknown := [path.text for path in paths if path.is_open]):
            advice = "name the joints, or give" if names else "give"
            raise ConfigError(
                f"'{unknown[0]}' has no fixed length: {advice} shape: [n], the size of a sample"
            )
        sizes = share_out(paths, prod(sensor.shape or [sum(path.size for path in paths)]))
    return keeping_names(
        Decoder(_labelled_layout(paths, sizes), _read(sensor.type, fields, sizes)), cls, paths
    )


def _labelled_layout(paths: Sequence[FieldPath], sizes: Sequence[int]) -> Layout:
    labels = {path.text: number_labels(path.leaf) for path in paths}
    return replace(row_layout(list(labels), sizes), labels=labels)
