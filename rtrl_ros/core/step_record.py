"""A step on its way to becoming an `rtrl_ros/msg/Step`, in a form that is quick to make."""

from typing import NamedTuple

import msgpack

pack_fields = msgpack.Packer().pack
"""Takes a `StepRecord`'s fields as a plain tuple, which is quicker to make. The command waits for it."""


class SensorMarks(NamedTuple):
    """The samples that one snapshot added to one sensor."""

    end: int
    times: bytes  # int64
    digests: bytes  # uint64


class SnapshotMarks(NamedTuple):
    """One time that the Task saw the sensors."""

    time_ns: int
    applied: list[float]
    sensors: list[SensorMarks]


class StepRecord(NamedTuple):
    """The fields are those of the message. `snapshots` becomes its `look_*` and `samples`."""

    ros_time_ns: int
    episode: int
    step_index: int
    observation: bytes | list[float]  # the bytes are float64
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
    snapshots: list[SnapshotMarks]

    @classmethod
    def unpack(cls, data: bytes) -> "StepRecord":
        record = cls(*msgpack.unpackb(data))
        snapshots = [
            SnapshotMarks(at, applied, [SensorMarks(*m) for m in marks])
            for at, applied, marks in record.snapshots
        ]
        return record._replace(snapshots=snapshots)
