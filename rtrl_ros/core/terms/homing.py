"""`reset: {to: …}`: a policy that drives actuators to given places, under the same limits as an agent."""

from collections.abc import Collection, Generator, Mapping

import numpy as np

from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.commands import command_kind, commanded_joints, held_value, value_names
from rtrl_ros.core.terms.equivalents import Equivalents
from rtrl_ros.core.terms.geometry import short_way, shrunk
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import Value, one_each
from rtrl_ros.errors import ConfigError

_STILL_S = 0.2  # the robot has arrived once it has come no nearer for this long
_NEARER = 0.01  # of the tolerance
_APPROACH_S = 0.25  # a velocity closes the gap in this time or more


class _Goal:
    """One actuator's place."""

    def __init__(self, scope: Scope, name: str, numbers: list[float]) -> None:
        config = scope.config
        self._spec, self._dt, self._columns = (
            config.actuators[name],
            config.dt,
            actuator_columns(config)[name],
        )
        self.names, kind = value_names(scope, name, name), command_kind(config, name)
        self._target = np.array(one_each(numbers, len(self._spec.low), f"actuator '{name}'"))
        self._measured: tuple[Value, list[int]] | None = None
        self._by_velocity = kind == "velocity" and not self._spec.values
        self._wrapped: list[int] = []
        if self._by_velocity:
            self._measured = value, order = _find_positions(scope, name)
            self._wrapped = [i for i, at in enumerate(order) if value.joints[at] in config.continuous_joints]
        elif kind in ("twist", "effort"):
            raise ConfigError(f"'{name}' takes a {kind}, which has no place to go to: use reset.back_off")
        elif held := held_value(scope, name):
            self._measured = held, list(range(held.size))
        self._speed = (config.reset.speed if self._measured else None) or np.inf
        self._equivalents = Equivalents(scope, name)
        for label, place, low, high in zip(
            self.names, self._target, self._spec.low, self._spec.high, strict=True
        ):
            if not (self._by_velocity or low <= place <= high):
                raise ConfigError(f"{place:g} is outside the limits of {label}, [{low:g}, {high:g}]")

    def gap(self, sensors: Sensors) -> np.ndarray:
        """With no measurement, that of the command, which `max_rate` may hold back."""
        if self._measured:
            return self._gap_from(self._measured[0].read(sensors.rows)[self._measured[1]])
        return self._gap_from(np.array(sensors.applied_values[self._columns]))

    def _gap_from(self, now: np.ndarray) -> np.ndarray:
        gap = self._equivalents.nearest(self._target.tolist(), now.tolist()) - now
        gap[self._wrapped] = short_way(gap[self._wrapped])
        return gap

    def command(self, sensors: Sensors, is_first: bool) -> np.ndarray:
        """Along a straight line, so that all joints arrive together."""
        if not self._by_velocity:
            sent = np.array(sensors.applied_values[self._columns])
            if is_first and self._measured:  # nothing has been sent yet, or the robot has been moved since
                sent = self._measured[0].read(sensors.rows)
            if not self._spec.max_rate:
                return self._target
            return sent + shrunk(
                self._gap_from(sent), np.minimum(self._spec.max_rate, self._speed) * self._dt
            )
        gap = self.gap(sensors)
        most = np.where(gap < 0, np.negative(self._spec.low), self._spec.high).clip(max=self._speed)
        if self._spec.max_rate:  # slow enough to brake in time
            most = np.minimum(most, np.sqrt(np.abs(gap) * self._spec.max_rate))
        return shrunk(gap / max(_APPROACH_S, 2 * self._dt), most)


class Homing:
    def __init__(self, scope: Scope) -> None:
        config = scope.config
        self._tolerance = config.reset.tolerance
        self._stages: list[dict[str, _Goal]] = []
        for index, places in enumerate(config.reset.stages):
            keys = ("reset", "to", index) if isinstance(config.reset.to, list) else ("reset", "to")
            self._stages.append(dict(self._stages[-1]) if index else {})  # the others stay where they went
            for name, numbers in places.items():
                held_value(scope, name)  # its errors have a line of their own
                with config.blame(*keys, name):
                    self._stages[-1][name] = _Goal(scope, name, numbers)
        self.lag = ""
        """What is furthest from its place, while the robot is on its way."""

    def drive(self, sensors: Sensors) -> Generator[Mapping[str, np.ndarray], Sensors, None]:
        driven: Collection[str] = ()
        for goals in self._stages:
            names = [name for goal in goals.values() for name in goal.names]
            nearest, nearest_at, slight = _gaps(goals, sensors).sum(), sensors.time, _NEARER * self._tolerance
            was_there = nearest < slight
            while True:
                sensors = yield {
                    name: goal.command(sensors, name not in driven) for name, goal in goals.items()
                }
                driven, gaps = goals, _gaps(goals, sensors)
                self.lag = (
                    f"{names[gaps.argmax()]} is {gaps.max():.3g} from its place in reset.to, "
                    f"and reset.tolerance is {self._tolerance:g}."
                )
                if gaps.sum() < nearest - slight or gaps.max() > self._tolerance:
                    nearest, nearest_at = gaps.sum(), sensors.time
                elif was_there or sensors.time - nearest_at >= _STILL_S - 1e-6:
                    break
        self.lag = ""


def _gaps(goals: Mapping[str, _Goal], sensors: Sensors) -> np.ndarray:
    return np.abs(np.concatenate([goal.gap(sensors) for goal in goals.values()]))


def _find_positions(scope: Scope, actuator: str) -> tuple[Value, list[int]]:
    """The value that measures a velocity actuator's joints, and where each of them is in it."""
    config = scope.config
    joints, size = commanded_joints(scope, actuator), len(config.actuators[actuator].low)
    found = []
    for name in sorted(config.sensors, key=lambda name: name != actuator):
        if "position" in scope.sources[name].parts:
            value = scope.value(f"{name}.position")
            if joints and set(joints) <= set(value.joints):
                return value, [value.joints.index(joint) for joint in joints]
            if value.size == size and not (joints and any(value.joints)):
                found.append(value)
    if len(found) == 1 or (found and found[0].source.name == actuator):
        return found[0], list(range(size))
    raise ConfigError(f"'{actuator}' takes velocities, so it needs `joints` whose `position` a sensor reads")
