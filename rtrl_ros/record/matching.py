"""Decides which Task runs over a recorded run, and where in the bag each of its sensors is."""

import logging
from functools import cache
from typing import NamedTuple

from rtrl_ros.config import SensorConfig, TaskConfig, bundled_tasks, load_config
from rtrl_ros.config.load import ConfigLike
from rtrl_ros.record.bag import Bag, is_called
from rtrl_ros.record.runs import Run
from rtrl_ros.record.storage import BagError
from rtrl_ros.ros.codec import DEVICE_TYPE, make_decoder
from rtrl_ros.step_spaces import stored_size
from rtrl_ros.task import Task, make_task

TaskLike = ConfigLike | Task

_log = logging.getLogger("rtrl_ros")


class Source(NamedTuple):
    topic: str
    recorded: int | None
    """Which of the recorded sensors read that topic."""


@cache
def _is_bundled(code: str) -> bool:
    """A bag is data: of the code that it names, only the bundled tasks' own is run."""
    files = (file for file in bundled_tasks().values() if code.encode(errors="replace") in file.read_bytes())
    return any(load_config(file).task == code for file in files)


def task_for(run: Run, given: TaskLike | None) -> Task:
    """A new Task that fits the run: the one that was given, or else the recorded one."""
    if given is None:
        if run.config.task and not _is_bundled(run.config.task):
            raise BagError(
                f"this bag was recorded with the Task {run.config.task!r}, and code that a bag names is "
                "never imported. If you trust it, give its task file with --task (in Python, task=)"
            )
        config = run.config
    else:
        config = load_config(given.config if isinstance(given, Task) else given)
    if config.dt != run.config.dt:
        if isinstance(given, Task):
            raise config.error(f"is {config.dt:g}, but the bag was recorded with {run.config.dt:g}", "dt")
        _log.warning(
            "the task's dt is %g, but the bag's steps are of %g s: that is used", config.dt, run.config.dt
        )
        config = config.model_copy(update={"dt": run.config.dt})
    task = make_task(config, {name: make_decoder(config, name).layout for name in config.sensors})

    sizes, recorded = ([len(spec.low) for spec in c.actuators.values()] for c in (config, run.config))
    if sizes != recorded:
        raise config.error(f"have {sizes} values, but those in the bag have {recorded}", "actuators")
    if stored_size(task.action_space) != stored_size(run.action_space):
        raise config.error(
            f"its actions are of {task.action_space}, but the bag's of {run.action_space}", "task"
        )
    return task


def find_source(config: TaskConfig, name: str, run: Run, topics: list[str], bag: Bag) -> Source:
    """`topics` are the recorded sensors'. A topic may have gained a prefix, or have been remapped."""
    spec = config.sensors[name]
    recorded = list(zip(run.config.sensors.items(), topics, strict=True))
    likely = [
        (not has_topic, known != name, known_spec.joints != spec.joints, Source(topic, index))
        for index, ((known, known_spec), topic) in enumerate(recorded)
        if _type(known_spec) == _type(spec)
        if (has_topic := is_called(topic, spec.topic or "")) or known == name
    ]
    best = min(likely, default=None)
    if best and not best[0]:
        return best[-1]
    others = [
        t.name
        for t in bag.topics.values()
        if t.type_name == spec.type and is_called(t.name, spec.topic or "")
    ]
    if others:
        nearest = min(
            others, key=lambda topic: (not topic.startswith(f"{run.config.namespace}/"), len(topic))
        )
        return Source(nearest, None)
    if best:
        return best[-1]
    known_topics = ", ".join(f"{topic.name} ({topic.type_name})" for topic in list(bag.topics.values())[:20])
    raise config.error(f"the bag has no such sensor. It has {known_topics}", "sensors", name)


def _type(spec: SensorConfig) -> str:
    return DEVICE_TYPE if spec.communicator else spec.type or ""
