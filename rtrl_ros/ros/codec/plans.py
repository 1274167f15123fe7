"""The fast path: a message map compiled to `struct` calls, and proved against each message."""

import struct
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np

from rtrl_ros.ros.codec.cdr import MAX_FIELDS, SIZES, MessageMap, Payload, Run, count_values, singles

MAX_PLANS = 256  # trying one takes a thousandth of the time that making one does
LONG_RUN = 64  # numbers side by side, from which numpy is quicker than `struct`
Plan = TypeVar("Plan")
Unpack = Callable[[Payload], tuple[Any, ...]]


class Plans(Generic[Plan]):
    """What `compile` made of the last few arrangements of a message's strings and arrays."""

    def __init__(self, compile: Callable[[Payload], tuple[MessageMap, Plan]]) -> None:
        self._compile = compile
        self._known: list[tuple[int, Unpack, tuple[Any, ...], Plan]] = []

    def find(self, payload: Payload) -> Plan:
        size = len(payload)
        for least_size, unpack_guards, guards, plan in self._known:
            if size >= least_size and unpack_guards(payload) == guards:
                return plan
        message_map, plan = self._compile(payload)
        unpack_guards = bytes_struct(sorted(message_map.guards)).unpack_from
        room = min(
            MAX_PLANS, MAX_FIELDS // max(message_map.visited, 1)
        )  # large plans are kept in fewer numbers
        self._known = [(message_map.end, unpack_guards, unpack_guards(payload), plan), *self._known][:room]
        return plan


def tuple_unpacker(order: str, runs: Sequence[Run]) -> Unpack:
    """A function from a message to the values of `runs`, which may be in any order and may overlap."""
    if all(first.end <= second.offset for first, second in pairwise(runs)):
        return _struct(order, runs).unpack_from
    wanted = singles(runs)
    places = {run: place for place, run in enumerate(sorted(set(wanted)))}
    unpack, pick = _struct(order, list(places)).unpack_from, itemgetter(*(places[run] for run in wanted))
    return lambda payload: pick(unpack(payload))


def array_unpacker(order: str, runs: Sequence[Run]) -> Callable[[Payload], Any]:
    """Likewise, but long runs come as one array."""
    runs = _joined(runs)
    if count_values(runs) < LONG_RUN * len(runs):
        return tuple_unpacker(order, runs)
    views = [(np.dtype(order + code), length, offset) for offset, code, length in runs]
    return lambda payload: np.concatenate([np.frombuffer(payload, *view) for view in views], dtype=np.float64)


def bytes_struct(runs: Sequence[Run]) -> struct.Struct:
    """For runs of bytes. It packs zeros between them."""
    return _struct("<", _joined(runs))


def _joined(runs: Sequence[Run]) -> list[Run]:
    joined: list[Run] = []
    for run in runs:
        if joined and joined[-1].end == run.offset and joined[-1].code == run.code:
            joined[-1] = Run(joined[-1].offset, run.code, joined[-1].length + run.length)
        else:
            joined.append(run)
    return joined


def _struct(order: str, runs: Sequence[Run]) -> struct.Struct:
    """It skips all between the runs: padding on the wire is uninitialised memory."""
    parts, end = [order], 0
    for offset, code, length in runs:
        parts.append(f"{offset - end}x{length}{code}")
        end = offset + length * SIZES[code]
    return struct.Struct("".join(parts))
