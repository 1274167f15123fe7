"""Turns a snapshot of the rings into the `Sensors` that a Task sees, and notes which samples those were."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rtrl_ros.core.backend import Backend, Snapshot
from rtrl_ros.core.rings import most_new_samples
from rtrl_ros.core.sensors import Camera, Sensor, Sensors
from rtrl_ros.core.step_record import SensorMarks, SnapshotMarks
from rtrl_ros.core.task import Task
from rtrl_ros.ipc.buffer import Lapped


class Windows:
    def __init__(self, task: Task, backend: Backend) -> None:
        self._backend, self._scope = backend, task._file_terms.scope
        self._sensors = []
        for index, (name, layout) in enumerate(task.layouts.items()):
            kind, size = Camera if layout.is_image else Sensor, task.config.sensors[name].window
            self._sensors.append((index, name, kind, layout, size, most_new_samples(size, layout)))
        self.restart({})

    def restart(self, given: dict[str, np.ndarray]) -> None:
        """A new episode sees nothing of the last."""
        self.given = given
        """For the `Sensors` that are read from now on."""
        self._last_step: Sensors | None = None
        self._early: Mapping[str, Sensor] = {}
        self._spent: Mapping[str, Sensor] = {}
        """Early ones that the tick has read. Freeing them then would delay the command."""
        self._seen: Sequence[int] | None = None
        self._marked: Sequence[int] | None = None
        self._marks: list[SnapshotMarks] = []

    def read_early(self, snapshot: Snapshot) -> Sensors | None:
        """Shortly before a tick. The next `read` need not copy what has not changed since."""
        try:
            self._early = sensors = self._read(snapshot)
            if self._backend.wants_steps:
                self._mark(snapshot, sensors)  # only to warm the caches
        except Lapped:
            return None
        return sensors

    def read(self, snapshot: Snapshot, advance: bool = False, mark: bool = False) -> tuple[Snapshot, Sensors]:
        """With `advance` a step ends: these samples are no longer new, and these sensors become `previous`.

        With `advance` or `mark`, the snapshot goes into the Step, so that a replay sees it too.
        """
        while True:
            try:
                sensors = self._read(snapshot)
                if self._backend.wants_steps and (advance or mark):
                    self._marks.append(self._mark(snapshot, sensors))
                    self._marked = snapshot.ends
                break
            except Lapped:  # this process was held up for so long that a ring went round
                now = self._backend.peek()
                snapshot = replace(
                    now, overrun_ns=snapshot.overrun_ns, stalled=snapshot.stalled or now.stalled
                )
        if advance:
            if self._last_step:
                self._last_step.previous = None  # or the chain would keep the whole episode
            self._seen, self._last_step = snapshot.ends, sensors
        return snapshot, sensors

    def take_marks(self) -> list[SnapshotMarks]:
        """Of the snapshots since the last call, if the back end wants steps."""
        marks, self._marks = self._marks, []
        return marks

    def _read(self, snapshot: Snapshot) -> Sensors:
        sensors, buffers, seen, now_ns = Sensors(), self._backend.buffers, self._seen, snapshot.time_ns
        early = self._spent = self._early
        self._early = {}
        sensors.ages = ages = {}
        for index, name, kind, layout, size, most_new in self._sensors:
            end = snapshot.ends[index]
            if name not in early or (sensor := early[name]).new_range[1] != end:
                first_new = seen[index] if seen else end - size
                if end - first_new > most_new:
                    first_new = end - most_new
                sensor = kind(buffers[name], layout, size, first_new, end)
            sensor.age = ages[name] = (now_ns - snapshot.latest_ns[index]) / 1e9
            sensors[name] = sensor
        sensors.time, sensors.applied_values = now_ns / 1e9, snapshot.applied
        sensors.scope, sensors.given, sensors.previous = self._scope, self.given, self._last_step
        return sensors

    def _mark(self, snapshot: Snapshot, sensors: Sensors) -> SnapshotMarks:
        marks, marked = [], self._marked
        for index, sensor in enumerate(sensors.values()):
            start, end = sensor.new_range
            if marked and marked[index] > start:  # a Step names each sample once
                start = marked[index]
            marks.append(SensorMarks(end, *sensor.buffer.marks(start, end)))
        return SnapshotMarks(snapshot.time_ns, list(snapshot.applied), marks)
