"""The checks that the communicators make some twenty times a second, and the repeats of a stop."""

import time

from rtrl_ros.clock import NEVER, SECOND, ns
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.ros.panel import Panel
from rtrl_ros.ros.wiring import Wiring
from rtrl_ros.safety.drive import Drive
from rtrl_ros.safety.supervisor import Supervisor

_PAUSED_NS = ns(0.25)
_SURVEY_NS = ns(0.09)  # of the latch's file and of the graph


class Rounds:
    def __init__(self, wiring: Wiring, panel: Panel) -> None:
        self._wiring, self._panel, self._supervisor = wiring, panel, wiring.supervisor
        self._ends = wiring.ends
        self._peer_counts: list[int] = []
        self._next_survey_ns = self._next_report_ns = self._last_round_ns = 0
        self._skipped = False
        self._reported_fault: RobotFault | None = None

    def connected(self) -> None:
        self._peer_counts = [end.peer_count() for end in self._ends]

    def would_be_long(self, wall_ns: int) -> bool:
        """Once a second a round asks the graph about every topic, which is slow enough to delay a tick."""
        return wall_ns >= max(self._next_survey_ns, self._next_report_ns)

    def run(self, wall_ns: int) -> None:
        supervisor, now_ns = self._supervisor, self._wiring.clocks.now()
        # After a pause of this whole machine, a robot on it needs a moment to speak again.
        self._skipped = not self._skipped and wall_ns - self._last_round_ns > _PAUSED_NS // 2
        self._last_round_ns = wall_ns
        if not self._skipped:
            supervisor.check_silence(now_ns)
        if supervisor.watching and not supervisor.fault:
            self._check_clock(wall_ns, now_ns)
        if wall_ns < self._next_survey_ns:
            return
        self._next_survey_ns = wall_ns + _SURVEY_NS
        self.check_emergency()
        is_report_due = wall_ns >= self._next_report_ns
        if supervisor.watching and not supervisor.fault:
            # Counting is cheap and asking the graph is not, so a change of count says when to ask.
            counts = [end.peer_count() for end in self._ends]
            if counts != self._peer_counts or is_report_due:
                self._peer_counts = counts
                if troubles := [trouble for end in self._ends if (trouble := end.trouble())]:
                    supervisor.fail(RobotFault("; ".join(dict.fromkeys(troubles))), now_ns)
        if is_report_due or supervisor.fault is not self._reported_fault:
            self._next_report_ns, self._reported_fault = wall_ns + SECOND, supervisor.fault
            self._wiring.health.publish(supervisor, now_ns)

    def check_emergency(self) -> None:
        supervisor, emergency = self._supervisor, self._panel.emergency()
        was_latched = isinstance(supervisor.fault, EmergencyStop)
        if emergency and not was_latched:
            supervisor.fault = None  # this outranks any other
            supervisor.halt(self._wiring.clocks.now(), even_at_rest=supervisor.watching)
            supervisor.fail(emergency, self._wiring.clocks.now())
        elif was_latched and not emergency:
            supervisor.fault = RobotFault(
                "the emergency stop was latched, and has been released: call reset()"
            )
            self._wiring.health.announce("release", "the emergency stop")

    def _check_clock(self, wall_ns: int, now_ns: int) -> None:
        """The robot may be running on although its clock is not, and then no time-out would ever pass."""
        clock = self._wiring.clocks.sim
        if clock and (paused_ns := wall_ns - clock.advanced_at_ns) > _PAUSED_NS:
            self._supervisor.stall(now_ns, "/clock does not advance")
            self._supervisor.halt(now_ns)  # a person's takeover cannot time out either
            if paused_ns > ns(self._wiring.config.connect_timeout):
                self._supervisor.fail(
                    RobotFault(f"/clock has not advanced for {paused_ns / 1e9:.1f} s"), now_ns
                )


class StopRepeater:
    """A best-effort subscriber may miss a stop. It is repeated briefly, then the topic is left free."""

    REPEATS, INTERVAL_NS = 3, ns(0.015)

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._left: dict[Drive, int] = {}
        self.due_ns = NEVER

    def is_busy(self) -> bool:
        return bool(self._left or self._supervisor.unrepeated)

    def run(self, wall_ns: int) -> None:
        if wall_ns >= self.due_ns:
            self._left = {drive: left - 1 for drive, left in self._left.items() if not drive.moving}
            for drive in self._left:
                drive.repeat_stop()
            self._left, self.due_ns = {drive: left for drive, left in self._left.items() if left}, NEVER
        self._left |= dict.fromkeys(self._supervisor.unrepeated, self.REPEATS)
        self._supervisor.unrepeated.clear()
        if self._left:
            self.due_ns = min(self.due_ns, wall_ns + self.INTERVAL_NS)

    def finish(self) -> None:
        while self.is_busy():
            time.sleep(0 if self.due_ns == NEVER else max(0, self.due_ns - time.monotonic_ns()) / 1e9)
            self.run(time.monotonic_ns())
