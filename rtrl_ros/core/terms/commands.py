"""What an actuator's values mean, as far as the task file tells."""

import re

import numpy as np

from rtrl_ros.config import Hold, TaskConfig
from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import Value, numbered
from rtrl_ros.errors import ConfigError


def command_kind(config: TaskConfig, name: str) -> str:
    """One of twist, pose, position, velocity and effort."""
    spec = config.actuators[name]
    for term in config.action.values():
        if term.actuator == name and term.command:
            return term.command
    fields = " ".join(spec.fields)
    if spec.type in TWISTS:
        return "twist"
    if re.match(r"geometry_msgs/msg/(Pose|Point|Transform)", spec.type or "") or re.match(r"pose\b", fields):
        return "pose"
    if isinstance(spec.stop, Hold):
        return "position"
    for words in (fields, spec.target):
        for kind, pattern in (("position", "position"), ("velocity", "velocit"), ("effort", "effort|torque")):
            if re.search(pattern, words):
                return kind
    stops_at_zero = spec.stop == "zero" or (isinstance(spec.stop, list) and not any(spec.stop))
    return "velocity" if stops_at_zero else "position"


def held_value(scope: Scope, name: str) -> Value | None:
    """The measured position that the actuator's stop names."""
    stop = scope.config.actuators[name].stop
    return scope.value(stop.hold, "actuators", name, "stop", "hold") if isinstance(stop, Hold) else None


class HeldPosition:
    """What an actuator's `hold` names, for a sample of the one sensor that it rests on."""

    def __init__(self, scope: Scope, name: str, value: Value) -> None:
        config, spec = scope.config, scope.config.actuators[name]
        with config.blame("actuators", name, "stop", "hold"):
            if value.size != len(spec.low):
                raise ConfigError(f"{value.text} has {value.size} values, but low has {len(spec.low)}")
            if value.source.needs_episode or len(value.source.sensors) != 1:
                raise ConfigError(f"must be measured by one sensor, and {value.text} is not")
            if value.source.runs_own_code:
                raise ConfigError("a stop runs none of your code, so it cannot rest on a signal with a class")
            (self.sensor,) = value.source.sensors
            listed = config.sensors[self.sensor].joints if value.source.name == self.sensor else []
            if spec.joints and listed and spec.joints != (value.joints if all(value.joints) else listed):
                raise ConfigError(f"sensor '{self.sensor}' must list the same joints in the same order")
        self._scope, self._value, self._is_signal = scope, value, value.source.name != self.sensor

    @classmethod
    def of(cls, scope: Scope, name: str) -> "HeldPosition | None":
        value = held_value(scope, name)
        return cls(scope, name, value) if value else None

    def read(self, sample: np.ndarray) -> list[float]:
        if self._is_signal:
            return self._value.read(self._scope.rows({self.sensor: sample})).tolist()
        return sample[self._value.columns].tolist()


def commanded_joints(scope: Scope, name: str) -> list[str]:
    """The joint of each of the actuator's values, or an empty list if that is not known."""
    spec = scope.config.actuators[name]
    if len(spec.joints) == len(spec.low):
        return spec.joints
    held = held_value(scope, name)
    return held.joints if held and held.size == len(spec.low) and all(held.joints) else []


def value_names(scope: Scope, actuator: str, prefix: str) -> list[str]:
    """A name for each of the actuator's values."""
    spec = scope.config.actuators[actuator]
    size, labels = len(spec.low), commanded_joints(scope, actuator) or spec.fields
    if spec.joints and len(spec.fields) > 1:
        labels = [f"{field}.{joint}" for field in spec.fields for joint in spec.joints]
    return [f"{prefix}.{label}" for label in labels] if 1 < size == len(labels) else numbered(prefix, size)
