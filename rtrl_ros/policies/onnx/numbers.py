"""What each number of a Task's observation and action means, as far as its task file tells."""

import re
from typing import NamedTuple

from rtrl_ros.config.terms import ObservationTerm
from rtrl_ros.core.task import Task, number_names
from rtrl_ros.core.terms.commands import commanded_joints
from rtrl_ros.core.terms.values import LAST_ACTION, Value, one_each


class Number(NamedTuple):
    """What is not known is empty, or None."""

    name: str
    offset: float | None = None
    scale: float | None = None
    joint: str = ""
    kind: str = ""
    """Of an observed number, in mjlab's words."""


def observed_numbers(task: Task) -> list[Number]:
    names, config, scope = iter(number_names(task)["observation"]), task.config, task._file_terms.scope
    if type(task).observe is not Task.observe:
        return list(map(Number, names))
    numbers = []
    terms = config.observation
    for term in map(ObservationTerm.model_validate, config.sensors) if terms is None else terms:
        value = scope.value(term.value, images=True)
        sensor = config.sensors.get(value.source.name)
        offsets, scales = (one_each(it, value.size, term.value) for it in (term.offset, term.scale))
        for _ in range(0 if value.source.is_image else sensor.window if sensor else 1):
            for offset, scale, meaning in zip(offsets, scales, _meanings(task, value), strict=True):
                numbers.append(Number(next(names), offset, scale, *meaning))
    return numbers


def _meanings(task: Task, value: Value) -> list[tuple[str, str]]:
    """Each number's joint and kind."""
    source, config = value.source.name, task.config
    if source == LAST_ACTION:
        return [("", "actions")] * value.size
    if source in config.signals:
        return [("", "projected_gravity" if config.signals[source].gravity else "signal")] * value.size
    meanings = []
    for name, joint in zip(value.names, value.joints, strict=True):
        path = name.removeprefix(source)
        moving = next((it for it in config.sensors[source].joints if path.endswith(f".{it}")), "")
        if joint or (moving and "veloc" in path):
            meanings.append((joint or moving, "joint_pos" if joint else "joint_vel"))
        elif re.search(r"\.angular(_velocity)?\.", path):
            meanings.append(("", "base_ang_vel"))
        else:
            meanings.append(("", "base_lin_vel" if ".linear." in path else ""))
    return meanings


def action_numbers(task: Task) -> list[Number]:
    names, config, terms = number_names(task)["action"], task.config, task._file_terms
    if type(task).actuate is not Task.actuate:
        return list(map(Number, names))
    joints = [
        joint
        for name, actuator in config.actuators.items()
        for joint in commanded_joints(terms.scope, name) or [""] * len(actuator.low)
    ]
    if not terms.action:
        return [Number(name, 0.0, 1.0, joint) for name, joint in zip(names, joints, strict=True)]
    numbers: list[Number] = []
    for spec, part in zip(config.action.values(), terms.action.parts, strict=True):
        own = names[part.share]
        if spec.code:
            numbers += map(Number, own)
        elif spec.cartesian:
            numbers += (Number(name, 0.0, step) for name, step in zip(own, spec.step.values(), strict=True))
        else:
            offsets, scales = (one_each(it, len(own), "") for it in (spec.offset, spec.scale))
            numbers += map(Number, own, offsets, scales, (joints[column] for column in part.columns))
    return numbers
