"""What a value was at each sample since the last step."""

from collections.abc import Sequence
from itertools import islice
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
        self._changed = changed = [name for name in watched if len(sensors[name].since_last_step)]
        self._count, self._times = 1, None
        if len(changed) == 1:
            self[changed[0]] = samples = sensors[changed[0]].since_last_step
            self._count = len(samples)
        elif changed:
            self._merge()

    def array(self, value: Value) -> np.ndarray:
        return np.asarray(self[value.source.name])[:, value.columns]

    def lists(self, value: Value) -> Sequence[Vector]:
        rows, columns = self[value.source.name], value.columns
        if type(rows) is list:
            return rows if value.is_whole else [row[columns] for row in rows]
        return (rows if value.is_whole else rows[:, columns]).tolist()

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

    def __missing__(self, name: str) -> Any:
        rows: Any
        source = self._scope.sources[name]
        if self._count == 1 or source.sensors.isdisjoint(self._changed):
            rows = self._repeated(name)
        else:
            signal, values = self._scope.signals[name]
            if source.is_small_formula and self._count <= _FEW_SAMPLES:
                computing = map(signal.formula, *map(self.lists, values))  # type: ignore[attr-defined]
                # The observation or the reward has mostly asked for the last already.
                rows = [*islice(computing, self._count - 1), self._sensors.rows.formula(name)]
            elif signal.vectorized:
                rows = np.array(signal.compute(*(self.array(it).T for it in values)), float, ndmin=2).T
            elif any(value.source.is_image for value in values):  # a camera is looked at once a step
                rows = self._repeated(name)
            else:
                samples = zip(*map(self.array, values), strict=True)
                rows = np.array([computed(name, signal, sample) for sample in samples])
        self[name] = rows
        return rows

    def _repeated(self, name: str) -> Any:
        row = self._sensors.rows[name]
        if not self.is_small(len(row)):
            return np.broadcast_to(row, (self._count, len(row)))
        return [row.tolist()] * self._count
