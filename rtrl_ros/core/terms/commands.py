"""What an actuator's values mean, as far as the task file tells."""

import re

from rtrl_ros.config import Hold, TaskConfig
from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import Value, numbered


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
    if isinstance(spec.stop, Hold) or spec.stop == "keep":
        return "position"
    for words in (fields, spec.target):
        for kind, pattern in (("position", "position"), ("velocity", "velocit"), ("effort", "effort|torque")):
            if re.search(pattern, words):
                return kind
    return "velocity" if spec.stop == "zero" or not any(spec.stop or ()) else "position"


def held_value(scope: Scope, name: str) -> Value | None:
    """The measured position that the actuator's stop names."""
    stop = scope.config.actuators[name].stop
    return scope.value(stop.hold, "actuators", name, "stop", "hold") if isinstance(stop, Hold) else None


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
