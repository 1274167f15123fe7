"""Makes the bounds that a task file describes: those of a sensor, and those on any value."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.core.layout import Layout, Sample
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import Value
from rtrl_ros.errors import ConfigError, did_you_mean
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.safety.bounds import Bound


def sensor_bounds(config: TaskConfig, sensor: str, layout: Layout) -> list[Bound]:
    """Those under the sensor's own `bounds`."""
    bounds = []
    for key, spec in config.sensors[sensor].bounds.items():
        name, is_force = f"{sensor}.{key}", _is_force(config, key, [sensor])
        try:
            if layout.is_image:
                raise ConfigError("an image cannot have bounds")
            if spec.function:
                measure = partial(_apply, name, load_code(spec.function), layout)
                bounds.append(Bound(name, spec, measure, None, is_force))
            elif columns := layout.columns.get(key):
                bounds.append(Bound(name, spec, itemgetter(columns), columns.stop - columns.start, is_force))
            else:
                raise ConfigError("is none of this sensor's fields." + did_you_mean(key, layout.columns))
        except ValueError as error:
            raise config.error(str(error), "sensors", sensor, "bounds", key) from None
    return bounds


def value_bounds(
    config: TaskConfig, layouts: Mapping[str, Layout], buffers: Mapping[str, SharedBuffer]
) -> dict[str, list[Bound]]:
    """Those at the top level, under each sensor whose samples change them. They read `buffers`."""
    by_sensor: dict[str, list[Bound]] = {sensor: [] for sensor in layouts}
    for name, spec in config.bounds.items():
        scope, value = _resolve(config, layouts, name)
        measure = partial(_read_newest, scope, value, buffers)
        try:
            bound = Bound(
                name, spec, measure, value.size, _is_force(config, value.text, value.source.sensors)
            )
        except ValueError as error:
            raise config.error(str(error), "bounds", name) from None
        for sensor in value.source.sensors:
            by_sensor[sensor].append(bound)
    return by_sensor


def check_bounds(config: TaskConfig, layouts: Mapping[str, Layout]) -> None:
    """Raises `ConfigError` for a bound that does not fit."""
    for sensor, layout in layouts.items():
        sensor_bounds(config, sensor, layout)
    value_bounds(config, layouts, {})


def sensors_with_user_code(config: TaskConfig, layouts: Mapping[str, Layout]) -> set[str]:
    """Those on whose samples a bound runs a function or a signal's class."""
    sensors = {name for name, spec in config.sensors.items() if any(b.function for b in spec.bounds.values())}
    for name in config.bounds:
        scope, value = _resolve(config, layouts, name)
        if any(spec.code for signal, spec in config.signals.items() if signal in scope.signals):
            sensors |= value.source.sensors
    return sensors


def _resolve(config: TaskConfig, layouts: Mapping[str, Layout], name: str) -> tuple[Scope, Value]:
    """The scope holds only the signals that the bound's value rests on."""
    scope = Scope(config, layouts)
    value = scope.value(config.bounds[name].value or name, "bounds", name)
    if value.source.needs_episode or not value.source.sensors:
        message = f"{value.text} must follow from sensors alone, with no camera or random draw: use `ends`"
        raise config.error(message, "bounds", name)
    return scope, value


def _is_force(config: TaskConfig, text: str, sensors: Iterable[str]) -> bool:
    words = " ".join([text, *(config.sensors[sensor].type or "" for sensor in sensors)])
    return bool(re.search("force|torque|effort|wrench", words, re.IGNORECASE))


def _apply(
    name: str, function: Callable[[Sample], ArrayLike], layout: Layout, row: Sequence[float]
) -> list[float]:
    try:
        return np.asarray(function(Sample(np.asarray(row), layout.columns)), float).ravel().tolist()
    except Exception as error:  # a user's mistake is a fault that names it, not the communicators' end
        raise ValueError(f"the function of {name} failed: {type(error).__name__}: {error}") from None


def _read_newest(
    scope: Scope, value: Value, buffers: Mapping[str, SharedBuffer], _: Sequence[float]
) -> list[float] | None:
    samples = {}
    for sensor in value.source.sensors:
        if not (count := buffers[sensor].count):
            return None
        samples[sensor] = buffers[sensor].data(count - 1, count)[0]
    try:
        return value.read(scope.rows(samples)).tolist()
    except Exception as error:  # likewise
        raise ValueError(f"the signal {value.text} failed: {type(error).__name__}: {error}") from None
