"""The observation's numbers: the task file's terms, or else every sensor that is no camera."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rtrl_ros.config.terms import ObservationTerm
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import Value, one_each


class Observation:
    """A value of a sensor is observed over that sensor's whole window, oldest first."""

    def __init__(self, scope: Scope) -> None:
        config = scope.config
        terms = config.observation
        if terms is None:
            terms = [ObservationTerm.model_validate(name) for name in config.sensors]
        self._values: list[tuple[Value, int]] = []
        offsets: list[tuple[list[float], int]] = []
        scales: list[tuple[list[float], int]] = []
        for index, term in enumerate(terms):
            value = scope.value(term.value, "observation", index, images=True)
            if value.source.is_image:
                continue
            sensor = config.sensors.get(value.source.name)
            window = sensor.window if sensor else 1
            self._values.append((value, window))
            for key, numbers in (("offset", offsets), ("scale", scales)):
                with config.blame("observation", index, key):
                    numbers.append((one_each(getattr(term, key), value.size, value.text), window))
        self.size = sum(value.size * window for value, window in self._values)
        self._readers = [
            _reader(value, value.source.name in config.sensors) for value in _joined(self._values)
        ]
        self._is_scaled = bool(offsets) and any(term.offset != [0] or term.scale != [1] for term in terms)
        if self._is_scaled:
            self._offset, self._scale = (
                np.concatenate([np.tile(*part) for part in parts]) for parts in (offsets, scales)
            )
        first = self._values[0][0] if len(self._values) == 1 and not self._is_scaled else None
        is_whole = first and first.source.name in config.sensors and first.is_whole
        self._only_sensor = first.source.name if first and is_whole else ""

    def read(self, sensors: Sensors) -> np.ndarray:
        if self._only_sensor:
            return sensors[self._only_sensor].window.astype(np.float32).ravel()
        parts = [read(sensors) for read in self._readers]
        if self._is_scaled:
            return ((np.concatenate(parts, axis=None) - self._offset) * self._scale).astype(np.float32)
        return np.concatenate(parts or [np.empty(0)], axis=None, dtype=np.float32)

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{name}@-{age}" if age else name
            for value, window in self._values
            for age in reversed(range(window))
            for name in value.names
        ]


def _joined(values: list[tuple[Value, int]]) -> list[Value]:
    """Neighbours in one sample are read as one."""
    joined: list[Value] = []
    for value, window in values:
        last = joined[-1] if joined and window == 1 else None
        if last and last.source is value.source and last.columns.stop == value.columns.start:
            joined[-1] = Value("", value.source, slice(last.columns.start, value.columns.stop))
        else:
            joined.append(value)
    return joined


def _reader(value: Value, is_sensor: bool) -> Callable[[Sensors], Any]:
    name, columns = value.source.name, value.columns
    if value.source.is_small_formula:
        return lambda sensors: sensors.rows.numbers(value)
    if not is_sensor:
        return lambda sensors: sensors.rows[name][columns]
    if value.is_whole:
        return lambda sensors: sensors[name].window
    return lambda sensors: sensors[name].window[:, columns]
