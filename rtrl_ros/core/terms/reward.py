"""The reward terms of a task file."""

import math
from collections.abc import Callable, Sequence
from operator import mul

from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.geometry import short_way
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import one_each
from rtrl_ros.errors import did_you_mean

Reward = Callable[[Sensors], float]


def compile_reward(scope: Scope) -> Reward:
    """The weighted sum of the terms, each checked against the sensors now."""
    terms = [(term.weight, _compile_term(name, scope)) for name, term in scope.config.reward.items()]

    def reward(sensors: Sensors) -> float:
        total = 0.0
        for weight, term in terms:
            total += weight * term(sensors)
        return total

    return reward


def _sum_of_squares(numbers: Sequence[float]) -> float:
    return sum(map(mul, numbers, numbers))


def _compile_term(name: str, scope: Scope) -> Reward:
    config, term = scope.config, scope.config.reward[name]
    kind = term.kind
    subject = getattr(term, kind)
    if kind == "constant":
        return lambda _: subject
    if kind == "effort":
        if subject not in config.actuators:
            hint = did_you_mean(subject, config.actuators)
            raise config.error(f"'{subject}' is no actuator.{hint}", "reward", name, kind)
        sent = actuator_columns(config)[subject]
        return lambda sensors: _sum_of_squares(sensors.applied_values[sent])

    value = scope.value(subject, "reward", name, kind)
    if kind == "progress":
        if value.size != 1:
            message = f"needs one number, but {subject} has {value.size}: use a `norm` signal, or an index"
            raise config.error(message, "reward", name, kind)
        return lambda now: (now.previous or now).rows.numbers(value)[0] - now.rows.numbers(value)[0]
    if kind == "value":
        return lambda sensors: sum(sensors.rows.numbers(value))
    if kind == "square":
        return lambda sensors: _sum_of_squares(sensors.rows.numbers(value))
    with config.blame("reward", name, "to"):
        target = one_each(term.to, value.size, subject)
    if not any(wraps := [joint in config.continuous_joints for joint in value.joints]):
        return lambda sensors: math.dist(sensors.rows.numbers(value), target)
    return lambda sensors: math.hypot(
        *(
            short_way(a - b) if wrap else a - b
            for a, b, wrap in zip(sensors.rows.numbers(value), target, wraps, strict=True)
        )
    )
