"""What a value was at each sample since the last step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.geometry import Vector
from rtrl_ros.core.terms.scope import Scope, computed
from rtrl_ros.core.terms.values import FEW_NUMBERS, Value

_FEW_SAMPLES = 16  # up to here, a loop over plain numbers is quicker than numpy


class History(dict[str, Any]):
    """By source, an array or a list with a row for each instant at which one of `watched` had a sample.

    If none had, there is one row, with the latest samples.
    """

    __slots__ = ("_changed", "_count", "_scope", "_sensors", "_times")

    def __init__(self, scope: Scope, sensors: Sensors, watched: Sequence[str]) -> None:
        self._scope, self._sensors = scope, sensors
        self._changed: list[str] = []
        self._count, self._times = 1, None
        for name in watched:
            if count := len(samples := sensors[name].since_last_step):
                self[name], self._count = samples, count
                self._changed.append(name)
        if len(self._changed) > 1:
            self._merge()

    def array(self, value: Value) -> np.ndarray:
        if value.source.formula and self._count <= _FEW_SAMPLES:
            return np.array(self.lists(value), float)
        return self[value.source.name][:, value.columns]

    def lists(self, value: Value) -> Sequence[Vector]:
        source, columns = value.source, value.columns
        if self._count == 1 or source.sensors.isdisjoint(self._changed):
            return [self._sensors.rows.numbers(value)] * self._count
        if not source.formula or self._count > _FEW_SAMPLES:
            return self[source.name][:, columns].tolist()
        if not (rows := self.get(source.name)):
            rows = self[source.name] = list(map(source.formula, *map(self.lists, source.inputs)))
        return rows if value.is_whole else [row[columns] for row in rows]

    def is_small(self, size: int) -> bool:
        return self._count <= _FEW_SAMPLES and size <= FEW_NUMBERS

    def times(self) -> list[float]:
        if self._times is not None:
            return self._times.tolist()
        if self._changed:
            return self._sensors[self._changed[0]].new_times.tolist()
        return [(self._sensors.previous or self._sensors).time]

    def _merge(self) -> None:
        """At each instant, every sensor has the latest sample that had arrived by then."""
        sensors, before = self._sensors, self._sensors.previous or self._sensors
        times = [sensors[name].new_times for name in self._changed]
        order = np.argsort(all_times := np.concatenate(times), kind="stable")
        owners, all_times = np.repeat(range(len(times)), [len(it) for it in times])[order], all_times[order]
        is_complete = np.append((all_times[1:] > all_times[:-1]) | (owners[1:] == owners[:-1]), True)
        self._times = all_times[is_complete]
        self._count = len(self._times)
        for index, name in enumerate(self._changed):
            samples = np.concatenate((before[name].window[-1:], sensors[name].since_last_step))
            self[name] = samples[np.cumsum(owners == index)[is_complete]]

    def __missing__(self, name: str) -> np.ndarray:
        source = self._scope.sources[name]
        sees_camera = any(value.source.is_image for value in source.inputs)  # it is looked at once a step
        if self._count == 1 or source.sensors.isdisjoint(self._changed) or sees_camera:
            rows = np.broadcast_to(self._sensors.rows[name], (self._count, source.size))
        elif (signal := self._scope.signals[name][0]).vectorized:
            rows = np.array(signal.compute(*(self.array(it).T for it in source.inputs)), float, ndmin=2).T
        else:
            samples = zip(*map(self.array, source.inputs), strict=True)
            rows = np.array([computed(name, signal, sample) for sample in samples])
        self[name] = rows
        return rows
