"""One sensor's way from serialized messages into its ring, and its health on the way."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import SECOND, Rate, ns
from rtrl_ros.core.layout import Layout
from rtrl_ros.errors import NoReading
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.safety.stamps import Stamps
from rtrl_ros.safety.task_bounds import sensor_bounds, value_bounds

# A latched publisher first replays its history, which says nothing about its rate or its health.
_HISTORY_NS = ns(0.05)
# A healthy driver on Fast DDS may hang for a third of a second when any node starts on its host.
_PATIENCE_NS = ns(0.5)
# A lag below this is the jitter of any transport, and the sample's time stays that of its arrival.
_JITTER_NS = ns(0.005)
_OLD_FOR_HOLD_NS = ns(0.05)
# How long a second publisher must have been quiet before the samples are trusted again.
_RIVAL_QUIET_NS = ns(0.6)
_NAMING_NS = ns(0.4)
_MOST_STREAMS = 256
_STEADY_NS, _STEADY_WITHIN_NS = ns(2), ns(0.1)
_OUR_CLOCK_NS = ns(1)  # stamps that were this near to our time are taken to be on a clock that agrees


class Decoder(Protocol):
    layout: Layout
    part: tuple[str, ...]

    @property
    def names_heard(self) -> Collection[str]: ...

    def decode(self, payload: Any) -> Any: ...

    def stamp_ns(self, payload: Any) -> int: ...

    def forget(self) -> None: ...


class _Stream:
    """The messages in which one publisher sends the same joints, or all of a sensor that has none."""

    def __init__(self, joints: tuple[str, ...], publisher: bytes) -> None:
        self.joints, self.publisher = frozenset(joints or [""]), publisher
        self.rate, self.stamps = Rate(), Stamps()
        self.arrived_ns = self.measured_ns = 0
        self.steady = (0, 0)
        """An arrival and its lag, from which the lags that resets have seen since have hardly differed."""
        self.is_replaced = False
        """Another publisher has sent some of its joints since."""

    @property
    def lag_ns(self) -> int:
        """How old its last message was on arrival."""
        return self.arrived_ns - self.measured_ns

    def is_overdue(self, since_ns: int, now_ns: int, least_ns: int) -> bool:
        return now_ns - since_ns > max(least_ns, 3 * (self.rate.period_ns or 0))


class SensorMonitor:
    def __init__(self, config: TaskConfig, name: str, decoder: Decoder, buffer: SharedBuffer) -> None:
        self.name, self.spec, self.buffer = name, config.sensors[name], buffer
        self.label = f"sensor '{name}' ({self.spec.topic or self.spec.communicator})"
        self.layout = decoder.layout
        self.bounds = sensor_bounds(config, name, decoder.layout)
        self.never_stale = bool(self.spec.event or self.spec.state)
        self._decoder = decoder
        self._reads_stamps = self.spec.stamps and not self.never_stale
        self._shares_clock = config.use_sim_time
        self._least_timeout_ns = ns(max(0.25, 2 * config.dt))
        self._never_late_ns = ns(self.spec.timeout) if self.spec.timeout else self._least_timeout_ns

        self.newest = (buffer.count, 0)
        """`count` and `latest_ns`, as one value: one thread may set both while another reads."""
        self.paced_ns = 0
        """When the part that speaks most often last arrived."""
        self.pace = Rate()
        """Of the part that speaks most often."""
        self.problem = ""
        """Why a message since `require_fresh` was refused, which is a fault."""
        self.spoiled = ""
        """The problem that made the wait for a fresh window begin again."""
        self.breach = ""
        self.name_publisher: Callable[[bytes], str] = bytes.hex
        # By the joints that a message carries: an arm and a gripper may share a topic, but not a rate.
        self._streams: dict[tuple[str, ...], _Stream] = {}
        self._unusable = (-1, "")
        """`count` when the last message came that gave no sample, and why it gave none."""
        self._doubtful_until_ns, self._rivalry = 0, ""
        """Until when a second publisher casts doubt on the samples, and the sentence that says so."""
        self._unreported: tuple[_Stream, _Stream, int] | None = None
        self._ros_offset_ns: int | None = None
        self._history_ns = 0
        self._heard_at_ns: int | None = None
        self._fresh_from: tuple[int, int | None] = (0, None)

    @property
    def count(self) -> int:
        return self.newest[0]

    @property
    def latest_ns(self) -> int:
        """When the newest sample arrived, less the lag that its stamp shows."""
        return self.newest[1]

    @property
    def clock_offset_ns(self) -> int | None:
        """The clock of the stamps less our ROS time, short by the quickest sample's delay."""
        offset_ns, newest_ns = None, -1
        for stream in self._streams.values():
            if stream.measured_ns > newest_ns and (own_ns := stream.stamps.offset_ns) is not None:
                offset_ns, newest_ns = own_ns, stream.measured_ns
        return None if offset_ns is None or self._ros_offset_ns is None else offset_ns - self._ros_offset_ns

    def start_event(self, now_ns: int) -> None:
        if self.spec.event and not self.count:
            initial = np.reshape(self.spec.event.initial, self.buffer.shape)
            for _ in range(self.spec.window):
                self.newest = self.buffer.write(initial, now_ns) + 1, now_ns

    def subscribed(self, latched: bool) -> None:
        self._history_ns, self._heard_at_ns = _HISTORY_NS if latched else 0, None

    def forget_rates(self) -> None:
        """For a reset after a fault: the driver may have come back at another rate."""
        for stream in self._streams.values():
            stream.rate = Rate()
        self.pace = Rate()

    def receive(
        self, payload: bytes | memoryview, time_ns: int, ros_ns: int | None = None, publisher: bytes = b""
    ) -> None:
        """A message that arrived at `time_ns` on the step clock, which is `ros_ns` in ROS time."""
        try:
            row = self._decoder.decode(payload)
            part = self._decoder.part
            if row is None and not part:
                return
            stream = self._streams.get(part)
            if stream is None or stream.publisher != publisher or stream.is_replaced:
                stream = self._admit(part, publisher, time_ns)
                if stream is None:
                    return
            is_new = self._note_arrival(stream, payload, time_ns, ros_ns)
            if row is not None:
                measured_ns = stream.measured_ns if stream.measured_ns > self.newest[1] else self.newest[1]
                index = self.buffer.write(row, measured_ns, xxh3_64_intdigest(payload))
                for bound in self.bounds:
                    if bound.is_breached(row, measured_ns):
                        self.breach = self.breach or bound.outside
                self.newest = index + 1, measured_ns
            if is_new:  # last, since the main thread may tick on it
                stream.rate.add(time_ns)
                if stream.rate is self.pace:
                    self.paced_ns = time_ns
        except NoReading as error:
            self._unusable = self.count, f"{self.label} is blind: {error}"
        except ValueError as error:
            self.problem = f"{self.label} is malformed: {error}"
            self._unusable = self.count, self.problem

    def _note_arrival(
        self, stream: _Stream, payload: bytes | memoryview, time_ns: int, ros_ns: int | None
    ) -> bool:
        """Returns whether the message counts towards the rate."""
        is_new, lag_ns = True, 0
        if self._reads_stamps and (stamp_ns := self._decoder.stamp_ns(payload)):
            is_new, lag_ns = stamp_ns != stream.stamps.stamp_ns, stream.stamps.lag_ns(stamp_ns, time_ns)
            if ros_ns is not None:
                self._ros_offset_ns = ros_ns - time_ns
                if self._shares_clock:  # a late /clock would otherwise leave a lag for good
                    lag_ns = min(lag_ns, abs(ros_ns - stamp_ns))
        stream.arrived_ns = time_ns
        if (measured_ns := time_ns - lag_ns if lag_ns > _JITTER_NS else time_ns) > stream.measured_ns:
            stream.measured_ns = measured_ns
        if self._heard_at_ns is None:
            self._heard_at_ns = time_ns
        return is_new and time_ns - self._heard_at_ns >= self._history_ns

    def _admit(self, part: tuple[str, ...], publisher: bytes, time_ns: int) -> _Stream | None:
        """A publisher may follow one that has fallen silent, but not speak beside it."""
        new = _Stream(part, publisher)
        others = [
            other
            for other in self._streams.values()
            if other.publisher != publisher and other.joints & new.joints
        ]
        for other in () if self.never_stale else others:
            if not other.is_overdue(other.arrived_ns, time_ns, self._least_timeout_ns):
                self._refuse(new, other, time_ns)
                return None
        if others:
            self._unreported = None  # the first has gone, so this was a restart
        if part in self._streams:
            new.rate = self._streams[part].rate  # so it is watched from its first message
        for other in others:
            other.is_replaced = True
            if other.rate is self.pace and other.rate is not new.rate:
                self.pace = Rate()
        # Replaced, not changed: a subscriber's thread gets here while the main thread reads.
        recent = sorted(self._streams.items(), key=lambda item: item[1].arrived_ns)[1 - _MOST_STREAMS :]
        self._streams = {**dict(recent), part: new}
        return new

    def _refuse(self, new: _Stream, old: _Stream, time_ns: int) -> None:
        self._decoder.forget()  # a merged row would keep the refused values
        self._unreported = self._unreported or (old, new, time_ns + _NAMING_NS)
        self._doubtful_until_ns = time_ns + _RIVAL_QUIET_NS
        self._report_rivals()

    def _report_rivals(self) -> None:
        """A new node's messages may come before its name. They are refused meanwhile."""
        if not (unreported := self._unreported):
            return
        old, new, deadline_ns = unreported
        names = [self.name_publisher(stream.publisher) for stream in (old, new)]
        first, second = sorted(name or "a node of unknown name" for name in names)
        what = ", ".join(sorted(old.joints & new.joints)) or "it"
        self._rivalry = (
            f"{self.label} has two publishers: {first} and {second} both send {what}. "
            "Stop one, or name the right one in the sensor's `publisher`"
        )
        if all(names) or old.arrived_ns > deadline_ns:
            self.problem = self._rivalry
            self._unreported = None

    def update_rates(self) -> None:
        self._report_rivals()
        for stream in self._streams.values():
            stream.rate.estimate()
            is_quicker = (stream.rate.period_ns or math.inf) < (self.pace.period_ns or math.inf)
            if is_quicker and not stream.is_replaced:
                self.pace = stream.rate

    def silence(self, now_ns: int, patient: bool = False) -> str:
        """What has had no new sample for too long, if anything. `patient` adds to a default time-out."""
        if self.never_stale or self._is_prompt(now_ns):
            return ""
        then_ns = now_ns - _PATIENCE_NS if patient and not self.spec.timeout else now_ns
        if not (late := self._find_late(lambda stream: self._is_stale(stream, then_ns))):
            return ""
        who, stream = late
        if blindness := self._why_unusable():
            return blindness
        if stream.lag_ns > now_ns - stream.arrived_ns:
            return self._describe_lag(who, stream)
        silent_s = (now_ns - stream.arrived_ns) / SECOND
        return f"{who}: silent for {silent_s:.2f} s. Has its driver died, or the link?"

    def _is_prompt(self, now_ns: int) -> bool:
        """The usual case, which is quick to tell: no stream is near any time-out."""
        for stream in self._streams.values():  # noqa: SIM110 (a generator costs more than the test)
            if now_ns - stream.measured_ns > self._never_late_ns:
                return False
        return True

    def is_old(self, now_ns: int) -> bool:
        """Whether any part of the newest sample is too old or too doubtful for a `hold` stop."""
        if now_ns - self.latest_ns > max(_OLD_FOR_HOLD_NS, 3 * (self.pace.period_ns or 0)):
            return True
        return now_ns < self._doubtful_until_ns or bool(
            self._find_late(lambda stream: stream.is_overdue(stream.measured_ns, now_ns, _OLD_FOR_HOLD_NS))
        )

    def _find_late(self, is_late: Callable[[_Stream], bool]) -> tuple[str, _Stream] | None:
        """A late stream with joints that no other has sent in time, and what to call those."""
        streams = self._streams.values()
        if not (late := [stream for stream in streams if is_late(stream)]):
            return None
        in_time = {joint for stream in streams if stream not in late for joint in stream.joints}
        for stream in sorted(late, key=lambda stream: -stream.measured_ns):
            if stream.rate.count > 1 and (joints := stream.joints - in_time):
                return f"{', '.join(sorted(joints))} of {self.label}" if in_time else self.label, stream
        return None

    def _is_stale(self, stream: _Stream, now_ns: int) -> bool:
        if self.spec.timeout:
            return now_ns - stream.measured_ns > ns(self.spec.timeout)
        return stream.is_overdue(stream.measured_ns, now_ns, self._least_timeout_ns)

    def _describe_lag(self, who: str, stream: _Stream) -> str:
        return (
            f"{who}: its messages arrive, but their stamps stand still or have fallen behind, by "
            f"{stream.lag_ns / SECOND:.2f} s. A simulator needs `use_sim_time`, "
            "and a driver whose stamps mean nothing needs `stamps: false`"
        )

    def _why_unusable(self) -> str:
        count, why = self._unusable
        return why if count == self.count else ""

    def require_fresh(self, now_ns: int) -> None:
        """From now on, `why_not_fresh` asks for a whole window of newer samples."""
        self._fresh_from = (now_ns, None)
        self.problem = self.spoiled = ""

    def why_not_fresh(self, now_ns: int) -> str:
        if problem := self.problem or (self._rivalry if now_ns < self._doubtful_until_ns else ""):
            self.require_fresh(now_ns)  # a driver may start with a few bad messages: begin again
            self.spoiled = problem
        if self.spec.event:
            return ""
        problem = self._why_no_state(now_ns) if self.spec.state else self._why_not_whole()
        return problem and (self.spoiled or problem)

    def _why_no_state(self, now_ns: int) -> str:
        if why := self._why_unusable():
            return why
        if not self.count or self._heard_at_ns is None:
            return self._why_no_joints(self._streams.values()) or f"{self.label} has sent nothing"
        is_replaying = now_ns - self._heard_at_ns < self._history_ns
        return f"{self.label} may still be sending its history" if is_replaying else ""

    def _why_not_whole(self) -> str:
        since_ns, first = self._fresh_from
        heard = [stream for stream in self._streams.values() if stream.arrived_ns > since_ns]
        for stream in heard:
            self._accept_steady_lag(stream, since_ns)
        fresh = [
            stream
            for stream in heard
            if stream.rate.count > 1
            and stream.measured_ns > since_ns
            and not self._is_stale(stream, stream.arrived_ns)
        ]
        if not fresh or not all(any(joint in s.joints for s in fresh) for joint in self.spec.joints):
            if lagging := [stream for stream in heard if stream.lag_ns > self._least_timeout_ns // 2]:
                return self._describe_lag(self.label, lagging[0])
            return self._why_unusable() or self._why_no_joints(fresh) or self._describe_silence()
        self.spoiled = ""
        if first is None:
            # Only now is a merged row new in every part.
            self._fresh_from = since_ns, (first := self.count - 1)
        window = self.spec.window
        if first < 0 or self.count - first < window:
            return f"{self.label} has sent {self.count - max(first, 0)} of the {window} samples of its window"
        return ""

    def _accept_steady_lag(self, stream: _Stream, since_ns: int) -> None:
        """A clock of the sensor's own may have paused. On one that agrees with ours, the delay is real."""
        offset_ns, (began_ns, lag_ns) = stream.stamps.offset_ns, stream.steady
        if offset_ns is None or abs(offset_ns - (self._ros_offset_ns or 0)) < _OUR_CLOCK_NS:
            return
        if began_ns <= since_ns or abs(stream.lag_ns - lag_ns) > _STEADY_WITHIN_NS:
            stream.steady = stream.arrived_ns, stream.lag_ns
        elif stream.arrived_ns - began_ns >= _STEADY_NS and stream.lag_ns > _STEADY_WITHIN_NS:
            stream.stamps = Stamps()

    def _why_no_joints(self, fresh: Collection[_Stream]) -> str:
        heard = list(self._decoder.names_heard)
        if heard and (unheard := [joint for joint in self.spec.joints if joint not in heard]):
            shown = ", ".join(heard[:40]) + (", …" if len(heard) > 40 else "")
            return f"the messages of {self.label} lack the joints {', '.join(unheard)}. They have: {shown}"
        silent = [joint for joint in self.spec.joints if not any(joint in s.joints for s in fresh)]
        return f"{', '.join(silent)} of {self.label}: silent" if fresh and silent else ""

    def _describe_silence(self) -> str:
        if self._history_ns and self._heard_at_ns is not None:
            return (
                f"{self.label} is silent: a latched message does not show that its driver is alive. "
                "If it is sent only when it changes, give it `state: true`"
            )
        return f"{self.label} is silent. If it speaks only when something happens, give it `event`"


def add_value_bounds(config: TaskConfig, monitors: Sequence[SensorMonitor]) -> None:
    """Give each sensor's monitor the top-level bounds that rest on it, if every sensor has one."""
    if len(monitors) < len(config.sensors):
        return
    layouts = {monitor.name: monitor.layout for monitor in monitors}
    by_sensor = value_bounds(config, layouts, {monitor.name: monitor.buffer for monitor in monitors})
    for monitor in monitors:
        # Of several that one sample leaves, the first is reported, and so it should be the gravest.
        monitor.bounds = sorted(
            monitor.bounds + by_sensor[monitor.name],
            key=lambda bound: (not bound.spec.fatal, -(config.penalty_of(bound.spec) or 0)),
        )
