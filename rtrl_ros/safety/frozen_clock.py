"""What happens while `/clock` stands still, as when a simulator is paused between steps."""

from rtrl_ros.core.clock import SimClock, ns
from rtrl_ros.errors import RobotFault
from rtrl_ros.safety.supervisor import Supervisor

_PAUSED_NS = ns(0.25)


class FrozenClockMonitor:
    """No time-out passes then, and the robot may be running on although its clock is not.

    So each command is stopped after 0.25 s of wall time, and is sent again when the clock goes on. That
    marks the step as stalled only if samples have kept coming, which shows that the robot was not paused.
    """

    def __init__(self, supervisor: Supervisor, clock: SimClock, timeout_s: float) -> None:
        self._supervisor, self._clock, self._timeout_ns = supervisor, clock, ns(timeout_s)
        self._still_ns = self._unawaited_ns = 0
        """When the robot was last seen at rest, and the agent last seen not to be waiting."""
        self._frozen_at_ns: int | None = None
        self._checked_at_ns = -1
        self._counts: list[int] = []
        """The first few counts of samples that checks have seen since the clock last moved."""

    def check(self, wall_ns: int, is_awaited: bool) -> None:
        supervisor, clock = self._supervisor, self._clock
        runs_on = self._samples_keep_coming()
        if not is_awaited or not supervisor.is_watching:
            self._unawaited_ns = wall_ns
        if not any(actuator.moving for actuator in supervisor.actuators):
            self._still_ns = wall_ns
        if wall_ns - clock.advanced_at_ns > _PAUSED_NS:
            if wall_ns - self._still_ns > _PAUSED_NS:
                self._frozen_at_ns = clock.now()
                supervisor.freeze(clock.now())
            if runs_on and self._frozen_at_ns is not None and supervisor.is_driven:
                supervisor.stalled = True
        if (waited_ns := wall_ns - max(clock.advanced_at_ns, self._unawaited_ns)) > self._timeout_ns:
            supervisor.fail(RobotFault(f"/clock has not advanced for {waited_ns / 1e9:.1f} s"), clock.now())

    def _samples_keep_coming(self) -> bool:
        """One small batch is no sign of that: a simulator may send its samples just before their clock."""
        if self._clock.now() != self._checked_at_ns:
            self._checked_at_ns, self._counts = self._clock.now(), []
        counts, count = self._counts, self._supervisor.sample_count()
        if len(counts) < 3 and count not in counts:
            counts.append(count)
        return len(counts) == 3 or count - counts[0] > 4 * len(self._supervisor.monitors)

    def on_tick(self) -> None:
        """After each message of `/clock`."""
        if self._frozen_at_ns is not None and self._clock.now() != self._frozen_at_ns:
            self._frozen_at_ns = None
            self._supervisor.thaw(self._clock.now(), clock_runs=True)
