"""The repeats of a stop."""

import time

from rtrl_ros.core.clock import NEVER, ns
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.supervisor import Supervisor


class StopRepeater:
    """A best-effort subscriber may miss a stop. It is repeated briefly, then the topic is left free."""

    REPEATS, INTERVAL_NS = 3, ns(0.015)

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._left: dict[Actuator, int] = {}
        self.due_ns = NEVER

    def is_busy(self) -> bool:
        return bool(self._left or self._supervisor.unrepeated)

    def run(self, wall_ns: int) -> None:
        if wall_ns >= self.due_ns:
            self._left = {actuator: left - 1 for actuator, left in self._left.items() if not actuator.moving}
            for actuator in self._left:
                actuator.repeat_stop()
            self._left, self.due_ns = {actuator: left for actuator, left in self._left.items() if left}, NEVER
        self._left |= dict.fromkeys(self._supervisor.unrepeated, self.REPEATS)
        self._supervisor.unrepeated.clear()
        if self._left:
            self.due_ns = min(self.due_ns, wall_ns + self.INTERVAL_NS)

    def finish(self) -> None:
        while self.is_busy():
            time.sleep(0 if self.due_ns == NEVER else max(0, self.due_ns - time.monotonic_ns()) / 1e9)
            self.run(time.monotonic_ns())
