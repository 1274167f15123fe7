"""The step clock and the ROS time of the communicators' process."""

import time
from collections.abc import Callable

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import SECOND, SimClock, ns
from rtrl_ros.errors import Hopeless
from rtrl_ros.ros.codec import FieldReader
from rtrl_ros.ros.middleware import RMW

CLOCK_TYPE = "rosgraph_msgs/msg/Clock"


class Clocks:
    def __init__(self, config: TaskConfig) -> None:
        self.sim = sim = SimClock(ns(config.dt)) if config.use_sim_time else None
        self.now: Callable[[], int] = sim.now if sim else time.monotonic_ns
        self.ros: Callable[[], int] = (lambda: sim.ros_time_ns or 0) if sim else time.time_ns
        self._trusts_receipts = RMW.stamps_arrivals and not sim
        self._read_clock = FieldReader(CLOCK_TYPE, ["clock.sec", "clock.nanosec"]).read

    def on_clock(self, payload: bytes, _: int) -> None:
        """The sink of the `/clock` topic."""
        seconds, nanoseconds = self._read_clock(payload)
        if self.sim:
            self.sim.set(int(seconds) * SECOND + int(nanoseconds), time.monotonic_ns())

    def arrival(self, received_wall_ns: int, not_before_ns: int) -> tuple[int, int]:
        """The step time and the ROS time at which DDS received a message that may have been queued."""
        now_ns, ros_ns = self.now(), self.ros()
        if not (self._trusts_receipts and 0 < received_wall_ns <= ros_ns):
            return now_ns, ros_ns
        time_ns = now_ns - ros_ns + received_wall_ns
        return time_ns if time_ns > not_before_ns else not_before_ns, received_wall_ns


def why_clock_is_unfit(clock: SimClock, dt: float) -> str:
    """Why steps could not follow it, if they could not."""
    if not clock.now() or time.monotonic_ns() - clock.advanced_at_ns > SECOND:
        return "use_sim_time is set, but /clock does not advance. Is the simulator paused?"
    if (step_s := clock.finest_step_ns / SECOND) > 1.01 * dt:
        return Hopeless(f"/clock ticks every {step_s:g} s, which is longer than dt: raise its rate")
    return ""
