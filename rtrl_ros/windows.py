"""Turns a look at the rings into the `Sensors` that a Task sees, and notes which samples those were."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rtrl_ros.buffer import Lapped
from rtrl_ros.config import TaskConfig
from rtrl_ros.layout import Layout
from rtrl_ros.link import Link, Look
from rtrl_ros.safety.channel import most_new_samples
from rtrl_ros.sensors import Sensor, Sensors
from rtrl_ros.step_record import LookMarks, SensorMarks


class Windows:
    def __init__(self, config: TaskConfig, layouts: Mapping[str, Layout], link: Link) -> None:
        self._link = link
        self._sensors = [
            (name, layout, window := config.sensors[name].window, most_new_samples(window, layout))
            for name, layout in layouts.items()
        ]
        self._early: Mapping[str, Sensor] = {}
        self._seen: Sequence[int] | None = None
        self._marks: list[LookMarks] = []

    def restart(self) -> None:
        """A new episode sees nothing of the last."""
        self._seen, self._marks, self._early = None, [], {}

    def read_early(self, look: Look) -> Sensors | None:
        """Shortly before a tick. The next `read` need not copy what has not changed since."""
        with contextlib.suppress(Lapped):
            self._early = sensors = self._read(look)
            if self._link.wants_steps:
                self._mark(look, sensors)  # only to warm the caches
            return sensors
        return None

    def read(self, look: Look, advance: bool) -> tuple[Look, Sensors]:
        """With `advance`, the samples of this look are no longer new at the next."""
        while True:
            try:
                sensors = self._read(look)
                if advance:
                    if self._link.wants_steps:
                        self._marks.append(self._mark(look, sensors))
                    self._seen = look.ends
                return look, sensors
            except Lapped:  # this process was held up for so long that a ring went round
                now = self._link.peek()
                look = replace(now, overrun_ns=look.overrun_ns, stalled=look.stalled or now.stalled)

    def take_marks(self) -> list[LookMarks]:
        """Of the looks since the last call, if the link wants steps."""
        marks, self._marks = self._marks, []
        return marks

    def _read(self, look: Look) -> Sensors:
        sensors, buffers, seen = Sensors(), self._link.buffers, self._seen
        early, self._early = self._early, {}
        for index, (name, layout, size, most_new) in enumerate(self._sensors):
            sensor, end = early.get(name), look.ends[index]
            if sensor is None or sensor.new_range[1] != end:
                first_new = max(seen[index], end - most_new) if seen else end - size
                sensor = Sensor(buffers[name], layout, size, first_new, end)
            sensor.age = (look.time_ns - look.latest_ns[index]) / 1e9
            sensors[name] = sensor
        sensors.time, sensors.applied_values = look.time_ns / 1e9, look.applied
        return sensors

    def _mark(self, look: Look, sensors: Sensors) -> LookMarks:
        marks = [SensorMarks(s.new_range[1], *s.buffer.marks(*s.new_range)) for s in sensors.values()]
        return LookMarks(look.time_ns, list(look.applied), marks)
