"""The reward terms of a task file."""

import math
from collections.abc import Callable, Mapping

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout, actuator_columns, find_field
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.errors import did_you_mean

Reward = Callable[[Sensors], float]


def compile_reward(config: TaskConfig, layouts: Mapping[str, Layout]) -> Reward:
    """The weighted sum of the terms, each checked against the sensors now."""
    terms = [(term.weight, _compile_term(name, config, layouts)) for name, term in config.reward.items()]

    def reward(sensors: Sensors) -> float:
        total = 0.0
        for weight, term in terms:
            total += weight * term(sensors)
        return total

    return reward


def _compile_term(name: str, config: TaskConfig, layouts: Mapping[str, Layout]) -> Reward:
    term = config.reward[name]
    kind = term.kind
    subject = getattr(term, kind)
    if kind == "constant":
        return lambda _: subject
    if kind == "effort":
        if subject not in config.actuators:
            hint = did_you_mean(subject, config.actuators)
            raise config.error(f"'{subject}' is no actuator.{hint}", "reward", name, kind)
        sent = actuator_columns(config)[subject]
        return lambda sensors: sum(value * value for value in sensors.applied_values[sent])

    sensor, columns = find_field(subject, config, layouts, "reward", name, kind)
    size = columns.stop - columns.start
    if len(term.to) not in (1, size):
        raise config.error(f"has {len(term.to)} values, but {subject} has {size}", "reward", name, "to")
    target = term.to * (size // len(term.to))
    measures: dict[str, Callable[[list[float]], float]] = {
        "distance": lambda values: math.dist(values, target),
        "value": sum,
        "square": lambda values: sum(value * value for value in values),
    }
    measure = measures[kind]
    return lambda sensors: measure(sensors[sensor].values[columns].tolist())
