"""Decides which Task runs over a recorded run, and where in the bag each of its sensors is."""

import logging
import os
from functools import cache
from typing import NamedTuple

from rtrl_ros.config import ActuatorConfig, SensorConfig, TaskConfig, bundled_tasks, load_config
from rtrl_ros.config.load import ConfigLike
from rtrl_ros.core.step_spaces import stored_size
from rtrl_ros.core.task import Task, make_task
from rtrl_ros.record.bag.reader import Bag, is_called
from rtrl_ros.record.bag.runs import Run
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.ros.codec import DEVICE_TYPE, make_decoder

TaskLike = ConfigLike | Task | type[Task]

_log = logging.getLogger("rtrl_ros")


class Source(NamedTuple):
    """Where a sensor's messages are in a bag."""

    topic: str
    recorded: int | None
    """Which of the recorded sensors read that topic, if any did."""


@cache
def _is_bundled(code: str) -> bool:
    """A bag is data: of the code that it names, only the bundled tasks' own is run."""
    files = (file for file in bundled_tasks().values() if code.encode(errors="replace") in file.read_bytes())
    return any(code in load_config(file).task_code for file in files)


def _is_only_code(given: TaskLike) -> bool:
    if isinstance(given, str):
        return given.endswith(".py") or (":" in given and not os.path.exists(given))
    return isinstance(given, type)


def _config_for(run: Run, given: TaskLike | None) -> TaskConfig:
    if given is None:
        return _trusted(run.config, run.config.task_code)
    if _is_only_code(given):
        return _trusted(
            load_config(run.config, task=given), [term.code for term in run.config.terms if term.code]
        )
    return whole_config(given)


def _trusted(config: TaskConfig, named_by_bag: list[str]) -> TaskConfig:
    for code in named_by_bag:
        if not _is_bundled(code):
            raise BagError(
                f"this bag was recorded with the code {code!r}, and code that a bag names is never "
                "imported. If you trust it, give its task file as --task (in Python, task=)"
            )
    return config


def whole_config(given: TaskLike) -> TaskConfig:
    if _is_only_code(given):
        raise BagError("a plain bag has no task file of its own: give one, and not only a Task's class")
    return load_config(given.config if isinstance(given, Task) else given)  # type: ignore[arg-type]


def build_task(config: TaskConfig) -> Task:
    return make_task(config, {name: make_decoder(config, name).layout for name in config.sensors})


def acts_as_recorded(task: Task, run: Run) -> bool:
    """Whether the run's actions mean the same to this Task, as far as can be told."""
    return task.config.action == run.config.action and stored_size(task.action_space) == stored_size(
        run.action_space
    )


def task_for(run: Run, given: TaskLike | None) -> Task:
    """A new Task that fits the run: the one that was given, or else the recorded one."""
    config = _config_for(run, given)
    if config.dt != run.config.dt:
        if isinstance(given, Task):
            raise config.error(f"is {config.dt:g}, but the bag was recorded with {run.config.dt:g}", "dt")
        _log.warning(
            "the task's dt is %g, but the bag's steps are of %g s: that is used", config.dt, run.config.dt
        )
        config = config.model_copy(update={"dt": run.config.dt})
    task = build_task(config)

    sizes = [len(spec.low) for spec in config.actuators.values()]
    recorded = [len(spec.low) for spec in run.config.actuators.values()]
    if sizes != recorded:
        raise config.error(f"have {sizes} values, but those in the bag have {recorded}", "actuators")
    if not (acts_as_recorded(task, run) or task.has_way_back):
        raise config.error(
            f"its actions are of {task.action_space}, but the bag's of {run.action_space}. "
            "With an `applied_action`, it could take the bag's commands back to its own",
            "task",
        )
    return task


def find_source(config: TaskConfig, name: str, run: Run, topics: list[str], bag: Bag) -> Source:
    """`topics` are the recorded sensors'. A topic may have gained a prefix, or have been remapped."""
    spec, names, recorded = config.sensors[name], list(run.config.sensors), list(run.config.sensors.values())
    of_its_type = [index for index, known in enumerate(recorded) if _type(known) == _type(spec)]
    if on_its_topic := [index for index in of_its_type if is_called(topics[index], spec.topic or "")]:
        best = max(on_its_topic, key=lambda i: (names[i] == name, recorded[i].joints == spec.joints))
        return Source(topics[best], best)
    if unread := bag.topics_of(_type(spec), spec.topic or ""):
        namespace = f"{run.config.namespace}/"
        return Source(min(unread, key=lambda topic: (not topic.startswith(namespace), len(topic))), None)
    for index in of_its_type:
        if names[index] == name:
            return Source(topics[index], index)
    raise config.error(f"the bag has no such sensor. It has {_listing(bag)}", "sensors", name)


def find_topic(bag: Bag, config: TaskConfig, section: str, name: str) -> str:
    """Of one of the task's `sensors` or `actuators` in a plain bag, where it may have a prefix."""
    spec, what = getattr(config, section)[name], f"{section[:-1]} '{name}'"
    if not (spec.topic or spec.communicator):
        raise BagError(f"{what} is commanded through {spec.target}, but a plain bag holds only topics")
    wanted = spec.topic or f"rtrl/{section}/{name}"
    # A person may have driven with no environment running to pass the commands on.
    takeover = [spec.takeover.topic] if getattr(spec, "takeover", None) else []
    for topic in (wanted, *takeover):
        found = [match for match in bag.topics_of(_type(spec), topic) if next(bag.messages([match]), None)]
        if (exact := topic if topic.startswith("/") else f"{config.namespace}/{topic}") in found:
            return exact
        if len(found) > 1:
            raise BagError(f"{what} may be on {' or '.join(found)} in {bag.path}: give the task a namespace")
        if found:
            return found[0]
    if getattr(spec, "event", None):
        return wanted
    raise BagError(
        f"{bag.path} has no {_type(spec)} on {wanted}, the topic of {what}. It has {_listing(bag)}"
    )


def _listing(bag: Bag) -> str:
    return ", ".join(f"{topic.name} ({topic.type_name})" for topic in list(bag.topics.values())[:20])


def _type(spec: SensorConfig | ActuatorConfig) -> str:
    return DEVICE_TYPE if spec.communicator else spec.type or ""
