"""Decides who may move the robot, and stops it when nobody may."""

import math
from collections.abc import Callable, Sequence
from itertools import chain

from rtrl_ros.clock import NEVER, ns
from rtrl_ros.config import RequireConfig, TaskConfig
from rtrl_ros.errors import RobotFault
from rtrl_ros.layout import actuator_columns
from rtrl_ros.link import Look
from rtrl_ros.safety.channel import Channel
from rtrl_ros.safety.drive import Drive

# In place of a person's values: they still have control, but a stop holds until their next command.
_STOPPED = (math.nan,)


class Supervisor:
    """A fault or a breach of bounds stops the robot and refuses every command until `forgive()`."""

    def __init__(
        self,
        config: TaskConfig,
        channels: Sequence[Channel],
        drives: Sequence[Drive],
        announce: Callable[[str, str], None] = lambda kind, text: None,
    ) -> None:
        self.channels, self.drives, self._announce = channels, drives, announce
        self.bounds = [bound for channel in channels for bound in channel.bounds]
        self._columns = list(actuator_columns(config).values())
        stoppable = [name for name, spec in config.actuators.items() if spec.stop != "keep"]
        self._timeout_ns = ns(min(map(config.actuator_timeout, stoppable or config.actuators)))
        self._humans: dict[Drive, tuple[Sequence[float], int]] = {}
        self._applied = [drive.sent for drive in drives]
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
        self.unrepeated: set[Drive] = set()
        """Drives that were stopped since the owner last emptied this set."""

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
        """The agent's values for all actuators. A drive with a value that is not finite is stopped."""
        may_move = self.may_move
        for index, drive in enumerate(self.drives):
            packet = self._humans[drive][0] if drive in self._humans else values[self._columns[index]]
            if may_move and all(map(math.isfinite, packet)):
                drive.command(packet, now_ns)
            elif drive.moving:
                self._stop_drive(drive, now_ns)
            self._applied[index] = drive.sent
        self._watchdog_ns = now_ns + self._timeout_ns
        self.stalled |= self.blind
        if self._humans:
            self._taken_over = True

    def take_over(self, drive: Drive, values: Sequence[float], now_ns: int) -> None:
        """A person's command, which wins until they fall silent."""
        assert drive.spec.takeover
        if drive not in self._humans:
            self._announce("takeover", drive.name)
        self._humans[drive] = values if self.may_move else _STOPPED, now_ns + ns(drive.spec.takeover.timeout)
        if self.may_move:
            drive.command(values, now_ns)
            self._applied[self.drives.index(drive)] = drive.sent
            self._taken_over = True

    def rest(self, now_ns: int) -> None:
        """Stop what the agent moves, and disarm the watchdog."""
        self._watchdog_ns = NEVER
        for index, drive in enumerate(self.drives):
            if drive.moving and drive not in self._humans:
                self._stop_drive(drive, now_ns)
            self._applied[index] = drive.sent

    def halt(self, now_ns: int, even_at_rest: bool = False) -> None:
        """Stop everything, whoever moves it."""
        self._watchdog_ns = NEVER
        self._humans = {drive: (_STOPPED, until_ns) for drive, (_, until_ns) in self._humans.items()}
        for drive in self.drives:
            if drive.moving or even_at_rest:
                self._stop_drive(drive, now_ns)

    def stall(self, now_ns: int, why: str) -> None:
        if self.is_driven:
            self.rest(now_ns)
            self.stalled = True
            self._announce("stall", why)

    def fail(self, fault: RobotFault, now_ns: int) -> None:
        self.halt(now_ns)
        if not self.fault:
            self.fault = fault
            self._announce("fault", str(fault))

    def forgive(self) -> None:
        """Begin a reset: forget what went wrong, and refuse commands until `watching` is set again."""
        for channel in self.channels if self.fault else ():
            channel.forget_rates()
        self.fault, self.breach, self.stalled, self.watching = None, "", False, False
        self.blind = False

    def relax_bounds(self) -> bool:
        """Let values that are out of bounds come back in. Returns whether there are any."""
        self.breach = ""
        for bound in self.bounds:
            bound.relax()
        for channel in self.channels:
            channel.breach = ""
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
        """Act on what the channels found in the samples that they were just handed."""
        if not self.watching:
            return
        for channel in self.channels:
            if channel.malformed and not self.fault:
                self.fail(RobotFault(f"{channel.label} is malformed: {channel.malformed}"), now_ns)
            if channel.breach and not self.breach:
                self.breach = channel.breach
                self.halt(now_ns)
                self._announce("bounds", self.breach)

    def check_silence(self, now_ns: int) -> None:
        for channel in self.channels:
            channel.update_rates()
        if not self.watching or self.fault:
            return
        silent = [silence for channel in self.channels if (silence := channel.silence(now_ns))]
        if silent and any(channel.silence(now_ns, patient=True) for channel in self.channels):
            self.fail(RobotFault("; ".join(silent) + ". Has its driver died, or the link?"), now_ns)
        elif silent and not self.blind:
            self.stall(now_ns, silent[0])
            self.halt(now_ns)
        self.blind = bool(silent)

    def check_deadlines(self, now_ns: int) -> None:
        if now_ns >= self._watchdog_ns:
            self.stall(now_ns, f"no command for {self._timeout_ns / 1e9:g} s")
        for drive, (_, until_ns) in list(self._humans.items()):
            if now_ns >= until_ns:
                del self._humans[drive]
                if drive.moving:
                    self._stop_drive(drive, now_ns)

    def look(self, now_ns: int, ros_time_ns: int, overrun_ns: int = 0, reaction_ns: int = 0) -> Look:
        ends, latest_ns = [], []
        for channel in self.channels:
            end, at_ns = channel.newest
            ends.append(end)
            latest_ns.append(at_ns)
        return Look(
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
        """The flags of a look cover the time since this was last called."""
        self.stalled = self._taken_over = False

    def _stop_drive(self, drive: Drive, now_ns: int) -> None:
        held = next((channel for channel in self.channels if channel.name == drive.held_sensor), None)
        if drive.stop(blind=held is not None and _is_old(held, now_ns)):
            self.unrepeated.add(drive)


def _is_old(channel: Channel, now_ns: int) -> bool:
    """A gripper on the same topic keeps the samples coming, although the arm's part of them is old."""
    is_late = now_ns - channel.latest_ns > max(ns(0.05), 3 * (channel.pace.period_ns or 0))
    return is_late or bool(channel.silence(now_ns))
