"""Serialized messages: from an object, or from a pattern at the speed of one `struct.pack`."""

import struct
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec.cdr import MessageMap, Payload, Run, WholeMessageMap, singles
from rtrl_ros.ros.codec.paths import resolve, resolve_numbers
from rtrl_ros.ros.codec.plans import Plans, bytes_struct


def serialize(message: Any) -> bytes:
    """What rclpy makes of `message`, without the uninitialised bytes that it leaves within and after."""
    from rclpy.serialization import serialize_message  # slow to import, and decoders do without it

    cls: Any = type(message)
    payload = serialize_message(message)
    contents = _contents_of(cls).find(payload)
    return contents.pack(*contents.unpack_from(payload))


@cache
def _contents_of(cls: Any) -> Plans[struct.Struct]:
    def compile(payload: Payload) -> tuple[MessageMap, struct.Struct]:
        message_map = WholeMessageMap(payload, cls, ())
        return message_map, bytes_struct(message_map.contents)

    return Plans(compile)


class Template:
    """Messages like `message`, with other numbers at `paths` and, if `stamped`, another stamp.

    Strings and the lengths of arrays stay as they are. `codes` has the `struct` code of each value.
    """

    def __init__(self, message: Any, paths: Sequence[str], stamped: bool = True) -> None:
        cls, pattern = type(message), serialize(message)
        message_map = MessageMap(pattern, cls, resolve_numbers(cls, paths))
        slots = singles([run for runs in message_map.runs for run in runs])
        if len(set(slots)) < len(slots):
            raise ConfigError(f"the fields [{', '.join(paths)}] overlap")
        stamp = _stamp_slots(pattern, cls) if stamped else []
        self.codes = [slot.code for slot in slots]
        self._whole = [index for index, code in enumerate(self.codes) if code not in "fd"]

        # `encode` lines up the values, the stamp and the constant stretches; `_pick` sorts them for packing.
        sources = {slot: len(slots) + index for index, slot in enumerate(stamp)}
        sources.update({slot: index for index, slot in enumerate(slots)})
        constants: list[bytes] = []
        codes, picks, end = [message_map.order], [], 0
        for slot in [*sorted(sources), None]:
            if constant := pattern[end : slot.offset if slot else None]:
                codes.append(f"{len(constant)}s")
                picks.append(len(slots) + 2 + len(constants))
                constants.append(constant)
            if slot:
                codes.append(slot.code)
                picks.append(sources[slot])
                end = slot.end
        self._constants, self._pack = tuple(constants), struct.Struct("".join(codes)).pack
        self._pick = itemgetter(*picks) if len(picks) > 1 else lambda _: constants

    def encode(self, values: Sequence[float], stamp_ns: int) -> bytes:
        if len(values) != len(self.codes):
            raise ValueError(f"the message takes {len(self.codes)} values, not {len(values)}")
        line: list[Any] = [*values, stamp_ns // 1_000_000_000, stamp_ns % 1_000_000_000, *self._constants]
        for index in self._whole:
            line[index] = round(line[index])
        return self._pack(*self._pick(line))


def _stamp_slots(pattern: bytes, cls: Any) -> list[Run]:
    """The seconds and the nanoseconds of the message's own stamp, if it has one."""
    types = cls.get_fields_and_field_types()
    if types.get("header") == "std_msgs/Header":
        path = "header.stamp"
    elif types.get("stamp") == "builtin_interfaces/Time":
        path = "stamp"
    else:
        return []
    return MessageMap(pattern, cls, [resolve(cls, path)]).runs[0]
