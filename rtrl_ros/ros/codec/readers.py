"""Values out of serialized messages: by field path, by joint name, or as one bulky array."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import hypot
from typing import Any, NamedTuple

import numpy as np

from rtrl_ros.ros.codec.cdr import (
    HEADER_BYTES,
    SIZES,
    Malformed,
    MessageMap,
    Payload,
    Run,
    count_values,
    singles,
    text,
)
from rtrl_ros.ros.codec.paths import FieldPath, joint_widths, resolve, resolve_numbers
from rtrl_ros.ros.codec.plans import Plans, Unpack, array_unpacker, tuple_unpacker
from rtrl_ros.ros.codec.schema import begins_with_stamp, fields_of, message_class

# A larger value would be infinite in an observation. `hypot(*values) <= LARGEST` clears a whole sample in
# one call, of NaN too; only a sample that fails it is checked value by value.
LARGEST = float(np.finfo(np.float32).max)
_MOST_NAMES = 10_000


class FieldReader:
    """The numbers at `paths`, in that order. With `sizes`, each path must hold just that many."""

    _unpacker = staticmethod(tuple_unpacker)

    def __init__(self, type_name: str, paths: Sequence[str], sizes: Sequence[int] | None = None) -> None:
        self._class = message_class(type_name)
        self._paths, self._sizes = resolve_numbers(self._class, paths), sizes
        self._find = Plans(self._compile).find

    def read(self, payload: Payload) -> tuple[float, ...]:
        """Raises Malformed if a value is missing, NaN, or infinite as a float32."""
        values = self._find(payload)(payload)
        if not hypot(*values) <= LARGEST:
            self._check_each(payload, values)
        return values

    def _compile(self, payload: Payload) -> tuple[MessageMap, Unpack]:
        message_map = MessageMap(payload, self._class, self._paths)
        for path, runs, size in zip(self._paths, message_map.runs, self._sizes or (), strict=False):
            _check_count(path.text, count_values(runs), size)
        return message_map, self._unpacker(
            message_map.order, [run for runs in message_map.runs for run in runs]
        )

    def _check_each(self, payload: Payload, values: Any) -> None:
        start = 0
        for path, runs in zip(self._paths, MessageMap(payload, self._class, self._paths).runs, strict=True):
            own = values[start : start + count_values(runs)]
            start += len(own)
            for index, value in enumerate(own):
                if not abs(value) <= LARGEST:
                    place = f" at index {index}" if len(own) > 1 else ""
                    raise Malformed(f"'{path.text}' is {value}{place}")


class RowReader(FieldReader):
    """For long rows, which come as an array where that is quicker than a tuple."""

    _unpacker = staticmethod(array_unpacker)

    def read(self, payload: Payload) -> Any:
        values = self._find(payload)(payload)
        magnitude = hypot(*values) if type(values) is tuple else np.abs(values).max()
        if not magnitude <= LARGEST:
            self._check_each(payload, values)
        return values


def _check_count(name: str, count: int, needed: int, why: str = "") -> None:
    if count != needed:
        found = f"has {count} values" if count else "is empty"
        raise Malformed(f"'{name}' {found}, but should have {needed}{why}")


class JointPlan(NamedTuple):
    unpack: Unpack
    part: tuple[str, ...]  # those of our joints that the message has
    columns: list[int]  # where its values belong in a row of all our joints
    stamp_at: int | None = None


class JointReader:
    """The numbers of `joints`, field by field, wherever the strings at `names` say that they are."""

    def __init__(self, cls: Any, names: FieldPath, paths: Sequence[FieldPath], joints: Sequence[str]) -> None:
        self._class, self._paths, self.joints = cls, paths, tuple(joints)
        self._names, self._widths = names, joint_widths(names, self._paths)
        self.sizes = [width * len(joints) for width in self._widths]
        self._labels = [
            f"'{path.text}' of joint '{joint}'"
            for path, width in zip(paths, self._widths, strict=True)
            for joint in joints
            for _ in range(width)
        ]
        self.names_heard: dict[str, None] = {}
        self._stamps = _element_stamps(cls, names)
        self.find = Plans(self._compile).find

    def read(self, payload: Payload) -> tuple[float, ...]:
        """The values of a message that must have all the joints."""
        plan = self.find(payload)
        if missing := [joint for joint in self.joints if joint not in plan.part]:
            raise Malformed(f"the message lacks the joint '{missing[0]}'")
        values = plan.unpack(payload)
        self.check_each(plan, values)
        return values

    def check_each(self, plan: JointPlan, values: Sequence[float]) -> None:
        for column, value in zip(plan.columns, values, strict=True):
            if not abs(value) <= LARGEST:
                raise Malformed(f"{self._labels[column]} is {value}")

    def _compile(self, payload: Payload) -> tuple[MessageMap, JointPlan]:
        message_map = MessageMap(payload, self._class, [self._names, *self._paths, *self._stamps])
        message_map.guards += message_map.runs[0]
        names = [text(bytes(payload[run.offset : run.end])) for run in message_map.runs[0]]
        places = {name: place for place, name in enumerate(names)}
        if len(self.names_heard) < _MOST_NAMES:
            self.names_heard.update(dict.fromkeys(names))
        part = tuple(joint for joint in self.joints if joint in places)
        counts = Counter(names)
        if twice := [joint for joint in part if counts[joint] > 1]:
            raise Malformed(f"'{self._names.text}' has the joint '{twice[0]}' twice")
        if not part:  # another publisher's message, whose arrays are none of our business
            return message_map, JointPlan(tuple_unpacker(message_map.order, []), part, [])
        picked: list[Run] = []
        columns: list[int] = []
        column = 0
        for path, width, runs in zip(self._paths, self._widths, message_map.runs[1:], strict=False):
            why = f" for {len(names)} joints, '{part[0]}' among them"
            _check_count(path.text, count_values(runs), width * len(names), why)
            numbers = singles(runs)
            for joint in self.joints:
                if joint in places:
                    picked += numbers[places[joint] * width : (places[joint] + 1) * width]
                    columns += range(column, column + width)
                column += width
        stamp_at = HEADER_BYTES if begins_with_stamp(self._class) else None
        if self._stamps:
            stamp_at = message_map.runs[-1][places[part[0]]].offset
        return message_map, JointPlan(tuple_unpacker(message_map.order, picked), part, columns, stamp_at)


def _element_stamps(cls: Any, names: FieldPath) -> list[FieldPath]:
    """Where named elements have stamps of their own, as the transforms of a TFMessage do."""
    array = names.steps[0].field
    if len(names.steps) == 1 or not array.is_array or not begins_with_stamp(array.element):
        return []
    stamp = "header.stamp" if "header" in fields_of(array.element) else "stamp"
    return [resolve(cls, f"{array.name}.{stamp}.sec")]


class BulkReader:
    """Single values and strings, in the message's order, and then an array whose length may vary."""

    def __init__(self, type_name: str, paths: Sequence[str]) -> None:
        self._class = message_class(type_name)
        self._paths = [resolve(self._class, path) for path in paths]
        self._find = Plans(self._compile).find

    def read(self, payload: Payload) -> tuple[list[Any], np.ndarray]:
        unpack, dtype, offset = self._find(payload)
        *values, length = unpack(payload)
        if offset + length * dtype.itemsize > len(payload):
            name = self._paths[-1].text
            raise Malformed(f"'{name}' claims {length} elements, in a message of {len(payload)} bytes")
        return values, np.frombuffer(payload, dtype, length, offset)

    def _compile(self, payload: Payload) -> tuple[MessageMap, tuple[Unpack, np.dtype, int]]:
        message_map, code = (
            MessageMap(payload, self._class, self._paths, bulk=True),
            self._paths[-1].leaf.code,
        )
        assert SIZES[code] <= 4, "wider elements may have padding before them"
        unpack = tuple_unpacker(message_map.order, [runs[0] for runs in message_map.runs])
        return message_map, (unpack, np.dtype(message_map.order + code), message_map.end)


def value_reader(type_name: str, path: str) -> Callable[[Payload], Any]:
    """A function from a message to the one number, truth value or string at `path`."""
    cls = message_class(type_name)
    paths = [resolve(cls, path)]

    def compile(payload: Payload) -> tuple[MessageMap, Unpack]:
        message_map = MessageMap(payload, cls, paths)
        return message_map, tuple_unpacker(message_map.order, message_map.runs[0])

    def read(payload: Payload) -> Any:
        (value,) = plans.find(payload)(payload)
        if paths[0].leaf.code == "f":
            return float(str(np.float32(value)))  # 0.1 as it was typed, not 0.10000000149
        return text(value) if isinstance(value, bytes) else value

    plans = Plans(compile)
    return read
