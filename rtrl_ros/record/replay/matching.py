"""Decides which Task runs over a recorded run, and where in the bag each of its sensors is."""

import logging
import os
from functools import cache
from typing import NamedTuple

from rtrl_ros.config import SensorConfig, TaskConfig, bundled_tasks, load_config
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


def _names_code(text: str) -> bool:
    return text.endswith(".py") or (":" in text and not os.path.exists(text))


def _config_for(run: Run, given: TaskLike | None) -> TaskConfig:
    is_class = isinstance(given, type) or (isinstance(given, str) and _names_code(given))
    if given is None or is_class:
        recorded = run.config.model_copy(update={"task": None}) if is_class else run.config
        if foreign := [code for code in recorded.task_code if not _is_bundled(code)]:
            raise BagError(
                f"this bag was recorded with the code {foreign[0]!r}, and code that a bag names is never "
                "imported. If you trust it, give that Task, or its task file, as --task (in Python, task=)"
            )
        return load_config(run.config, task=given) if is_class else run.config
    return load_config(given.config if isinstance(given, Task) else given)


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
    task = make_task(config, {name: make_decoder(config, name).layout for name in config.sensors})

    sizes = [len(spec.low) for spec in config.actuators.values()]
    recorded = [len(spec.low) for spec in run.config.actuators.values()]
    if sizes != recorded:
        raise config.error(f"have {sizes} values, but those in the bag have {recorded}", "actuators")
    if stored_size(task.action_space) != stored_size(run.action_space):
        raise config.error(
            f"its actions are of {task.action_space}, but the bag's of {run.action_space}", "task"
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
    known_topics = ", ".join(f"{topic.name} ({topic.type_name})" for topic in list(bag.topics.values())[:20])
    raise config.error(f"the bag has no such sensor. It has {known_topics}", "sensors", name)


def _type(spec: SensorConfig) -> str:
    return DEVICE_TYPE if spec.communicator else spec.type or ""
