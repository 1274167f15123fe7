"""The observation's numbers: the task file's terms, or else every sensor that is no camera."""

from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from operator import mul, sub
from typing import Any, NamedTuple

import numpy as np

from rtrl_ros.config.terms import ObservationTerm
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import FEW_NUMBERS, Value, one_each

_Reader = Callable[[Sensors], Any]


class _Part(NamedTuple):
    value: Value
    window: int
    """0 if it is no sensor's."""
    offset: list[float]
    scale: list[float]

    @property
    def is_scaled(self) -> bool:
        return any(self.offset) or set(self.scale) != {1}

    @property
    def is_small(self) -> bool:
        return self.window <= 1 and self.value.size <= FEW_NUMBERS


class Observation:
    """A value of a sensor is observed over that sensor's whole window, oldest first."""

    def __init__(self, scope: Scope) -> None:
        config = scope.config
        terms = config.observation
        if terms is None:
            terms = [ObservationTerm.model_validate(name) for name in config.sensors]
        self._parts: list[_Part] = []
        for index, term in enumerate(terms):
            value = scope.value(term.value, "observation", index, images=True)
            if value.source.is_image:
                continue
            sensor, numbers = config.sensors.get(value.source.name), []
            for key in ("offset", "scale"):
                with config.blame("observation", index, key):
                    numbers.append(one_each(getattr(term, key), value.size, value.text))
            self._parts.append(_Part(value, sensor.window if sensor else 0, *numbers))
        self.size = sum(part.value.size * (part.window or 1) for part in self._parts)

        parts = _joined(self._parts)
        is_raw = all(part.window and not part.is_scaled for part in parts)
        self._readers: list[_Reader] = []
        for is_plain, run in groupby(parts, lambda part: part.is_small and not is_raw):
            if is_plain:
                self._readers.append(_plain_reader(list(run)))
            else:
                self._readers += map(_array_reader, run)
        self._only_sensor = ""
        if is_raw and len(parts) == 1 and parts[0].value.is_whole:
            self._only_sensor = parts[0].value.source.name

    def read(self, sensors: Sensors) -> np.ndarray:
        if self._only_sensor:
            return sensors[self._only_sensor].window.astype(np.float32).ravel()
        if len(self._readers) == 1:
            return np.array(self._readers[0](sensors), np.float32).ravel()
        parts = [read(sensors) for read in self._readers]
        return np.concatenate(parts or [np.empty(0)], axis=None, dtype=np.float32)

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{name}@-{age}" if age else name
            for part in self._parts
            for age in reversed(range(part.window or 1))
            for name in part.value.names
        ]


def _joined(parts: list[_Part]) -> list[_Part]:
    """Neighbours in one sample are read as one."""
    joined: list[_Part] = []
    for part in parts:
        value, last = part.value, joined[-1] if joined and part.window <= 1 else None
        if last and last.value.source is value.source and last.value.columns.stop == value.columns.start:
            both = Value("", value.source, slice(last.value.columns.start, value.columns.stop))
            joined[-1] = _Part(both, part.window, last.offset + part.offset, last.scale + part.scale)
        else:
            joined.append(part)
    return joined


def _plain_reader(parts: list[_Part]) -> _Reader:
    """For small neighbours, which numpy would take longer to join and to scale."""
    values, is_scaled = [part.value for part in parts], any(part.is_scaled for part in parts)
    offset, scale = [it for part in parts for it in part.offset], [it for part in parts for it in part.scale]

    def read(sensors: Sensors) -> list[float]:
        rows = sensors.rows
        numbers: list[float] = []
        for value in values:
            numbers += rows.numbers(value)
        return list(map(mul, map(sub, numbers, offset), scale)) if is_scaled else numbers

    return read


def _array_reader(part: _Part) -> _Reader:
    value, is_sensor, is_scaled = part.value, part.window > 0, part.is_scaled
    name, columns, is_whole = value.source.name, value.columns, value.is_whole
    # In the array's own shape, since broadcasting takes longer than the arithmetic.
    offset, scale = (np.array([it] * part.window or it, float) for it in (part.offset, part.scale))

    def read(sensors: Sensors) -> np.ndarray:
        array = sensors[name].window if is_sensor else sensors.rows[name]
        if not is_whole:
            array = array[..., columns]
        return (array - offset) * scale if is_scaled else array

    return read
