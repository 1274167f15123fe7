"""The checks that the communicators make some twenty times a second, and the repeats of a stop."""

from rtrl_ros.communicators.operator_services import OperatorServices
from rtrl_ros.communicators.wiring import Wiring
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.errors import EmergencyStop, RobotFault

_PAUSED_NS = ns(0.25)
_GRAPH_INTERVAL_NS = ns(0.09)  # of the latch's file and of the graph


class PeriodicChecks:
    def __init__(self, wiring: Wiring, operator: OperatorServices) -> None:
        self._wiring, self._operator, self._supervisor = wiring, operator, wiring.supervisor
        self._ends = wiring.ends
        self._peer_counts: list[int] = []
        self._next_graph_check_ns = self._next_report_ns = self._last_check_ns = 0
        self._skipped = False
        self._reported_fault: RobotFault | None = None

    def connected(self) -> None:
        self._peer_counts = [end.peer_count() for end in self._ends]

    def would_be_long(self, wall_ns: int) -> bool:
        """Once a second a check asks the graph about every topic, which is slow enough to delay a tick."""
        return wall_ns >= max(self._next_graph_check_ns, self._next_report_ns)

    def run(self, wall_ns: int) -> None:
        supervisor, now_ns = self._supervisor, self._wiring.clocks.now()
        # After a pause of this whole machine, a robot on it needs a moment to speak again.
        self._skipped = not self._skipped and wall_ns - self._last_check_ns > _PAUSED_NS // 2
        self._last_check_ns = wall_ns
        if not self._skipped:
            supervisor.check_silence(now_ns)
        if supervisor.watching and not supervisor.fault:
            self._check_clock(wall_ns, now_ns)
        if wall_ns < self._next_graph_check_ns:
            return
        self._next_graph_check_ns = wall_ns + _GRAPH_INTERVAL_NS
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
            self._wiring.diagnostics.publish(supervisor, now_ns)

    def check_emergency(self) -> None:
        supervisor, emergency = self._supervisor, self._operator.emergency()
        was_latched = isinstance(supervisor.fault, EmergencyStop)
        if emergency and not was_latched:
            supervisor.fault = None  # this outranks any other
            supervisor.stop_all(self._wiring.clocks.now(), even_at_rest=supervisor.watching)
            supervisor.fail(emergency, self._wiring.clocks.now())
        elif was_latched and not emergency:
            supervisor.fault = RobotFault(
                "the emergency stop was latched, and has been released: call reset()"
            )
            self._wiring.diagnostics.announce("release", "the emergency stop")

    def _check_clock(self, wall_ns: int, now_ns: int) -> None:
        """The robot may be running on although its clock is not, and then no time-out would ever pass."""
        clock = self._wiring.clocks.sim
        if clock and (paused_ns := wall_ns - clock.advanced_at_ns) > _PAUSED_NS:
            self._supervisor.stall(now_ns, "/clock does not advance")
            self._supervisor.stop_all(now_ns)  # a person's takeover cannot time out either
            if paused_ns > ns(self._wiring.config.connect_timeout):
                self._supervisor.fail(
                    RobotFault(f"/clock has not advanced for {paused_ns / 1e9:.1f} s"), now_ns
                )
