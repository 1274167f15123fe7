"""When a step ends: plain state machines that are handed the time, in nanoseconds."""

import statistics
from collections import deque
from operator import sub

SECOND = 1_000_000_000
NEVER = 1 << 62


def ns(seconds: float) -> int:
    return round(seconds * SECOND)


class Rate:
    """The period of a stream, from its arrival times."""

    def __init__(self) -> None:
        self.times: deque[int] = deque(maxlen=256)
        self.count = 0
        self.period_ns: float | None = None
        self._estimate_at = 2

    def add(self, time_ns: int) -> None:
        self.times.append(time_ns)
        self.count += 1

    def estimate(self) -> None:
        """Bring `period_ns` up to date. Cheap unless there is much that is new."""
        if self.count < self._estimate_at:
            return
        self._estimate_at = self.count + min(self.count // 4 + 1, 256)
        times = list(self.times)
        # Spans of several samples average the jitter out, and their median ignores a pause.
        stride = max(1, min(16, len(times) // 4))
        spans = map(sub, times[stride:], times)
        self.period_ns = statistics.median(spans) / stride or None


class Allowance:
    """How long a recurring job should be allowed: it rises quickly, and falls slowly."""

    def __init__(self) -> None:
        self.ns = 0

    def add(self, took_ns: int) -> None:
        # Capped, since one pause of the machine says nothing about the job.
        if took_ns > (most_ns := 2 * self.ns + 200_000):
            took_ns = most_ns
        self.ns += (took_ns - self.ns) // (2 if took_ns > self.ns else 16)


class Pacer:
    """Plans each step's end, the tick: on the first sample from `earliest_ns`, or else at `give_up_ns`."""

    def __init__(self, dt_ns: int, may_follow: bool = True) -> None:
        self._dt_ns, self._may_follow = dt_ns, may_follow
        self.due_ns: int | None = None
        self.earliest_ns = self.give_up_ns = NEVER
        self._earliness_ns = 0
        """The most by which a sample that ended a step has lately come before it was due."""
        self._fit(None)

    def restart(self) -> None:
        """The next step lasts `dt` from its action, however long that takes to come."""
        self.due_ns = None

    def plan(self, now_ns: int, period_ns: float | None, last_sample_ns: int) -> None:
        """Choose the next tick, once `skip_missed` has been told the time."""
        if period_ns != self._period_ns:
            self._fit(period_ns)
        if self.due_ns is None:
            self.due_ns = now_ns + self._dt_ns
            if self._followed_period_ns:
                self.due_ns -= _nearest_offset(self.due_ns - last_sample_ns, self._followed_period_ns)
        self.earliest_ns, self.give_up_ns = self.due_ns - self._early_ns, self.due_ns + self._late_ns

    def wake_ns(self, lead_ns: int) -> int:
        """When to begin what takes `lead_ns`, to be ready for the planned tick.

        It is no sooner than the sensor's jitter needs, since the CPU's caches go cold meanwhile.
        """
        ahead_ns = self._early_ns if self._early_ns > lead_ns else lead_ns
        if (enough_ns := lead_ns + 2 * self._earliness_ns) < ahead_ns:
            ahead_ns = enough_ns
        return (self.due_ns or 0) - ahead_ns

    def _fit(self, period_ns: float | None) -> None:
        """How long a step lasts with a sensor of this period, and how early or late it may end."""
        dt_ns, self._period_ns = self._dt_ns, period_ns
        periods = dt_ns / period_ns if period_ns else 0.0
        whole = round(periods)
        divides = whole > 0 and abs(whole / periods - 1) <= 0.005
        follow = divides and self._may_follow
        period = round(period_ns or 0)
        self._step_ns = whole * period if follow else dt_ns
        self._followed_period_ns = period if follow else 0
        self._early_ns = self._late_ns = 0
        if divides or periods >= 20:
            self._early_ns, self._late_ns = period // 2, dt_ns * 2 // 5 if follow else period * 3 // 4

    def skip_missed(self, now_ns: int) -> int:
        """Missed ticks are never made up. Returns how long ago the first of them was due, or 0."""
        if self.due_ns is None or now_ns <= self.due_ns:
            return 0
        overrun_ns = now_ns - self.due_ns
        self.due_ns += (overrun_ns // self._step_ns + 1) * self._step_ns
        return overrun_ns

    def tick(self, last_sample_ns: int) -> None:
        if self.due_ns is None:
            return
        if last_sample_ns >= self.earliest_ns:
            late_ns = last_sample_ns - self.due_ns
            faded_ns = self._earliness_ns * 31 // 32
            self._earliness_ns = -late_ns if -late_ns > faded_ns else faded_ns
            if self._followed_period_ns:
                # Lock on to the sensor's phase gently, so that one late sample cannot cause a slip.
                self.due_ns += _nearest_offset(late_ns, self._followed_period_ns) // 4
        self.due_ns += self._step_ns


def _nearest_offset(span_ns: int, period_ns: int) -> int:
    """How far `span_ns` is from the nearest whole number of periods."""
    return (span_ns + period_ns // 2) % period_ns - period_ns // 2


class SimClock:
    """A simulator's `/clock`, without its jumps: it starts at 0 and never runs backwards."""

    def __init__(self, dt_ns: int) -> None:
        self._largest_step_ns = max(SECOND, 10 * dt_ns)
        self._time_ns = 0
        self.ros_time_ns: int | None = None
        self.finest_step_ns = 0
        self.advanced_at_ns = 0
        """On the monotonic clock."""

    def now(self) -> int:
        return self._time_ns

    def set(self, ros_time_ns: int, monotonic_ns: int) -> None:
        if self.ros_time_ns is None:
            self.advanced_at_ns = monotonic_ns
        elif 0 < (step_ns := ros_time_ns - self.ros_time_ns) <= self._largest_step_ns:
            self._time_ns += step_ns
            self.advanced_at_ns, self.finest_step_ns = (
                monotonic_ns,
                min(step_ns, self.finest_step_ns or NEVER),
            )
        self.ros_time_ns = ros_time_ns
