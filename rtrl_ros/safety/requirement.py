"""Something that the driver must report for the robot to move, and how long a report stays true."""

import statistics
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from rtrl_ros.config import RequireConfig
from rtrl_ros.core.clock import SECOND, ns

# A latched publisher first replays its history, which says nothing about its rate.
_HISTORY_NS = ns(0.05)
# A healthy driver on Fast DDS may hang for a third of a second when any node starts on its host.
_LEAST_TIMEOUT_S = 0.5
_MESSAGES_OF_A_STREAM = 4
_MOST_CHANGES = 50  # a publisher that has sent more before we came is taken to stream
_IF_A_STATE = "If it is sent only when it changes, give it `state: true`"


class Requirement:
    """A state that is sent only on change holds until the next message. A stream holds while it goes on.

    QoS cannot tell the two apart, so a topic counts as a stream once it has repeated, steadily, that all is
    well. `read` gives the value in a message, and raises `ValueError` if there is none.
    """

    def __init__(self, spec: RequireConfig, read: Callable[[Any], Any], dt: float) -> None:
        self.spec, self._read = spec, read
        self._least_timeout_ns = ns(spec.timeout or max(_LEAST_TIMEOUT_S, 2 * dt))
        self._unmet = "sent nothing"
        self._streams = spec.timeout is not None
        self._times: deque[int] = deque(maxlen=16)
        """Of the last messages in a row that met it."""
        self._latest_ns = 0
        self.lapse = ""
        """The first problem since this was cleared, even if the next message mended it."""
        self.subscribed(latched=False)

    def subscribed(self, latched: bool) -> None:
        self._history_ns = _HISTORY_NS if latched else 0
        self._first_ns: int | None = None

    def receive(self, payload: bytes | memoryview, time_ns: int, number: int = 0) -> None:
        """`number` counts the publisher's messages, where the middleware tells it."""
        self._unmet, self._latest_ns = self._judge(payload), time_ns
        if self._first_ns is None:
            self._first_ns = time_ns
        if time_ns - self._first_ns < self._history_ns:
            if number > _MOST_CHANGES and not (self._unmet or self._streams or self.spec.state):
                self._unmet = f"fallen silent after {number} messages. {_IF_A_STATE}, or if slow a `timeout`"
            return
        if self._unmet:
            self.lapse = self.lapse or self.problem(time_ns)
        if self._unmet and not self._streams:
            self._times.clear()
        else:
            self._times.append(time_ns)
            self._streams = self._streams or (not self.spec.state and self._is_steady())

    def problem(self, now_ns: int) -> str:
        """Why it does not hold, or "" while it does."""
        unmet = self._unmet or self._silence(now_ns - self._latest_ns)
        return unmet and f"the driver is not ready: {self.spec.topic} has {unmet}"

    def _judge(self, payload: bytes | memoryview) -> str:
        spec = self.spec
        try:
            value = self._read(payload)
        except ValueError as error:
            return f"sent a malformed message: {error}"
        if spec.equals is not None and value != spec.equals:
            return f"{spec.field} {value!r:.80}, not {spec.equals!r}"
        # Put this way round, NaN meets neither.
        if spec.above is not None and not value > spec.above:
            return f"{spec.field} {value:g}, not above {spec.above:g}"
        if spec.below is not None and not value < spec.below:
            return f"{spec.field} {value:g}, not below {spec.below:g}"
        return ""

    def _silence(self, silent_ns: int) -> str:
        if not self._streams or silent_ns <= self._least_timeout_ns:
            return ""
        text = f"been silent for {silent_ns / SECOND:.2f} s"
        if self.spec.timeout:
            return text
        if silent_ns <= 3 * statistics.median(self._gaps()):
            return ""
        return f"{text}. {_IF_A_STATE}"

    def _is_steady(self) -> bool:
        if len(self._times) < _MESSAGES_OF_A_STREAM:
            return False
        gaps = self._gaps()[1 - _MESSAGES_OF_A_STREAM :]
        return max(gaps) < 2 * min(gaps) + SECOND // 10

    def _gaps(self) -> list[int]:
        return [late - early for early, late in pairwise(self._times)]
