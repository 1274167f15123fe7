"""`reset: {back_off: …}`: one action for a fixed time, which frees a robot from what it touches."""

from collections.abc import Generator, Mapping

import numpy as np

from rtrl_ros.config.terms import BackOffConfig
from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.action import Action
from rtrl_ros.core.terms.ends import threshold
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.errors import ConfigError


class BackOff:
    """The sensors decide, not the last episode: somebody may have moved the robot since."""

    lag = "reset.back_off has not ended."

    def __init__(self, scope: Scope, spec: BackOffConfig, terms: Action | None) -> None:
        config, keys = scope.config, ("reset", "back_off")
        if spec.duration >= config.reset.timeout:
            raise config.error(f"must be less than reset.timeout, {config.reset.timeout:g}", *keys, "for")
        self._value = scope.value(spec.value, *keys, "value")
        self._condition = threshold(config, spec, self._value, *keys)
        self._terms, self._action, self._columns = terms, np.array(spec.action), actuator_columns(config)
        self._steps = max(1, round(spec.duration / config.dt))

        actuators = config.actuators.values()
        lows = terms.low if terms else [low for actuator in actuators for low in actuator.low]
        highs = terms.high if terms else [high for actuator in actuators for high in actuator.high]
        with config.blame(*keys, "action"):
            if len(spec.action) != len(lows):
                raise ConfigError(f"has {len(spec.action)} numbers, but the task's action has {len(lows)}")
            for number, low, high in zip(spec.action, lows, highs, strict=True):
                if not low <= number <= high:
                    raise ConfigError(f"{number:g} is outside the action's limits, [{low:g}, {high:g}]")

    def drive(self, sensors: Sensors) -> Generator[Mapping[str, np.ndarray], Sensors, None]:
        if not self._condition.holds(sensors.rows.numbers(self._value)):
            return
        if self._terms:
            self._terms.restart(sensors)
        for _ in range(self._steps):
            values = self._terms.command(self._action, sensors) if self._terms else self._action
            # NaN stands for an actuator that no term commands.
            sensors = yield {
                name: values[it] for name, it in self._columns.items() if not np.isnan(values[it.start])
            }
