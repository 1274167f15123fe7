"""The checks that the communicators make some twenty times a second."""

from rtrl_ros.communicators.operator_services import OperatorServices
from rtrl_ros.communicators.wiring import Wiring
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.errors import RobotFault
from rtrl_ros.safety.delivery import DeliveryMonitor
from rtrl_ros.safety.frozen_clock import FrozenClockMonitor

INTERVAL_NS = ns(0.05)
_HELD_UP_NS = ns(0.125)
_GRAPH_INTERVAL_NS = ns(0.09)  # of the latch's file and of the graph


class PeriodicChecks:
    def __init__(self, wiring: Wiring, operator: OperatorServices) -> None:
        self._wiring, self._operator, self._supervisor = wiring, operator, wiring.supervisor
        config, clock = wiring.config, wiring.clocks.sim
        self._delivery = DeliveryMonitor(wiring.supervisor, wiring.stops, wiring.outputs, config.dt)
        self.clock = FrozenClockMonitor(wiring.supervisor, clock, config.connect_timeout) if clock else None
        self._ends = wiring.ends
        self._peer_counts: list[int] = []
        self._next_graph_check_ns = self._next_report_ns = self._last_check_ns = 0
        self._skipped = False
        self._reported: tuple[object, ...] = ()

    def connected(self) -> None:
        self._peer_counts = [end.peer_count() for end in self._ends]

    def would_be_long(self, wall_ns: int) -> bool:
        """Once a second a check asks the graph about every topic, which is slow enough to delay a tick."""
        return wall_ns >= max(self._next_graph_check_ns, self._next_report_ns)

    def run(self, wall_ns: int, is_awaited: bool) -> None:
        """`is_awaited` says whether the agent is waiting for an answer."""
        supervisor, now_ns = self._supervisor, self._wiring.clocks.now()
        self._wiring.beat()
        # After a pause of this whole machine, a robot on it needs a moment to speak again.
        gap_ns, self._last_check_ns = wall_ns - self._last_check_ns, wall_ns
        self._skipped = not self._skipped and gap_ns > _HELD_UP_NS
        if not self._skipped:
            supervisor.check_silence(now_ns)
        self._delivery.check(wall_ns, now_ns, excused_ns=gap_ns if self._skipped else 0)
        self._wiring.motion.check(now_ns)
        if self.clock:
            self.clock.check(wall_ns, is_awaited)
        if wall_ns >= self._next_graph_check_ns:
            self._next_graph_check_ns = wall_ns + _GRAPH_INTERVAL_NS
            self._check_graph(wall_ns, now_ns)

    def _check_graph(self, wall_ns: int, now_ns: int) -> None:
        supervisor = self._supervisor
        self._operator.update(supervisor, now_ns)
        is_report_due = wall_ns >= self._next_report_ns
        if supervisor.is_watching and (trouble := self._wiring.preflight.trouble()):
            supervisor.fail(RobotFault(trouble), now_ns)
        if supervisor.is_watching:
            # Counting is cheap and asking the graph is not, so a change of count says when to ask.
            counts = [end.peer_count() for end in self._ends]
            if counts != self._peer_counts or is_report_due:
                self._peer_counts = counts
                if troubles := [trouble for end in self._ends if (trouble := end.trouble())]:
                    supervisor.fail(RobotFault("; ".join(dict.fromkeys(troubles))), now_ns)
        waits_for_person = not self._operator.confirmed
        news = supervisor.fault, supervisor.state, waits_for_person
        if is_report_due or news != self._reported:
            self._next_report_ns, self._reported = wall_ns + SECOND, news
            self._wiring.diagnostics.publish(supervisor, self._wiring.stops, waits_for_person, now_ns)
