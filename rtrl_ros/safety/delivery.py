"""Notices when commands no longer reach the robot, although its samples may still reach us."""

from collections.abc import Mapping

from rtrl_ros.core.clock import ns
from rtrl_ros.errors import RobotFault
from rtrl_ros.safety.stops import OwedStops, Receipts
from rtrl_ros.safety.supervisor import Supervisor

# A healthy driver on Fast DDS may hang for a third of a second when any node starts on its host.
_PATIENCE_S = 0.4


class DeliveryMonitor:
    """With no receipt for 0.4 s, or a step if that is longer, the robot is suspended. Twice that fails."""

    def __init__(
        self, supervisor: Supervisor, stops: OwedStops, receipts: Mapping[str, Receipts], dt: float
    ) -> None:
        self._supervisor, self._stops, self._receipts = supervisor, stops, receipts
        self._patience_ns = ns(max(_PATIENCE_S, dt))
        self._sure_ns = dict.fromkeys(receipts, 0)

    def check(self, wall_ns: int, now_ns: int, excused_ns: int = 0) -> None:
        """`excused_ns` is how long this process has been held up itself."""
        supervisor, problem, longest_ns = self._supervisor, "", self._patience_ns
        for actuator in supervisor.actuators:
            receipts, sure_ns = self._receipts[actuator.name], wall_ns
            is_sending = supervisor.is_watching and (actuator.moving or actuator in self._stops)
            if is_sending and (heard_ns := receipts.heard_ns()) is not None and receipts.confirms_promptly:
                sure_ns = max(heard_ns, (self._sure_ns[actuator.name] or wall_ns) + excused_ns)
            self._sure_ns[actuator.name] = sure_ns
            if wall_ns - sure_ns > longest_ns:
                longest_ns = wall_ns - sure_ns
                problem = f"{actuator.label}: no command has been acknowledged for {longest_ns / 1e9:.2f} s"
        if longest_ns > 2 * self._patience_ns:
            supervisor.fail(RobotFault(f"{problem}. Has its driver hung, or is the way to it cut?"), now_ns)
        supervisor.suspend("commands", problem, now_ns)
