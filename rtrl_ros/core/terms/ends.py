"""The ends of a task file. They see every sample since the last step, not only the latest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtrl_ros.config.terms import EndConfig
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.scope import Scope, computed, own_term
from rtrl_ros.core.terms.values import Value, one_each
from rtrl_ros.errors import ConfigError

_ROUNDING_S = 1e-6


class End:
    """Subclass it for an end of your own. `__init__` gets the task file's `options` as keywords."""

    def holds(self, value: np.ndarray) -> bool:
        """Whether the condition holds for one sample of the end's `value`."""
        raise NotImplementedError

    def holds_for_each(self, values: np.ndarray) -> list[bool]:
        """The same for many samples, one in each column."""
        return [bool(self.holds(value)) for value in values.T]


class Threshold(End):
    def __init__(self, below: Sequence[float], above: Sequence[float]) -> None:
        if any(low > high for low, high in zip(below, above, strict=True)):
            raise ConfigError("every number is above `above` or below `below`, so this would always fire")
        self._below, self._above = np.array(below)[:, None], np.array(above)[:, None]
        self._limits = (below[0], above[0]) if len(below) == 1 else None

    def holds_for_each(self, values: np.ndarray) -> list[bool]:
        if self._limits:
            below, above = self._limits
            return [number < below or number > above for number in values[0].tolist()]
        return ((values < self._below) | (values > self._above)).any(axis=0).tolist()


class _Watched(NamedTuple):
    name: str
    spec: EndConfig
    end: End
    value: Value


class Ends:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._ends = [watched_end(scope, name, spec) for name, spec in scope.config.ends.items()]

    def fired(self, sensors: Sensors) -> str:
        """The name of the first end in the file that has fired since the last step, if any has."""
        histories: dict[frozenset[str], _History] = {}
        held_since: dict[str, float] = {}
        sensors.held_since = held_since
        for name, spec, end, value in self._ends:
            if (watched := value.source.sensors) not in histories:
                histories[watched] = _History(self._scope, sensors, sorted(watched))
            history = histories[watched]
            holds = end.holds_for_each(history[value.source.name][value.columns])
            since = sensors.previous.held_since.get(name) if sensors.previous else None
            if since is None and True not in holds:
                continue
            if spec.duration:
                since = _held_since(
                    since, spec.duration, [*holds, holds[-1]], [*history.times(), sensors.time]
                )
                if since is None:
                    continue
                held_since[name] = since
            if since is None or sensors.time - since >= spec.duration - _ROUNDING_S:
                return name
        return ""


def _held_since(
    since: float | None, duration_s: float, holds: list[bool], times: list[float]
) -> float | None:
    """When the first stretch of `duration_s` began, or else the one that still lasts, if any does.

    A sample stands until the next one.
    """
    for is_held, time in zip(holds, times, strict=True):
        if since is not None and time - since >= duration_s - _ROUNDING_S:
            break
        since = None if not is_held else time if since is None else since
    return since


def watched_end(scope: Scope, name: str, spec: EndConfig) -> _Watched:
    config, value = scope.config, scope.value(spec.value, "ends", name, "value")
    if spec.code:
        return _Watched(name, spec, own_term(config, spec, End, ("ends", name)), value)
    limits = []
    for key, none in (("below", -np.inf), ("above", np.inf)):
        with config.blame("ends", name, key):
            limits.append(one_each(getattr(spec, key) or [none], value.size, value.text))
    with config.blame("ends", name):
        return _Watched(name, spec, Threshold(*limits), value)


class _History(dict[str, np.ndarray]):
    """The numbers of each source, with a column for each instant at which one of `watched` had a sample."""

    def __init__(self, scope: Scope, sensors: Sensors, watched: Sequence[str]) -> None:
        self._scope, self._sensors = scope, sensors
        self._changed = changed = [name for name in watched if len(sensors[name].since_last_step)]
        self._count, self._times = 1, None
        if len(changed) == 1:
            self[changed[0]] = sensors[changed[0]].since_last_step.T
            self._count = self[changed[0]].shape[1]
        elif changed:
            self._merge()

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
            self[name] = samples[np.cumsum(owners == index)[is_complete]].T

    def __missing__(self, name: str) -> np.ndarray:
        source = self._scope.sources[name]
        if self._count == 1 or source.sensors.isdisjoint(self._changed) or self._sees_camera(name):
            self[name] = self._sensors.rows[name][:, None].repeat(self._count, axis=1)
            return self[name]
        signal, values = self._scope.signals[name]
        inputs = [value.read(self) for value in values]
        if signal.vectorized:
            self[name] = np.array(signal.compute(*inputs), float, ndmin=2)
        else:
            samples = zip(*(it.T for it in inputs), strict=True)
            self[name] = np.array([computed(name, signal, sample) for sample in samples]).T
        return self[name]

    def _sees_camera(self, name: str) -> bool:
        return any(value.source.is_image for value in self._scope.signals[name][1])
