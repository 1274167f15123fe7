"""The ends of a task file. They see every sample since the last step, not only the latest."""

from collections.abc import Callable, Sequence
from itertools import chain
from math import inf
from operator import gt, lt
from typing import NamedTuple

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.terms import BackOffConfig, EndConfig
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.geometry import Vector
from rtrl_ros.core.terms.history import History
from rtrl_ros.core.terms.scope import Scope, own_term
from rtrl_ros.core.terms.values import FEW_NUMBERS, Value, one_each
from rtrl_ros.errors import ConfigError

_ROUNDING_S = 1e-6


class End:
    """Subclass it for an end of your own. `__init__` gets the task file's `options` as keywords."""

    def holds(self, value: np.ndarray) -> bool:
        """Whether the condition holds for one sample of the end's `value`."""
        raise NotImplementedError

    def holds_over(self, history: History, value: Value) -> list[bool]:
        """For each of the history's rows."""
        return [bool(self.holds(sample)) for sample in history.array(value)]


class Threshold(End):
    def __init__(self, below: Sequence[float], above: Sequence[float]) -> None:
        if any(map(gt, below, above)):
            raise ConfigError("every number is above `above` or below `below`, so this would always fire")
        self._below, self._above = below, above
        self._safe = max(below), min(above)
        self._arrays = np.array(below), np.array(above)

    def holds(self, value: Vector) -> bool:  # type: ignore[override]
        return any(map(lt, value, self._below)) or any(map(gt, value, self._above))

    def is_clear(self, samples: np.ndarray) -> bool:
        """The usual case, which is quick to tell: there are samples, and it holds for none."""
        below, above = self._safe
        if samples.size <= FEW_NUMBERS:
            numbers = samples.ravel().tolist()
            return bool(numbers) and below <= min(numbers) and max(numbers) <= above
        if below > -inf and samples.item(samples.argmin()) < below:  # quicker than `min`
            return False
        return above == inf or samples.item(samples.argmax()) <= above

    def holds_over(self, history: History, value: Value) -> list[bool]:
        below, above = self._safe
        if value.size == 1:
            return [number < below or number > above for (number,) in history.lists(value)]
        if history.is_small(value.size):
            numbers = list(chain(*(rows := history.lists(value))))
            if below <= min(numbers) and max(numbers) <= above:
                return [False] * len(rows)
            return list(map(self.holds, rows))
        samples = history.array(value)
        return np.ravel(((samples < self._arrays[0]) | (samples > self._arrays[1])).any(axis=1)).tolist()


class _Watched(NamedTuple):
    name: str
    spec: EndConfig
    end: End
    value: Value
    sensors: tuple[str, ...]
    """Those whose samples can change it."""
    is_clear: Callable[[np.ndarray], bool] | None
    """Of a threshold on a sensor's own numbers, which seldom needs a history."""


class Ends:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._ends = [_watched(scope, name, spec) for name, spec in scope.config.ends.items()]

    def fired(self, sensors: Sensors) -> str:
        """The name of the first end in the file that has fired since the last step, if any has."""
        histories: dict[tuple[str, ...], History] = {}
        held_since: dict[str, float] = {}
        sensors.held_since = held_since
        held_before = sensors.previous.held_since if sensors.previous else {}
        for name, spec, end, value, watched, is_clear in self._ends:
            since = held_before.get(name)
            if is_clear and since is None and is_clear(sensors[watched[0]].since_last_step[:, value.columns]):
                continue
            if watched not in histories:
                histories[watched] = History(self._scope, sensors, watched)
            history = histories[watched]
            holds = end.holds_over(history, value)
            if since is None and True not in holds:
                continue
            if spec.duration:
                since = _held_since(
                    since, spec.duration, [*holds, holds[-1]], [*history.times(), sensors.time]
                )
                if since is None:
                    continue
                if holds[-1]:  # a plain bag goes on after an end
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


def _watched(scope: Scope, name: str, spec: EndConfig) -> _Watched:
    config, value = scope.config, scope.value(spec.value, "ends", name, "value")
    where = "ends", name
    end = own_term(config, spec, End, where) if spec.code else threshold(config, spec, value, *where)
    is_clear = end.is_clear if type(end) is Threshold and value.source.name in config.sensors else None
    return _Watched(name, spec, end, value, tuple(sorted(value.source.sensors)), is_clear)


def threshold(config: TaskConfig, spec: EndConfig | BackOffConfig, value: Value, *keys: str) -> Threshold:
    limits = []
    for key, none in (("below", -inf), ("above", inf)):
        with config.blame(*keys, key):
            limits.append(one_each(getattr(spec, key) or [none], value.size, value.text))
    with config.blame(*keys):
        return Threshold(*limits)
