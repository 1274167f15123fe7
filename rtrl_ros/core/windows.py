"""Turns a snapshot of the rings into the `Sensors` that a Task sees, and notes which samples those were."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.backend import Backend, Snapshot
from rtrl_ros.core.layout import Layout
from rtrl_ros.core.rings import most_new_samples
from rtrl_ros.core.sensors import Sensor, Sensors
from rtrl_ros.core.step_record import SensorMarks, SnapshotMarks
from rtrl_ros.ipc.buffer import Lapped


class Windows:
    def __init__(self, config: TaskConfig, layouts: Mapping[str, Layout], backend: Backend) -> None:
        self._backend = backend
        self._sensors = [
            (name, layout, window := config.sensors[name].window, most_new_samples(window, layout))
            for name, layout in layouts.items()
        ]
        self._early: Mapping[str, Sensor] = {}
        self._seen: Sequence[int] | None = None
        self._marked: Sequence[int] | None = None
        self._marks: list[SnapshotMarks] = []

    def restart(self) -> None:
        """A new episode sees nothing of the last."""
        self._seen, self._marked, self._marks, self._early = None, None, [], {}

    def read_early(self, snapshot: Snapshot) -> Sensors | None:
        """Shortly before a tick. The next `read` need not copy what has not changed since."""
        with contextlib.suppress(Lapped):
            self._early = sensors = self._read(snapshot)
            if self._backend.wants_steps:
                self._mark(snapshot, sensors)  # only to warm the caches
            return sensors
        return None

    def read(self, snapshot: Snapshot, advance: bool, mark: bool = False) -> tuple[Snapshot, Sensors]:
        """With `advance`, the samples of this snapshot are no longer new at the next.

        With `advance` or `mark`, the snapshot goes into the Step, so that a replay sees it too.
        """
        while True:
            try:
                sensors = self._read(snapshot)
                if (advance or mark) and self._backend.wants_steps:
                    self._marks.append(self._mark(snapshot, sensors))
                    self._marked = snapshot.ends
                if advance:
                    self._seen = snapshot.ends
                return snapshot, sensors
            except Lapped:  # this process was held up for so long that a ring went round
                now = self._backend.peek()
                snapshot = replace(
                    now, overrun_ns=snapshot.overrun_ns, stalled=snapshot.stalled or now.stalled
                )

    def take_marks(self) -> list[SnapshotMarks]:
        """Of the snapshots since the last call, if the back end wants steps."""
        marks, self._marks = self._marks, []
        return marks

    def _read(self, snapshot: Snapshot) -> Sensors:
        sensors, buffers, seen = Sensors(), self._backend.buffers, self._seen
        early, self._early = self._early, {}
        for index, (name, layout, size, most_new) in enumerate(self._sensors):
            sensor, end = early.get(name), snapshot.ends[index]
            if sensor is None or sensor.new_range[1] != end:
                first_new = max(seen[index], end - most_new) if seen else end - size
                sensor = Sensor(buffers[name], layout, size, first_new, end)
            sensor.age = (snapshot.time_ns - snapshot.latest_ns[index]) / 1e9
            sensors[name] = sensor
        sensors.time, sensors.applied_values = snapshot.time_ns / 1e9, snapshot.applied
        return sensors

    def _mark(self, snapshot: Snapshot, sensors: Sensors) -> SnapshotMarks:
        marks, marked = [], self._marked
        for index, sensor in enumerate(sensors.values()):
            start, end = sensor.new_range
            if marked and marked[index] > start:  # a Step names each sample once
                start = marked[index]
            marks.append(SensorMarks(end, *sensor.buffer.marks(start, end)))
        return SnapshotMarks(snapshot.time_ns, list(snapshot.applied), marks)
