"""Decides who may move the robot, and stops it when nobody may."""

import math
from collections.abc import Callable, Sequence
from itertools import chain

from rtrl_ros.config import RequireConfig, TaskConfig
from rtrl_ros.core.backend import Snapshot
from rtrl_ros.core.clock import NEVER, ns
from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.errors import RobotFault
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.sensor_monitor import SensorMonitor

# In place of a person's values: they still have control, but a stop holds until their next command.
_STOPPED = (math.nan,)


class Supervisor:
    """A fault or a breach of bounds stops the robot and refuses every command until `forgive()`."""

    def __init__(
        self,
        config: TaskConfig,
        monitors: Sequence[SensorMonitor],
        actuators: Sequence[Actuator],
        announce: Callable[[str, str], None] = lambda kind, text: None,
    ) -> None:
        self.monitors, self.actuators, self._announce = monitors, actuators, announce
        self.bounds = [bound for monitor in monitors for bound in monitor.bounds]
        self._columns = list(actuator_columns(config).values())
        stoppable = [name for name, spec in config.actuators.items() if spec.stop != "keep"]
        self._timeout_ns = ns(min(map(config.actuator_timeout, stoppable or config.actuators)))
        self._humans: dict[Actuator, tuple[Sequence[float], int]] = {}
        self._applied = [actuator.sent for actuator in actuators]
        self._watchdog_ns = NEVER
        self._taken_over = False

        self.watching = False
        """Sensors are watched, and commands pass, from when a reset has found the robot ready."""
        self.fault: RobotFault | None = None
        self.breach = ""
        self.stalled = False
        self.blind = False
        """A sensor is silent, but not yet for long enough to be a fault."""
        self.unmet: dict[int, str] = {}
        """Why each requirement that does not hold does not."""
        self.unrepeated: set[Actuator] = set()
        """Actuators that were stopped since the owner last emptied this set."""

    @property
    def may_move(self) -> bool:
        return self.watching and not (self.fault or self.breach or self.blind)

    @property
    def is_driven(self) -> bool:
        """The agent owes the next command."""
        return self._watchdog_ns != NEVER

    @property
    def next_deadline_ns(self) -> int:
        if not self._humans:
            return self._watchdog_ns
        return min(self._watchdog_ns, *(until_ns for _, until_ns in self._humans.values()))

    def require(self, spec: RequireConfig, read: Callable[[bytes], object]) -> Callable[[bytes, int], None]:
        """Add a requirement. The result takes each message of its topic, with the time."""
        key, not_ready = id(spec), f"the driver is not ready: {spec.topic} has"
        self.unmet[key] = f"{not_ready} sent nothing"

        def check(payload: bytes, time_ns: int) -> None:
            try:
                value = read(payload)
            except ValueError as error:
                value = error
            if value == spec.equals:
                self.unmet.pop(key, None)
                return
            self.unmet[key] = f"{not_ready} {spec.field} {value!r:.80}, not {spec.equals!r}"
            if self.watching:
                self.fail(RobotFault(self.unmet[key]), time_ns)

        return check

    def command(self, values: Sequence[float], now_ns: int) -> None:
        """The agent's values for all actuators. One with a value that is not finite is stopped."""
        may_move = self.may_move
        for index, actuator in enumerate(self.actuators):
            packet = self._humans[actuator][0] if actuator in self._humans else values[self._columns[index]]
            if may_move and all(map(math.isfinite, packet)):
                actuator.command(packet, now_ns)
            elif actuator.moving:
                self._stop_actuator(actuator, now_ns)
            self._applied[index] = actuator.sent
        self._watchdog_ns = now_ns + self._timeout_ns
        self.stalled |= self.blind
        if self._humans:
            self._taken_over = True

    def take_over(self, actuator: Actuator, values: Sequence[float], now_ns: int) -> None:
        """A person's command, which wins until they fall silent."""
        assert actuator.spec.takeover
        if actuator not in self._humans:
            self._announce("takeover", actuator.name)
        self._humans[actuator] = (
            values if self.may_move else _STOPPED,
            now_ns + ns(actuator.spec.takeover.timeout),
        )
        if self.may_move:
            actuator.command(values, now_ns)
            self._applied[self.actuators.index(actuator)] = actuator.sent
            self._taken_over = True

    def stop_agent(self, now_ns: int) -> None:
        """Stop what the agent moves, and disarm the watchdog."""
        self._watchdog_ns = NEVER
        for index, actuator in enumerate(self.actuators):
            if actuator.moving and actuator not in self._humans:
                self._stop_actuator(actuator, now_ns)
            self._applied[index] = actuator.sent

    def stop_all(self, now_ns: int, even_at_rest: bool = False) -> None:
        """Stop everything, whoever moves it."""
        self._watchdog_ns = NEVER
        self._humans = {actuator: (_STOPPED, until_ns) for actuator, (_, until_ns) in self._humans.items()}
        for actuator in self.actuators:
            if actuator.moving or even_at_rest:
                self._stop_actuator(actuator, now_ns)

    def stall(self, now_ns: int, why: str) -> None:
        if self.is_driven:
            self.stop_agent(now_ns)
            self.stalled = True
            self._announce("stall", why)

    def fail(self, fault: RobotFault, now_ns: int) -> None:
        self.stop_all(now_ns)
        if not self.fault:
            self.fault = fault
            self._announce("fault", str(fault))

    def clear_fault(self) -> None:
        """Begin a reset: forget what went wrong, and refuse commands until `watching` is set again."""
        for monitor in self.monitors if self.fault else ():
            monitor.forget_rates()
        self.fault, self.breach, self.stalled, self.watching = None, "", False, False
        self.blind = False

    def relax_bounds(self) -> bool:
        """Let values that are out of bounds come back in. Returns whether there are any."""
        self.breach = ""
        for bound in self.bounds:
            bound.relax()
        for monitor in self.monitors:
            monitor.breach = ""
        return any(bound.outside for bound in self.bounds)

    def enforce_bounds(self) -> None:
        """Begin an episode. Raises `RobotFault` if the robot is out of bounds."""
        if self.breach:
            raise RobotFault(f"the robot went further out of bounds during the reset: {self.breach}")
        for bound in self.bounds:
            if bound.outside:
                raise RobotFault(
                    f"{bound.outside} after the reset. Move the robot back inside its bounds, or give the "
                    "task a reset that does"
                )
        for bound in self.bounds:
            bound.tighten()
        self.stalled = False

    def check_samples(self, now_ns: int) -> None:
        """Act on what the monitors found in the samples that they were just handed."""
        if not self.watching:
            return
        for monitor in self.monitors:
            if monitor.malformed and not self.fault:
                self.fail(RobotFault(f"{monitor.label} is malformed: {monitor.malformed}"), now_ns)
            if monitor.breach and not self.breach:
                self.breach = monitor.breach
                self.stop_all(now_ns)
                self._announce("bounds", self.breach)

    def check_silence(self, now_ns: int) -> None:
        for monitor in self.monitors:
            monitor.update_rates()
        if not self.watching or self.fault:
            return
        silent = [silence for monitor in self.monitors if (silence := monitor.silence(now_ns))]
        if silent and any(monitor.silence(now_ns, patient=True) for monitor in self.monitors):
            self.fail(RobotFault("; ".join(silent) + ". Has its driver died, or the link?"), now_ns)
        elif silent and not self.blind:
            self.stall(now_ns, silent[0])
            self.stop_all(now_ns)
        self.blind = bool(silent)

    def check_deadlines(self, now_ns: int) -> None:
        if now_ns >= self._watchdog_ns:
            self.stall(now_ns, f"no command for {self._timeout_ns / 1e9:g} s")
        for actuator, (_, until_ns) in list(self._humans.items()):
            if now_ns >= until_ns:
                del self._humans[actuator]
                if actuator.moving:
                    self._stop_actuator(actuator, now_ns)

    def snapshot(self, now_ns: int, ros_time_ns: int, overrun_ns: int = 0, reaction_ns: int = 0) -> Snapshot:
        ends, latest_ns = [], []
        for monitor in self.monitors:
            end, at_ns = monitor.newest
            ends.append(end)
            latest_ns.append(at_ns)
        return Snapshot(
            now_ns,
            ros_time_ns,
            ends,
            latest_ns,
            self._applied[0] if len(self._applied) == 1 else list(chain(*self._applied)),
            overrun_ns,
            reaction_ns,
            self.stalled,
            self._taken_over or bool(self._humans),
            self.breach,
        )

    def end_step(self) -> None:
        """The flags of a snapshot cover the time since this was last called."""
        self.stalled = self._taken_over = False

    def _stop_actuator(self, actuator: Actuator, now_ns: int) -> None:
        held = next((monitor for monitor in self.monitors if monitor.name == actuator.held_sensor), None)
        if actuator.stop(blind=held is not None and _is_old(held, now_ns)):
            self.unrepeated.add(actuator)


def _is_old(monitor: SensorMonitor, now_ns: int) -> bool:
    """A gripper on the same topic keeps the samples coming, although the arm's part of them is old."""
    is_late = now_ns - monitor.latest_ns > max(ns(0.05), 3 * (monitor.pace.period_ns or 0))
    return is_late or bool(monitor.silence(now_ns))
