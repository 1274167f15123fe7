"""Where things lie in a serialized message. This is the slow path: `plans` caches what it finds."""

import struct
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from rtrl_ros.errors import NoReading
from rtrl_ros.ros.codec.paths import MAX_VALUES, FieldPath, PathPart
from rtrl_ros.ros.codec.schema import STRING, Field, fields_of, has_fixed_size

Payload = bytes | memoryview
MAX_FIELDS = 100_000  # that are visited in one message
SIZES = {code: struct.calcsize("<" + code) for code in "?bBhHiIqQfds"}
HEADER_BYTES = 4  # bytes that name the encoding; alignment counts from their end
_Wants = list[tuple[int, tuple[PathPart, ...]]]  # the number of a path, and what is left of it


class Malformed(ValueError):
    """A message cannot give a valid sample."""


class Blind(Malformed, NoReading):
    """A sound message from a sensor that measures nothing."""


class Run(NamedTuple):
    """Numbers of one type side by side, or with the code `s`, the bytes of a string."""

    offset: int
    code: str
    length: int

    @property
    def end(self) -> int:
        return self.offset + self.length * SIZES[self.code]


class MessageMap:
    """One walk through a message, as far as the last of `paths`.

    `runs` says where each path's values are. They are in the same place in any message that is long
    enough and has the same bytes in `guards`. If `bulk` is set, the last path gives the length of its
    array in place of the elements, and so it may differ between such messages.
    """

    def __init__(self, payload: Payload, cls: Any, paths: Sequence[FieldPath], bulk: bool = False) -> None:
        if len(payload) < HEADER_BYTES or payload[0] or payload[1] > 1:
            start = payload[:HEADER_BYTES].hex(" ")
            raise Malformed(f"the message is not plain CDR: it starts with '{start}'")
        self.payload, self.order = payload, "<" if payload[1] else ">"
        self.runs: list[list[Run]] = [[] for _ in paths]
        self.guards = [Run(0, "s", 2)]
        self.end = HEADER_BYTES
        self._bulk = paths[-1].leaf if bulk else None
        self.visited, self._limit = 0, MAX_FIELDS
        self._walk(cls, [(number, path.steps) for number, path in enumerate(paths)])
        for path, runs in zip(paths, self.runs, strict=True):
            if (count := count_values(runs)) > MAX_VALUES:
                raise Malformed(f"'{path.text}' has {count} values, and the limit is {MAX_VALUES}")

    def _walk(self, cls: Any, wants: _Wants) -> None:
        self._message(cls, wants, finish=False)

    def _message(self, cls: Any, wants: _Wants, finish: bool) -> None:
        """Without `finish`, stop after the last thing that is wanted: nothing later is validated."""
        fields = fields_of(cls)
        if not fields:
            self._take(1, 1, cls.__name__)  # ROS gives an empty message one dummy byte
        ahead = {steps[0].field.name for _, steps in wants if steps}
        finish = finish or any(not steps for _, steps in wants)
        for name, field in fields.items():
            if not (finish or ahead):
                return
            ahead.discard(name)
            here = [want for want in wants if not want[1] or want[1][0].field.name == name]
            self._field(field, here, finish or bool(ahead))

    def _field(self, field: Field, wants: _Wants, finish: bool) -> None:
        if self._bulk and field == self._bulk:
            self.runs[-1].append(Run(self._take(4, 1, field.name), "I", 1))
            return
        length = field.length or self._length(field.name)
        for _, steps in wants:
            if steps and steps[0].item is not None and steps[0].item >= length:
                raise Malformed(f"'{field.name}' has {length} elements, so [{steps[0].item}] is missing")
        if field.code in SIZES:
            self._numbers(field, length, wants)
        else:
            self._elements(field, length, wants, finish)

    def _numbers(self, field: Field, length: int, wants: _Wants) -> None:
        if not length:  # an empty array is not aligned
            return
        size = SIZES[field.code]
        start = self._take(size, length, field.name)
        for number, steps in wants:
            item = steps[0].item if steps else None
            run = Run(start, field.code, length) if item is None else Run(start + item * size, field.code, 1)
            self.runs[number].append(run)

    def _elements(self, field: Field, length: int, wants: _Wants, finish: bool) -> None:
        items = [steps[0].item if steps else None for _, steps in wants]
        wanted = max((length if item is None else item + 1 for item in items), default=0)
        for index in range(length if finish else wanted):
            here = [want for want, item in zip(wants, items, strict=True) if item in (None, index)]
            start = self.end
            if field.is_text:
                self._text(field, [number for number, steps in here if steps])
                continue
            self._message(field.element, [(n, steps[1:]) for n, steps in here], finish or index + 1 < wanted)
            # The first element settles the alignment, so each later one is as long as this.
            if index and index >= wanted and self._may_leap(field.element):
                self._take(1, (self.end - start) * (length - index - 1), field.name)
                return

    def _may_leap(self, cls: Any) -> bool:
        return has_fixed_size(cls)

    def _text(self, field: Field, numbers: list[int]) -> None:
        length = self._length(field.name)
        start = self._take(1, length if field.code == STRING else 4 * length, field.name)
        for number in numbers:
            self.runs[number].append(Run(start, "s", self.end - start))

    def _length(self, name: str) -> int:
        start = self._take(4, 1, name)
        self.guards.append(Run(start, "s", 4))
        length: int = struct.unpack_from(self.order + "I", self.payload, start)[0]
        if length > len(self.payload) - self.end:
            raise Malformed(f"'{name}' claims {length} elements, in a message of {len(self.payload)} bytes")
        return length

    def _take(self, size: int, count: int, name: str) -> int:
        """Step over `count` values of `size` bytes, and the padding before them. Return their offset."""
        start = self.end + (HEADER_BYTES - self.end) % size
        self.end = start + size * count
        self.visited += 1
        if self.end > len(self.payload):
            raise Malformed(f"the message ends inside '{name}', after {len(self.payload)} bytes")
        if self.visited > self._limit:
            raise Malformed(f"'{name}' lies beyond the limit of {MAX_FIELDS} fields")
        return start


class WholeMessageMap(MessageMap):
    """A walk through all of a message of our own. `contents` has every byte that is not padding."""

    def _walk(self, cls: Any, wants: _Wants) -> None:
        self.contents, self._limit = [Run(0, "s", 2)], sys.maxsize
        self._message(cls, wants, finish=True)

    def _may_leap(self, cls: Any) -> bool:
        return False

    def _take(self, size: int, count: int, name: str) -> int:
        start = super()._take(size, count, name)
        self.contents.append(Run(start, "s", self.end - start))
        return start


def count_values(runs: Sequence[Run]) -> int:
    return sum(1 if run.code == "s" else run.length for run in runs)


def singles(runs: Sequence[Run]) -> list[Run]:
    """Each number of `runs` as a run of its own."""
    return [Run(offset + i * SIZES[code], code, 1) for offset, code, length in runs for i in range(length)]


def text(raw: bytes) -> str:
    return raw.removesuffix(b"\0").decode(errors="replace")
