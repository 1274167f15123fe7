"""A step on its way to becoming an `rtrl_ros/msg/Step`, in a form that is quick to make."""

from typing import Any, NamedTuple

import msgpack
import numpy as np
from gymnasium import Space, spaces


class SensorMarks(NamedTuple):
    """The samples that one look added to one sensor."""

    end: int
    times: bytes  # int64
    digests: bytes  # uint64


class LookMarks(NamedTuple):
    time_ns: int
    applied: list[float]
    sensors: list[SensorMarks]


class StepRecord(NamedTuple):
    """The fields are those of the message. `looks` becomes its `look_*` and `samples`."""

    ros_time_ns: int
    episode: int
    step_index: int
    observation: bytes  # float64
    action: bytes  # float64
    applied_action: bytes  # float64
    reward: float | list[float]
    terminated: bool | list[bool]
    truncated: bool
    cause: str
    stalled: bool
    takeover: bool
    duration: float
    overrun: float
    reaction: float
    ages: list[float]
    seed: int
    options: str
    looks: list[LookMarks]

    def pack(self) -> bytes:
        return msgpack.packb(self)

    @classmethod
    def unpack(cls, data: bytes) -> "StepRecord":
        record = cls(*msgpack.unpackb(data))
        looks = [
            LookMarks(at, applied, [SensorMarks(*m) for m in marks]) for at, applied, marks in record.looks
        ]
        return record._replace(looks=looks)


def is_image(space: Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3


def numbers(space: Space, value: Any) -> bytes:
    """The numbers of a value as float64, in the order of its space, without images."""
    if isinstance(space, spaces.Box):
        return b"" if len(space.shape) == 3 else np.asarray(value, np.float64).tobytes()
    if isinstance(space, spaces.Dict):
        return b"".join([numbers(part, value[key]) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return b"".join(map(numbers, space.spaces, value))
    return b"" if space.shape is None else np.asarray(value, np.float64).tobytes()
