"""The order of a reset, live and in lock-step, as generators that yield whenever they have to wait."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import ns
from rtrl_ros.errors import Hopeless, RobotFault
from rtrl_ros.safety.supervisor import Supervisor

Job = Generator[None, None, None]

_HOPELESS_S = 1.5  # discovery may show the wrong endpoint before the right one
_COAST_INTERVAL_NS = ns(0.1)
_LONGEST_COAST_S = 5.0
_LATE_OVERSHOOT_S = 1.5


class ResetSequence(ABC):
    """`now` is the step clock. `seconds` is the clock of the time-outs, which must not stand still."""

    def __init__(
        self, config: TaskConfig, supervisor: Supervisor, now: Callable[[], int], seconds: Callable[[], float]
    ) -> None:
        self._config, self._supervisor, self._now, self._seconds = config, supervisor, now, seconds
        self._began_outside, self._rested_at = False, 0.0

    def prepare(self) -> Job:
        """All that comes before the Task's own reset."""
        yield from self._reset_robot()
        yield from self._come_to_rest()

    def settle(self) -> Job:
        """After a breach in the Task's reset. A robot that began inside its bounds may have coasted out."""
        if not self._began_outside and self._seconds() < self._rested_at + _LATE_OVERSHOOT_S:
            yield from self._come_to_rest()

    def begin(self, refresh: bool) -> Job:
        """All that comes after the Task's own reset."""
        self._supervisor.end_reset(self._now())
        if refresh:
            yield from self._fresh_windows()
        self._supervisor.begin_episode(self._now())

    @abstractmethod
    def _reset_robot(self) -> Job:
        """Reach the robot, stop it, do the task file's `reset`, and wait for windows newer than that."""

    def _fresh_windows(self, began: float | None = None) -> Job:
        for monitor in self._supervisor.monitors:
            monitor.require_fresh(self._now())
        yield
        yield from self._until(self._why_not_fresh, self._config.connect_timeout, began=began)

    def _why_not_fresh(self) -> list[str]:
        problems = [requirement.problem(self._now()) for requirement in self._supervisor.requirements]
        for monitor in self._supervisor.monitors:
            monitor.update_rates()
            if problem := monitor.why_not_fresh(self._now()):
                problems.append(Hopeless(problem) if monitor.spoiled else problem)
        return list(filter(None, problems))

    def _come_to_rest(self) -> Job:
        """Wait until a robot that is out of bounds no longer coasts outwards, then watch it."""
        supervisor, deadline, is_coasting = self._supervisor, self._seconds() + _LONGEST_COAST_S, True
        if supervisor.fault:
            raise supervisor.fault
        supervisor.disconnect(self._now())
        while supervisor.relax_bounds() and is_coasting and self._seconds() < deadline:
            yield from self._later_samples(deadline)
            is_coasting = any(bound.has_grown() for bound in supervisor.bounds)
        self._began_outside = any(bound.outside for bound in supervisor.bounds)
        self._rested_at = self._seconds()
        self._watch()

    def _watch(self) -> None:
        self._supervisor.begin_reset(self._now())
        if self._supervisor.fault:
            raise self._supervisor.fault

    def _later_samples(self, deadline: float) -> Job:
        """Of the sensors that are out of bounds. Until a slow one speaks again, any robot seems at rest."""
        awaited = {
            monitor: monitor.latest_ns + _COAST_INTERVAL_NS
            for monitor in self._supervisor.monitors
            if not monitor.never_stale and any(bound.outside for bound in monitor.bounds)
        }
        while self._seconds() < deadline and any(m.latest_ns < due_ns for m, due_ns in awaited.items()):
            yield

    def _until(
        self,
        why_not: Callable[[], list[str]],
        timeout_s: float,
        poll_s: float = 0.0,
        explain: Callable[[str], str] = str,
        began: float | None = None,
    ) -> Job:
        """Waits that share a time-out are given the time at which the first `began`."""
        hopeful_at = self._seconds()
        began = hopeful_at if began is None else began
        while problems := why_not():
            now = self._seconds()
            if not any(isinstance(problem, Hopeless) for problem in problems):
                hopeful_at = now
            if now > min(began + timeout_s, hopeful_at + _HOPELESS_S):
                reasons = "\n".join(map(explain, dict.fromkeys(problems)))
                raise RobotFault(f"{reasons} (waited {now - began:.1f} s)")
            yield
            yield from self._sleep(poll_s)

    def _sleep(self, seconds: float) -> Job:
        until = self._seconds() + seconds
        while self._seconds() < until:
            yield
