"""Compares what the robot does with what it was sent. A controller that is switched off acknowledges too."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from rtrl_ros.config import Hold
from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.errors import RobotFault
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.safety.supervisor import Supervisor

_VERDICT_NS = ns(1.0)
_SPAN_NS = ns(0.1)  # of the positions that give a speed
_STALE_NS = ns(0.25)
_LEAST_SPEED = 0.01
_SLOWED, _SLOWING = 0.7, 0.9  # of the speed at the stop: at any time, and after a second
_STUCK_NS = ns(2.0)


class MotionMonitor:
    """Tells of a robot that goes on after its stop, and of a joint that does not follow its position."""

    def __init__(self, supervisor: Supervisor, tell: Callable[[str], None]) -> None:
        self._supervisor, self._tell = supervisor, tell
        actuators, monitors = supervisor.actuators, supervisor.monitors
        self._stops = {a: _Stopping(a, *source) for a in actuators if (source := _speeds(a, monitors))}
        self._positions = [_Following(a) for a in actuators if isinstance(a.spec.stop, Hold)]
        self.unreported_fault = False
        """The robot went on after its stop, and no call of the agent's has raised since."""

    def is_undecided(self) -> bool:
        """Whether the robot has been sent its stop, but has not slowed down yet."""
        return any(stopping.is_undecided for stopping in self._stops.values())

    def goes_on(self, actuator: Actuator) -> bool:
        """Whether it was last seen as fast as at its stop, which should have slowed it."""
        return actuator in self._stops and self._stops[actuator].goes_on

    def check(self, now_ns: int) -> None:
        for stopping in self._stops.values():
            if problem := stopping.check(now_ns):
                self._tell(problem)
                if stopping.is_velocity:
                    self.unreported_fault = True
                    self._supervisor.fail(RobotFault(problem), now_ns)
        for following in self._positions:
            if problem := following.check(now_ns):
                self._tell(problem)


class _Stopping:
    def __init__(self, actuator: Actuator, monitor: SensorMonitor, columns: list[int], derive: bool) -> None:
        self._actuator, self._monitor, self._columns, self._derive = actuator, monitor, columns, derive
        self.is_velocity = actuator.spec.type in TWISTS or "vel" in _words(actuator)
        """Otherwise it may be a force, after whose stop a robot may well coast."""
        self._at_rest = np.full(len(columns), np.inf)
        """The least speeds ever seen. A number that never comes to rest may be no speed at all."""
        self._at_stop: np.ndarray | None = None
        self._since_ns = 0
        self._period_ns = 0.0
        """The sensor forgets its rate after a fault, which is just when a stop matters most."""
        self.is_undecided = self._is_muted = self._was_told = False

    @property
    def goes_on(self) -> bool:
        return self.is_undecided or (self._was_told and self.is_velocity)

    def check(self, now_ns: int) -> str:
        if self._actuator.moving:
            self.is_undecided, self._at_stop, self._was_told = not self._is_muted, None, False
            return ""
        if (speeds := self._measure(now_ns)) is None:
            self.is_undecided = False
            return ""
        self._at_rest = np.minimum(self._at_rest, abs(speeds))
        if not self.goes_on:
            return ""
        if self._at_stop is None:
            is_moving = abs(speeds) > np.maximum(_LEAST_SPEED, 10 * self._at_rest)
            self._at_stop, self._since_ns = np.where(is_moving, speeds, np.nan), now_ns
        is_over = now_ns - self._since_ns >= _VERDICT_NS
        goes_on = speeds / self._at_stop > (_SLOWING if is_over else _SLOWED)
        self._at_stop[~goes_on] = np.nan
        self.is_undecided = bool(goes_on.any()) and not is_over
        was_told, self._was_told = self._was_told, is_over and bool(goes_on.any())
        if was_told or not self._was_told:
            return ""
        self._is_muted = not self.is_velocity
        return (
            f"THE ROBOT STILL MOVES a second after the stop of {self._actuator.label}: "
            f"{self._monitor.label} shows a speed of {abs(speeds[goes_on]).max():.3g}. "
            "Is its controller active?"
        )

    def _measure(self, now_ns: int) -> np.ndarray | None:
        monitor = self._monitor
        period_ns = self._period_ns = monitor.pace.period_ns or self._period_ns
        if (
            not period_ns
            or now_ns - monitor.latest_ns > max(_STALE_NS, 3 * period_ns)
            or monitor.silence(now_ns)
        ):
            return None
        if not self._derive:
            return monitor.buffer.read()[0][0, self._columns]
        count = min(monitor.count, monitor.buffer.length, 2 + int(_SPAN_NS / period_ns))
        rows, times_ns, _ = monitor.buffer.read(count)
        return (rows[-1] - rows[0])[self._columns] * SECOND / max(1, times_ns[-1] - times_ns[0])


class _Following:
    """An obstacle looks the same as a dead controller, so this is no fault, and is said once a joint."""

    def __init__(self, actuator: Actuator) -> None:
        self._actuator = actuator
        self._stuck: dict[int, tuple[int, float]] = {}
        """For each joint that its command leads by all that is allowed: since when, and where it was."""
        self._told: set[int] = set()

    def check(self, now_ns: int) -> str:
        actuator, stuck, self._stuck = self._actuator, self._stuck, {}
        if not (actuator.moving and (measured := actuator.measured())):
            return ""
        for index, (sent, at, lead) in enumerate(
            zip(actuator.sent, measured, actuator.max_lead, strict=True)
        ):
            if abs(sent - at) < 0.5 * lead or index in self._told:
                continue
            since_ns, was_at = stuck.get(index, (now_ns, at))
            self._stuck[index] = (since_ns, was_at) if abs(at - was_at) < 0.02 * lead else (now_ns, at)
            if now_ns - self._stuck[index][0] >= _STUCK_NS:
                self._told.add(index)
                joint = actuator.spec.joints[index] if index < len(actuator.spec.joints) else f"value {index}"
                return (
                    f"{joint} of {actuator.label} is commanded to {sent:.3g}, but does not move from "
                    f"{at:.3g}. Is it blocked, or is its controller inactive?"
                )
        return ""


def _words(actuator: Actuator) -> str:
    return " ".join([*actuator.spec.target.split("/")[-2:], *actuator.spec.fields])


def _speeds(
    actuator: Actuator, monitors: Sequence[SensorMonitor]
) -> tuple[SensorMonitor, list[int], bool] | None:
    """The sensor and columns that show an actuator's speeds, and whether they are positions."""
    spec = actuator.spec
    if spec.stop != "zero" or re.search("effort|torque|force|wrench|pwm", _words(actuator)):
        return None
    for monitor in sorted(monitors, key=lambda monitor: monitor.name != actuator.name):
        fields = {name: range(part.start, part.stop) for name, part in monitor.layout.columns.items()}
        joints = monitor.spec.joints
        if spec.type in TWISTS:
            if columns := [column for name in fields if name.startswith("twist") for column in fields[name]]:
                return monitor, columns, False
        elif joints and (field := next((name for name in ("velocity", "position") if name in fields), "")):
            own = spec.joints or (joints if len(joints) == len(spec.low) else [])
            if own and set(own) <= set(joints):
                return monitor, [fields[field][joints.index(joint)] for joint in own], field == "position"
    return None
