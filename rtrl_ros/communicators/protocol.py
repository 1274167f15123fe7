"""What the environment and its communicators say to one another, one datagram each.

Samples travel in the rings. A command is so small that sending it with its wake-up is quicker.
"""

import struct
from typing import NamedTuple

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.backend import Snapshot
from rtrl_ros.ipc.buffer import SharedBuffer

HEADER = struct.Struct("<BI")  # kind, and the number of the request
_MAX_TEXT_BYTES = 4000

# Requests that are answered by a SNAPSHOT, a FAULT or an EMERGENCY.
COMMAND = 1  # send these values, then answer at the tick; with how long the agent takes to prefetch
WAIT = 2  # answer at the tick
PEEK = 3
CATCH_UP = 4  # a PEEK in place of a tick that was read too late
STOP = 5
CONNECT = 6
PREPARE = 7  # one byte: whether to wait for a person first
BEGIN = 8  # one byte: whether to wait for new windows
SETTLE = 9  # a bound was left during a reset: go on, if the robot was only coasting
STOP_ROBOT = 10  # whoever drives it; answered once the stop has arrived
# Requests with no answer.
STALL = 11  # the agent has sent the stop, as the communicators were held up
FAIL = 12  # text: stop, and raise this
CONFIRM = 13  # a person pressed Enter
END_EPISODE = 14

# Answers.
SNAPSHOT = 15
FAULT = 16  # text
EMERGENCY = 17  # text
FAULTS = FAULT, EMERGENCY
ANSWERS = SNAPSHOT, *FAULTS
# Said while an answer is owed.
SOON = 18  # an early snapshot: the tick is near
ASK = 19  # text: a person's confirmation is needed
ALIVE = 20


class Status(NamedTuple):
    owns_robot: bool = False
    """The robot may have been sent commands, so it needs a stop if the communicators are lost."""
    lingers: bool = False
    """They stay on after the agent's end, since a stop is still owed."""
    stop_was_ignored: bool = False
    """The robot went on moving, and no call has raised that."""
    holds_are_old: bool = True
    clock_offset_ns: int = 0


class Heartbeat:
    """The communicators' `Status` in shared memory. While they run, they write it twenty times a second."""

    def __init__(self, fd: int | None = None) -> None:
        self.ring = SharedBuffer(len(Status._fields), float, 1, fd=fd)

    def write(self, status: Status) -> None:
        self.ring.write(tuple(status))

    def read(self) -> Status:
        if not self.ring.count:
            return Status()
        *flags, offset_ns = self.ring.read()[0][0]
        return Status._make([*map(bool, flags), int(offset_ns)])


class Codec:
    def __init__(self, config: TaskConfig) -> None:
        sensors, values = len(config.sensors), config.command_size
        if values > 3000:
            raise config.error(f"{values} values are above the limit of 3000", "actuators")
        self.command = struct.Struct(f"<BIq{values}d")
        """COMMAND, the request's number, the time to prefetch, and the values."""
        self._ends, self._latest = slice(9, 9 + sensors), slice(9 + sensors, 9 + 2 * sensors)
        self._applied = slice(9 + 2 * sensors, None)
        self._snapshot = struct.Struct(f"<BI5q2?{2 * sensors}q{values}d")
        self._size = self._snapshot.size
        self.max_bytes = self._size + _MAX_TEXT_BYTES

    def pack_snapshot(self, kind: int, number: int, snapshot: Snapshot, monotonic_ns: int) -> bytes:
        head = self._snapshot.pack(
            kind,
            number,
            monotonic_ns,
            snapshot.time_ns,
            snapshot.ros_time_ns,
            snapshot.overrun_ns,
            snapshot.reaction_ns,
            snapshot.stalled,
            snapshot.takeover,
            *snapshot.ends,
            *snapshot.latest_ns,
            *snapshot.applied,
        )
        if snapshot.breach or snapshot.verdict:
            return head + f"{snapshot.verdict} {snapshot.breach}".encode()
        return head

    def unpack_snapshot(self, data: bytes) -> tuple[Snapshot, int]:
        """The snapshot, and the monotonic time at which it was sent."""
        items = self._snapshot.unpack_from(data)
        _, _, sent_ns, time_ns, ros_ns, overrun_ns, reaction_ns, stalled, takeover = items[:9]
        ends, latest, applied = items[self._ends], items[self._latest], items[self._applied]
        snapshot = Snapshot(
            time_ns, ros_ns, ends, latest, applied, overrun_ns, reaction_ns, stalled, takeover
        )
        if len(data) > self._size:
            snapshot.verdict, _, snapshot.breach = data[self._size :].decode().partition(" ")
        return snapshot, sent_ns


def pack_text(kind: int, number: int, text: str) -> bytes:
    return HEADER.pack(kind, number) + text.encode(errors="replace")[:_MAX_TEXT_BYTES]


def unpack_text(data: bytes) -> str:
    return data[HEADER.size :].decode(errors="ignore")
