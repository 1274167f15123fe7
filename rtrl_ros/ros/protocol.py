"""What the environment and its communicators say to one another, one datagram each.

Samples travel in the rings. A command is so small that sending it with its wake-up is quicker.
"""

import struct
from collections.abc import Sequence

from rtrl_ros.config import TaskConfig
from rtrl_ros.link import Look

HEADER = struct.Struct("<BI")  # kind, and the number of the request
_MAX_TEXT_BYTES = 4000

# Requests that are answered by a LOOK, a FAULT or an EMERGENCY.
COMMAND = 1  # send these values, then answer at the tick; with how long the agent takes to rehearse
WAIT = 2  # answer at the tick
PEEK = 3
CATCH_UP = 4  # a PEEK in place of a tick that was read too late
STOP = 5
CONNECT = 6
PREPARE = 7
BEGIN = 8  # one byte: whether to wait for new windows
SETTLE = 9  # a bound was left during a reset: forgive it, if the robot was only coasting
# Requests with no answer.
FAIL = 10  # text: stop, and raise this
CONFIRM = 11  # a person pressed Enter

# Answers.
LOOK = 12
FAULT = 13  # text
EMERGENCY = 14  # text
ANSWERS = LOOK, FAULT, EMERGENCY
# Said while an answer is owed.
SOON = 15  # an early look: the tick is near
ASK = 16  # a person's confirmation is needed
ALIVE = 17


class Codec:
    def __init__(self, config: TaskConfig) -> None:
        sensors = len(config.sensors)
        self._ends, self._latest = slice(9, 9 + sensors), slice(9 + sensors, 9 + 2 * sensors)
        self._applied = slice(9 + 2 * sensors, None)
        values = config.command_size
        self._command = struct.Struct(f"<BIq{values}d")
        self._look = struct.Struct(f"<BI5q2?{2 * sensors}q{values}d")
        self.max_bytes = self._look.size + _MAX_TEXT_BYTES
        if values > 3000:
            raise config.error(f"{values} values are above the limit of 3000", "actuators")

    def pack_command(self, number: int, rehearsal_ns: int, values: Sequence[float]) -> bytes:
        return self._command.pack(COMMAND, number, rehearsal_ns, *values)

    def unpack_command(self, data: bytes) -> tuple[int, int, Sequence[float]]:
        items = self._command.unpack(data)
        return items[1], items[2], items[3:]

    def pack_look(self, kind: int, number: int, look: Look, monotonic_ns: int) -> bytes:
        times = monotonic_ns, look.time_ns, look.ros_time_ns, look.overrun_ns, look.reaction_ns
        head = self._look.pack(
            kind, number, *times, look.stalled, look.takeover, *look.ends, *look.latest_ns, *look.applied
        )
        return head + look.breach.encode() if look.breach else head

    def unpack_look(self, data: bytes) -> tuple[Look, int]:
        """The look, and the monotonic time at which it was sent."""
        items = self._look.unpack_from(data)
        _, _, sent_ns, time_ns, ros_ns, overrun_ns, reaction_ns, stalled, takeover = items[:9]
        lists = items[self._ends], items[self._latest], items[self._applied]
        look = Look(time_ns, ros_ns, *lists, overrun_ns, reaction_ns, stalled, takeover)
        if len(data) > self._look.size:
            look.breach = data[self._look.size :].decode()
        return look, sent_ns


def pack_text(kind: int, number: int, text: str) -> bytes:
    return HEADER.pack(kind, number) + text.encode(errors="replace")[:_MAX_TEXT_BYTES]


def unpack_text(data: bytes) -> str:
    return data[HEADER.size :].decode(errors="ignore")
