"""One sensor's way from serialized messages into its ring, and its health on the way."""

import math
from typing import Any, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import Rate, ns
from rtrl_ros.core.layout import Layout
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.safety.bounds import Bound

# A latched publisher first replays its history, which says nothing about its rate or its health.
_HISTORY_NS = ns(0.05)
# Fast DDS latches by default, so joint_state_broadcaster does too: only time tells a stream from a state.
_STREAM_TEST_NS = ns(0.35)
# A healthy driver on Fast DDS may hang for a third of a second when any node starts on its host.
_PATIENCE_NS = ns(0.5)


class Decoder(Protocol):
    layout: Layout
    part: tuple[str, ...]

    def decode(self, payload: Any) -> Any: ...


class SensorMonitor:
    def __init__(self, config: TaskConfig, name: str, decoder: Decoder, buffer: SharedBuffer) -> None:
        self.name, self.spec, self.buffer = name, config.sensors[name], buffer
        self.label = f"sensor '{name}' ({self.spec.topic or self.spec.communicator})"
        self.layout = decoder.layout
        self.bounds = [Bound(config, name, bound, decoder.layout) for bound in self.spec.bounds]
        self._decoder = decoder
        self._least_timeout_ns = ns(max(0.25, 2 * config.dt))

        self.newest = (buffer.count, 0)
        """`count` and `latest_ns`, as one value: a camera's thread sets both while the main thread reads."""
        self.paced_ns = 0
        """When the part that speaks most often last did."""
        self.malformed = ""
        self.spoiled = ""
        """The malformed message that made the wait for a fresh window begin again."""
        self._last_error = (-1, "")
        """`count` when the last malformed message came, and what was wrong with it."""
        self.breach = ""
        # By the joints that a message carries: an arm and a gripper may share a topic, but not a rate.
        self._rates: dict[tuple[str, ...], Rate] = {}
        self.pace = Rate()
        """Of the part that speaks most often."""
        self._latched = False
        self._heard_at_ns: int | None = None
        self._streams = self._judged = False
        self._fresh_from: tuple[int, int | None] = (0, None)

    @property
    def count(self) -> int:
        return self.newest[0]

    @property
    def latest_ns(self) -> int:
        return self.newest[1]

    def start_event(self, now_ns: int) -> None:
        if self.spec.event and not self.count:
            initial = np.reshape(self.spec.event.initial, self.buffer.shape)
            for _ in range(self.spec.window):
                self.newest = self.buffer.write(initial, now_ns) + 1, now_ns

    def subscribed(self, latched: bool) -> None:
        self._latched, self._heard_at_ns, self._judged = latched, None, False

    def forget_rates(self) -> None:
        """For a reset after a fault: the driver may have come back at another rate."""
        self._rates, self.pace = {}, Rate()

    def receive(self, payload: bytes | memoryview, time_ns: int) -> None:
        try:
            row = self._decoder.decode(payload)
            if row is not None:
                self.newest = self.buffer.write(row, time_ns, xxh3_64_intdigest(payload)) + 1, time_ns
                for bound in self.bounds:
                    if bound.is_breached(row):
                        self.breach = self.breach or bound.outside
        except ValueError as error:
            self.malformed, self._last_error = str(error), (self.count, str(error))
            return
        part = self._decoder.part
        if row is None and not part:
            return
        if self._heard_at_ns is None:
            self._heard_at_ns = time_ns
        if self._latched and time_ns - self._heard_at_ns < _HISTORY_NS:
            return
        rate = self._rates.get(part)
        if rate is None:
            rate = self._add_part(part)
        rate.add(time_ns)
        if rate is self.pace:
            self.paced_ns = time_ns

    def _add_part(self, part: tuple[str, ...]) -> Rate:
        # Replaced, not changed: a camera's thread gets here while the main thread reads.
        recent = sorted(self._rates.items(), key=lambda item: item[1].times[-1])[-255:]
        self._rates = {**dict(recent), part: (rate := Rate())}
        return rate

    def update_rates(self) -> None:
        for rate in self._rates.values():
            rate.estimate()
            if (rate.period_ns or math.inf) < (self.pace.period_ns or math.inf):
                self.pace = rate
        if self._latched and not self._streams and self._heard_at_ns is not None:
            # A stream has been steady since it was first heard, or else for long. A state changes in spells.
            count = self.pace.count
            if 6 <= count < 256 and not self._judged:
                self._streams, self._judged = self.pace.is_steady(self._heard_at_ns + _HISTORY_NS), True
            elif count >= 256:
                self._streams, self._judged = self.pace.is_steady(), True

    @property
    def never_stale(self) -> bool:
        if self.spec.event:
            return True
        return self._latched and not (self._streams or self.spec.timeout or self.spec.joints)

    def silence(self, now_ns: int, patient: bool = False) -> str:
        """What has been silent for too long, if anything. `patient` adds to a default time-out."""
        if self.never_stale:
            return ""
        rates, patience_ns = self._rates, _PATIENCE_NS if patient and not self.spec.timeout else 0
        silent = {part: rate for part, rate in rates.items() if self._is_overdue(rate, now_ns - patience_ns)}
        for part, rate in silent.items():
            talking = {joint for other in rates if other not in silent for joint in other}
            joints = [joint for joint in part if joint not in talking]
            if rate.count > 1 and (joints or not part):
                who = f"{', '.join(joints)} of {self.label}" if talking else self.label
                return f"{who}: silent for {(now_ns - rate.times[-1]) / 1e9:.2f} s"
        return ""

    def _is_overdue(self, rate: Rate, now_ns: int) -> bool:
        if not rate.times:
            return False
        timeout_ns = ns(self.spec.timeout or 0) or max(self._least_timeout_ns, 3 * (rate.period_ns or 0))
        return now_ns - rate.times[-1] > timeout_ns

    def require_fresh(self, now_ns: int) -> None:
        """From now on, `why_not_fresh` asks for a whole window of newer samples."""
        self._fresh_from = (now_ns, None)
        self.malformed = self.spoiled = ""

    def why_not_fresh(self, now_ns: int) -> str:
        if error := self.malformed:  # a driver may start with a few of them: begin again
            self.require_fresh(now_ns)
            self.spoiled = f"{self.label} is malformed: {error}"
        problem = self._why_not_whole(now_ns)
        return problem and (self.spoiled or problem)

    def _why_no_state(self, now_ns: int) -> str:
        """Of a latched topic, whose last message stands for the present."""
        count, error = self._last_error
        if count == self.count:
            return f"{self.label} is malformed: {error}"
        if self._heard_at_ns is None:
            return f"{self.label} has sent nothing"
        if not self._judged and now_ns - self.latest_ns < _STREAM_TEST_NS:
            return f"{self.label} is latched, and it is too soon to tell whether it streams"
        return "" if self.count >= self.spec.window else f"{self.label} is latched: its window needs `event`"

    def _why_not_whole(self, now_ns: int) -> str:
        if self.spec.event:
            return ""
        if self.never_stale:
            return self._why_no_state(now_ns)

        since_ns, first = self._fresh_from
        fresh = {
            part: rate for part, rate in self._rates.items() if rate.count > 1 and rate.times[-1] > since_ns
        }
        missing = [joint for joint in self.spec.joints if not any(joint in part for part in fresh)]
        if not fresh and not missing:
            return f"{self.label} is silent. If it speaks only when something happens, give it `event`"
        if missing:
            return f"{self.label} is silent, or its messages lack the joints {', '.join(missing)}"
        self.spoiled = ""
        if first is None:
            # Only now is a merged row new in every part.
            self._fresh_from = since_ns, (first := self.count - 1)
        window = self.spec.window
        if first < 0 or self.count - first < window:
            return f"{self.label} has sent {self.count - max(first, 0)} of the {window} samples of its window"
        return ""
