"""What every decoder is."""

import struct
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

import numpy as np

from rtrl_ros.core.layout import Layout
from rtrl_ros.ros.codec.cdr import Payload

Values = tuple[float, ...] | np.ndarray
_READ_STAMP = struct.Struct(">iI").unpack_from, struct.Struct("<iI").unpack_from


class Decoder:
    """`decode(payload)` gives a sample, or None if the message completes none. It raises Malformed.

    An image may be a view into the payload. `part` has those of our joints that the last message carried.
    """

    part: tuple[str, ...] = ()
    names_heard: Collection[str] = ()
    """Of all joints, ours or not."""
    stamp_at: int | None = None
    """Where the last message has its stamp."""

    def __init__(self, layout: Layout, decode: Callable[[Payload], Values | None]) -> None:
        self.layout, self.decode = layout, decode

    def stamp_ns(self, payload: Payload) -> int:
        """Of the message that was just decoded, or 0 if it has none."""
        if self.stamp_at is None or len(payload) < self.stamp_at + 8:
            return 0
        seconds, nanoseconds = _READ_STAMP[payload[1]](payload, self.stamp_at)
        return seconds * 1_000_000_000 + nanoseconds

    def forget(self) -> None:
        """Drop what earlier messages have left."""


def row_layout(names: Sequence[str], sizes: Sequence[int]) -> Layout:
    spans = zip(names, sizes, accumulate(sizes), strict=True)
    return Layout((sum(sizes),), columns={name: slice(end - size, end) for name, size, end in spans})
