"""The task of a run, so that `--resume` neither moves another robot nor mixes in another task."""

import contextlib
import hashlib
import inspect
import json
import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from rtrl_ros.config.code import load_code
from rtrl_ros.config.values import Section
from rtrl_ros.core.task import Task

_log = logging.getLogger("rtrl_ros")
_OF_ONE_START = ("lockstep", "record", "agent", "teleop")
_CHOOSING_THE_ROBOT = ("namespace", "sim", "use_sim_time", "domain_id")
_JUDGING_STEPS = (
    "params",
    "reward",
    "bounds",
    "bounds_penalty",
    "signals",
    "observation",
    "action",
    "ends",
    "urdf",
)
_SHAPING_SAMPLES = {"type", "communicator", "options", "fields", "joints", "bounds", "window"}
_SHAPING_SAMPLES |= {"shape", "crop", "depth", "range_max"}
_CODE_REFERENCE = re.compile(r':\w[\w.]*"')


class ResolvedTask(Section):
    config: dict[str, Any]
    """As `TaskConfig.as_plain` gives it. It is compared, and never loaded."""
    overrides: dict[str, Any]
    """The top-level keys that the command line replaced."""
    robots: dict[str, list[str]] = Field(default={})
    """The other options that chose the robots: `--fleet` and `--ros-args`, with their words."""

    def kept_overrides(self) -> dict[str, Any]:
        """Those that hold unasked. None may name code, since the run may be a stranger's."""
        return {
            key: value
            for key, value in self.overrides.items()
            if not _CODE_REFERENCE.search(json.dumps(value))
        }

    def changes_to(self, new: "ResolvedTask", leave_out: Collection[str] = ()) -> str:
        return differences(self.config | self.robots, new.config | new.robots, leave_out)


class _RecordedTask(ResolvedTask):
    def changes_to(self, new: ResolvedTask, leave_out: Collection[str] = ()) -> str:
        """A bag has ROS names as they were resolved, which says nothing of how the file gave them."""
        lines = differences(self.config, new.config, leave_out).splitlines()
        return "\n".join(line for line in lines if not re.match(r" *\S+\.(topic|service|action):", line))


def task_of_bags(bags: Sequence[Path]) -> ResolvedTask | None:
    """For a run of format 1, in which only the bags tell the task."""
    from rtrl_ros.record.bag.reader import Bag
    from rtrl_ros.record.bag.runs import read_runs

    for bag in reversed(bags):
        try:
            for run in read_runs(Bag(bag)).values():
                config = run.config.as_plain()
                overrides = {key: config[key] for key in _CHOOSING_THE_ROBOT if key in config}
                return _RecordedTask(config=config, overrides=overrides)
        except ValueError as error:
            _log.debug("%s", error)  # the learner tells of it
    return None


def meaning_of_steps(task: Task) -> str:
    """A digest of what turns messages into observations, actions and rewards: keys, and the user's code."""
    config, classes = task.config.as_plain(), list(map(load_code, task.config.task_code))
    names = [kind.__name__ for kind in classes]
    for signal in config.get("signals", {}).values():
        if "detector" in signal:  # it is the same wherever it lies, and another once it is trained again
            files = sorted(Path(signal["detector"]).glob("*.safetensors"))
            signal["detector"] = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    sensors = {name: it.model_dump_json(include=_SHAPING_SAMPLES) for name, it in task.config.sensors.items()}
    joints = {name: it.joints for name, it in task.config.actuators.items()}
    digest = hashlib.sha256(json.dumps([*names, sensors, joints, *map(config.get, _JUDGING_STEPS)]).encode())
    for base in (base for kind in classes for base in kind.__mro__):
        if not base.__module__.startswith("rtrl_ros."):
            with contextlib.suppress(TypeError, OSError):  # it is built in, or has no file
                digest.update(Path(inspect.getfile(base)).read_bytes())
    return digest.hexdigest()


def differences(old: Mapping[str, Any], new: Mapping[str, Any], leave_out: Collection[str] = ()) -> str:
    """A line for each value that differs, but for those below the top-level keys of `leave_out`."""
    old, new = (
        {k: v for k, v in side.items() if k not in (*_OF_ONE_START, *leave_out)} for side in (old, new)
    )
    return "\n".join(_differences(old, new, ""))


def _differences(old: Any, new: Any, place: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        if place and old.keys() == new.keys() and list(old) != list(new):  # it is the order of the numbers
            yield f"  {place[:-1]}: were in the order {', '.join(old)}"
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{place}{key}.")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and dict in map(type, old):
        yield from _differences(dict(enumerate(old)), dict(enumerate(new)), place)
    elif json.dumps(old) != json.dumps(new):
        was, now = ("the default" if value is None else f"{json.dumps(value):.100}" for value in (old, new))
        yield f"  {place[:-1]}: was {was}, and is now {now}"
