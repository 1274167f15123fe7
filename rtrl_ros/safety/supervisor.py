"""Decides who may move the robot, and stops it when nobody may."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from enum import Enum
from itertools import chain, count

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.backend import Snapshot
from rtrl_ros.core.clock import NEVER, ns
from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.safety.actuator import Actuator, Output
from rtrl_ros.safety.requirement import Requirement
from rtrl_ros.safety.sensor_monitor import SensorMonitor, add_value_bounds
from rtrl_ros.safety.takeover import Takeover

_COASTING_NS = ns(0.3)  # until the robot has gone no further out for this long, nobody may drive it


class State(Enum):
    CONNECTING = "waiting for the robot"
    RESETTING = "resetting"
    RUNNING = "running"
    OUT_OF_BOUNDS = "out of bounds"
    SUSPENDED = "suspended"
    FAULT = "fault"
    EMERGENCY_STOP = "emergency stop"


class Supervisor:
    """The agent's commands pass only while RESETTING or RUNNING. A person's also pass while OUT_OF_BOUNDS.

    Only `_update` changes the state, and it sends the stop on entering any other.
    """

    def __init__(
        self,
        config: TaskConfig,
        monitors: Sequence[SensorMonitor],
        outputs: Mapping[str, Output],
        requirements: Sequence[Requirement] = (),
        announce: Callable[[str, str], None] = lambda kind, text: None,
    ) -> None:
        self.monitors, self.requirements, self._announce = monitors, requirements, announce
        add_value_bounds(config, monitors)
        self.bounds = [bound for monitor in monitors for bound in monitor.bounds]
        layouts = {monitor.name: monitor.layout for monitor in monitors}
        buffers = {monitor.name: monitor.buffer for monitor in monitors}
        self.actuators = [Actuator(config, name, layouts, buffers, outputs[name]) for name in outputs]
        self.on_stop: Callable[[Actuator], None] = lambda actuator: None
        """Is told of each stop that was sent."""
        self._shares = list(zip(count(), self.actuators, actuator_columns(config).values()))
        self._monitors_by_name = {monitor.name: monitor for monitor in monitors}
        stoppable = [name for name, spec in config.actuators.items() if spec.stop != "keep"]
        self._timeout_ns = ns(min(map(config.actuator_timeout, stoppable or config.actuators)))
        self._takeovers = {a: Takeover(a) for a in self.actuators if a.spec.takeover}
        self._people: dict[Actuator, Takeover] = {}
        """The takeovers that are going on."""

        self.state = self._phase = State.CONNECTING
        self.fault: RobotFault | None = None
        self.breach = ""
        self.suspensions: dict[str, str] = {}
        """Why the robot is stopped for a moment, by what reported it: `sensors` or `commands`."""
        self.may_move = self.has_been_watched = False
        self.has_untold_stop = False
        """The emergency stop was pressed, and perhaps released, since the agent was last told of a fault."""

        self.stalled = self._taken_over = False
        self._applied = [actuator.sent for actuator in self.actuators]
        self._watchdog_ns = NEVER
        self._breached_ns = 0
        self._kept_up: list[Actuator] = []
        self._repeat_ns, self._dt_ns = NEVER, ns(config.dt)
        """When the reset's last command is due again, for those that are kept up until the first action."""
        self._has_fallen = False
        self._frozen: dict[Actuator, Sequence[float]] | None = None
        """While the step clock stands still: the agent's commands that were stopped for that."""

    def _update(self, now_ns: int) -> None:
        if self.fault:
            state = State.EMERGENCY_STOP if isinstance(self.fault, EmergencyStop) else State.FAULT
        elif self.suspensions:
            state = State.SUSPENDED
        else:
            state = State.OUT_OF_BOUNDS if self.breach else self._phase
        has_changed, self.state = state is not self.state, state
        self.may_move = state in (State.RESETTING, State.RUNNING)
        if has_changed and not self.may_move:
            self.stop_all(now_ns)

    @property
    def is_watching(self) -> bool:
        """A reset has found the robot ready, and nothing has failed since."""
        return self._phase is not State.CONNECTING and not self.fault

    @property
    def is_driven(self) -> bool:
        """The agent owes the next command."""
        return self._watchdog_ns != NEVER

    @property
    def next_deadline_ns(self) -> int:
        if not (self._people or self._kept_up):
            return self._watchdog_ns
        return min(self._watchdog_ns, self._repeat_ns, *(person.until_ns for person in self._people.values()))

    # A reset

    def disconnect(self, now_ns: int) -> None:
        """Stop the robot and forget what went wrong, unless that is the emergency stop."""
        for monitor in self.monitors if self.fault else ():
            monitor.forget_rates()
        if self.state is not State.EMERGENCY_STOP:
            self.fault, self.has_untold_stop = None, False
        self._phase, self.breach, self.stalled = State.CONNECTING, "", False
        self.suspensions.clear()
        self._update(now_ns)

    def relax_bounds(self) -> bool:
        """Let values that are out of bounds come back in. Returns whether there are any."""
        for bound in self.bounds:
            bound.relax()
        for monitor in self.monitors:
            monitor.breach = ""
        return any(bound.outside for bound in self.bounds)

    def begin_reset(self, now_ns: int) -> None:
        """From now on the robot is watched, and may be driven to its start."""
        self._phase, self.has_been_watched = State.RESETTING, True
        for requirement in self.requirements:
            requirement.lapse = ""
        self.check_samples(now_ns)
        self._update(now_ns)

    def end_reset(self, now_ns: int) -> None:
        """Stop what the reset has moved. What would fall is kept up instead, until the first action."""
        kept = {a: a.spec.falls.keep_for for a in self.actuators if a.spec.falls and a.moving}
        self.stop_agent(now_ns, spared=kept)
        self._has_fallen = False
        if kept:
            self._kept_up, self._repeat_ns = list(kept), now_ns + self._dt_ns
            self._watchdog_ns = now_ns + ns(min(kept.values()))

    def begin_episode(self, now_ns: int) -> None:
        """Raises `RobotFault` if the robot is out of bounds. A person may then still drive it back in."""
        if self.fault:
            raise self.fault
        if self.breach:
            raise RobotFault(f"the robot went further out of bounds during the reset: {self.breach}")
        if outside := next((bound.outside for bound in self.bounds if bound.outside), ""):
            raise RobotFault(
                f"{outside} after the reset. Move the robot back inside its bounds, or give the task a "
                "reset that does"
            )
        for bound in self.bounds:
            bound.tighten()
        for takeover in self._takeovers.values():
            takeover.forget_breaches()
        self._phase, self.stalled = State.RUNNING, False
        self._update(now_ns)

    # Commands

    def command(self, values: Sequence[float], now_ns: int) -> None:
        """The agent's values for all actuators. One with a value that is not finite is stopped."""
        if self._frozen or self._kept_up or self._has_fallen:
            self._before_unusual_command(now_ns)
        is_finite = math.isfinite(sum(values))  # a quick test of all, which only huge values fail in vain
        for index, actuator, columns in self._shares:
            if actuator in self._people:
                self._taken_over = True
                if (wanted := self._people[actuator].values) is not None:  # `max_rate` may have held it back
                    actuator.command(wanted, now_ns)
            elif self.may_move and (is_finite or all(map(math.isfinite, values[columns]))):
                actuator.command(values[columns], now_ns)
            elif actuator.moving:
                self.stop_actuator(actuator, now_ns)
            self._applied[index] = actuator.sent
        self._watchdog_ns = now_ns + self._timeout_ns
        if self.suspensions:
            self.stalled = True

    def _before_unusual_command(self, now_ns: int) -> None:
        self._kept_up, self._repeat_ns = [], NEVER
        if self._frozen:
            self.thaw(now_ns)
        if self._has_fallen and self._phase is State.RUNNING:
            self.fail(RobotFault("the robot falls when it is stopped, and has been: call reset()"), now_ns)

    def take_over(self, actuator: Actuator, values: Sequence[float], now_ns: int) -> None:
        """A person's command, which wins until they fall silent or idle."""
        person = self._takeovers[actuator]
        if not person.hear(values, now_ns):
            return
        if actuator not in self._people:
            self._people[actuator] = person
            self._announce("takeover", actuator.name)
        if self._admits(person, values, now_ns):
            person.values, self._taken_over = values, True
            actuator.command(values, now_ns)
        elif actuator.moving:
            self.stop_actuator(actuator, now_ns)
        self._applied[self.actuators.index(actuator)] = actuator.sent

    def _admits(self, person: Takeover, values: Sequence[float], now_ns: int) -> bool:
        if self._frozen is not None or not all(map(math.isfinite, values)):  # no time-out could end it
            return False
        if self._has_fallen and self._phase is State.RUNNING:
            return False
        if not self.may_move and self.state is not State.OUT_OF_BOUNDS:
            return False
        if not any(bound.outside for bound in self.bounds):
            person.forget_breaches()
            return True
        return now_ns >= self._breached_ns + _COASTING_NS and not person.leads_outwards(values)

    # Stops

    def stop_agent(self, now_ns: int, spared: Container[Actuator] = ()) -> None:
        """Stop what the agent moves, and disarm the watchdog. The step in which this happens is marked."""
        self.stalled |= self.is_driven and self._phase is State.RUNNING
        self._watchdog_ns, self._frozen = NEVER, self._frozen and {}
        for index, actuator in enumerate(self.actuators):
            if actuator.moving and actuator not in self._people and actuator not in spared:
                self.stop_actuator(actuator, now_ns)
            self._applied[index] = actuator.sent

    def stop_all(self, now_ns: int, even_at_rest: bool = False) -> None:
        """Stop everything, whoever moves it."""
        self._watchdog_ns, self._frozen = NEVER, self._frozen and {}
        for actuator in self.actuators:
            if actuator.moving or even_at_rest:
                self.stop_actuator(actuator, now_ns)

    def stop_actuator(self, actuator: Actuator, now_ns: int) -> None:
        if actuator in self._people:
            self._people[actuator].values = None
        if actuator.spec.falls and actuator.moving:
            self._kept_up, self._repeat_ns, self._has_fallen = [], NEVER, True
        back_off_ns = max((bound.back_off_ns for bound in self.bounds), default=0)
        if actuator.stop(self.is_measurement_old(actuator, now_ns), back_off_ns):
            self.on_stop(actuator)

    def is_measurement_old(self, actuator: Actuator, now_ns: int) -> bool:
        monitor = self._monitors_by_name.get(actuator.held_sensor or "")
        return monitor is not None and monitor.is_old(now_ns)

    def sample_count(self) -> int:
        return sum(monitor.count for monitor in self.monitors)

    def stall(self, now_ns: int, why: str) -> None:
        """Stop the robot until the agent's next command."""
        if self.is_driven:
            self.stop_agent(now_ns)
            self.stalled = True
            self._announce("stall", why)

    def suspend(self, source: str, why: str, now_ns: int) -> None:
        """Stop the robot until `source` calls again with no `why`."""
        if not self.is_watching or bool(why) == (source in self.suspensions):
            return
        if why:
            self.stall(now_ns, why)
            self.suspensions[source] = why
        else:
            del self.suspensions[source]
        self._update(now_ns)

    def freeze(self, now_ns: int) -> None:
        """The step clock stands still, and the time-outs with it. Stop the robot, in case that does not."""
        self._frozen = self._frozen or {}
        has_fallen = self._has_fallen  # if no time passes for the robot, this stop lets nothing fall
        for actuator in self.actuators:
            if actuator.moving:
                if actuator not in self._people:
                    self._frozen[actuator] = actuator.sent
                self.stop_actuator(actuator, now_ns)
        self._has_fallen = has_fallen

    def thaw(self, now_ns: int, clock_runs: bool = False) -> None:
        """Go on with the agent's last command. Unless the step has stalled, the robot missed nothing."""
        for actuator, values in (self._frozen or {}).items():
            if actuator in self._people:
                continue
            if not self.stalled:
                actuator.resume(values)
            elif actuator.spec.falls:
                self._has_fallen = True
            else:
                actuator.command(values, now_ns)
        self._frozen = None if clock_runs else {}

    def fail(self, fault: RobotFault, now_ns: int) -> None:
        """The first fault is kept, but the emergency stop outranks any other."""
        is_pressed = isinstance(fault, EmergencyStop) and self.state is not State.EMERGENCY_STOP
        if is_pressed or not self.fault:
            self.stop_all(now_ns, even_at_rest=is_pressed and self.has_been_watched)
            self.fault, self.has_untold_stop = fault, is_pressed
            self._update(now_ns)
            self._announce("fault", str(fault))

    def release_emergency_stop(self, now_ns: int) -> None:
        if self.state is State.EMERGENCY_STOP:
            self.fault = RobotFault("the emergency stop was latched, and has been released: call reset()")
            self._update(now_ns)
            self._announce("release", "the emergency stop")

    # Checks

    def check_samples(self, now_ns: int) -> None:
        """Act on what the monitors and the requirements found in the messages that they were just handed."""
        if not self.is_watching:
            return
        for monitor in self.monitors:
            if monitor.problem:
                return self.fail(RobotFault(monitor.problem), now_ns)
            if monitor.breach:
                self._leave_bounds(monitor.breach, now_ns)
        for requirement in self.requirements:
            if problem := requirement.lapse or requirement.problem(now_ns):
                return self.fail(RobotFault(problem), now_ns)

    def _leave_bounds(self, breach: str, now_ns: int) -> None:
        for takeover in self._takeovers.values():
            takeover.note_breach()
        self.stop_all(now_ns)
        self._breached_ns = now_ns
        self.relax_bounds()  # so that the next breach is one that goes further out
        if not self.breach:
            self.breach = breach
            self._update(now_ns)
            self._announce("bounds", breach)

    def check_silence(self, now_ns: int) -> None:
        for monitor in self.monitors:
            monitor.update_rates()
        if not self.is_watching:
            return
        silent = [silence for monitor in self.monitors if (silence := monitor.silence(now_ns))]
        if silent and any(monitor.silence(now_ns, patient=True) for monitor in self.monitors):
            self.fail(RobotFault("; ".join(silent)), now_ns)
        self.suspend("sensors", "; ".join(silent), now_ns)

    def check_deadlines(self, now_ns: int) -> None:
        if now_ns >= self._watchdog_ns:
            late = "no first action" if self._kept_up else f"no command for {self._timeout_ns / 1e9:g} s"
            self.stall(now_ns, late)
        if now_ns >= self._repeat_ns:  # its driver may have a time-out of its own
            self._repeat_ns = now_ns + self._dt_ns
            for actuator in self._kept_up:
                actuator.resume(actuator.sent)
        for actuator, person in list(self._people.items()):
            if now_ns >= person.until_ns:
                if actuator.moving:
                    self.stop_actuator(actuator, now_ns)
                    self._applied[self.actuators.index(actuator)] = actuator.sent
                person.forget_breaches()
                del self._people[actuator]

    # What the loop is told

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
            self._taken_over or bool(self._people),
            self.breach,
        )

    def end_step(self) -> None:
        """The flags of a snapshot cover the time since this was last called."""
        self.stalled = self._taken_over = False
