"""The episodes of a bag or a dataset as segments."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.core.step_spaces import is_stored, leaves
from rtrl_ros.core.task import Task
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.segment import Segment, stack, sum_objectives
from rtrl_ros.record import BagError, Episode, episodes
from rtrl_ros.record.lerobot import layout

_log = logging.getLogger("rtrl_ros")
_MAX_SEGMENT_BYTES = 4 << 20


def own_segments(
    bag: Path, task: Task, changed_at: str = "", interface: Interface | None = None
) -> Iterator[Segment]:
    """The steps of one of the run's own bags: as they were recorded, unless the task has changed since."""
    # A Step leaves images to the Task.
    has_images = not all(is_stored(part) for part, _ in leaves(task.observation_space))
    try:
        given = task if has_images or bag.name < changed_at else None
        yield from _segments(episodes(bag, given, max_bytes=_MAX_SEGMENT_BYTES), task.config, interface)
    except BagError as error:  # such as that of a start which never reached the robot
        _log.warning("%s. The run goes on without the rest of that bag", error)


def foreign_segments(source: Path, task: Task, interface: Interface | None = None) -> Iterator[Segment]:
    """The steps of any bag, as `task` would have seen and rewarded them, or those of a LeRobot dataset."""
    try:
        if (source / layout.INFO).exists():
            yield from _segments(_dataset_episodes(source, task), task.config, interface)
        else:
            yield from _segments(episodes(source, task, max_bytes=_MAX_SEGMENT_BYTES), task.config, interface)
    except ValueError as error:
        raise ValueError(f"cannot learn from {source}: {error}") from error


def _dataset_episodes(folder: Path, task: Task) -> Iterator[Episode]:
    try:
        from rtrl_ros.record.lerobot.reader import read_dataset
    except ModuleNotFoundError as error:
        raise ValueError(f"a LeRobot dataset needs {error.name}: pip install 'rtrl_ros[lerobot]'") from None
    return read_dataset(folder, task)


def _segments(source: Iterator[Episode], config: TaskConfig, given: Interface | None) -> Iterator[Segment]:
    for episode in source:
        interface = given or Interface(episode.observation_space, episode.action_space)
        if interface.base and not episode.first_step:
            interface.base.reset()
        observations = iterate(batch_space(episode.observation_space), episode.observations)
        rewards, terminated = _as_labelled(episode, config)
        yield Segment(
            stack([interface.inputs(observation) for observation in observations]),
            np.array([interface.to_unit(action) for action in episode.actions]),
            rewards,
            episode.stalled,
            episode.takeover,
            episode.action_known,
            terminated=terminated,
            episode=asdict(StepStats(cause=episode.cause, is_success=episode.success))
            if episode.cause
            else None,
        )


def _as_labelled(episode: Episode, config: TaskConfig) -> tuple[np.ndarray, bool]:
    """The rewards, and whether the last step terminates. A label gives or takes back a success's reward."""
    rewards, terminated = sum_objectives(episode.rewards), bool(np.any(episode.terminations[-1]))
    if not episode.cause or bool(episode.success) == bool(config.is_success(episode.cause)):
        return rewards, terminated
    if episode.cause in config.ends:
        rewards[-1] -= config.ends[episode.cause].reward
    else:
        rewards[-1] -= config.verdict_reward(episode.cause)
    if episode.success:
        rewards[-1] += config.verdict_reward("success")
    return rewards, terminated or bool(episode.success)
