"""A bag's episodes as segments."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from rtrl_ros.core.step_spaces import is_stored, leaves
from rtrl_ros.core.task import Task
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.segment import Segment, stack, sum_objectives
from rtrl_ros.record import BagError, episodes

_log = logging.getLogger("rtrl_ros")
_MAX_SEGMENT_BYTES = 4 << 20


def own_segments(bag: Path, task: Task, is_outdated: bool = False) -> Iterator[Segment]:
    """The steps of one of the run's own bags: as they were recorded, unless the task has changed since."""
    has_images = not all(is_stored(part) for part, _ in leaves(task.observation_space))
    try:
        yield from _segments(bag, task, replay=has_images or is_outdated)  # a Step leaves images to the Task
    except BagError as error:  # such as that of a start which never reached the robot
        _log.warning("%s. The run goes on without the rest of that bag", error)


def foreign_segments(bag: Path, task: Task) -> Iterator[Segment]:
    """The steps of any bag, as `task` would have seen and rewarded them."""
    try:
        yield from _segments(bag, task, replay=True)
    except ValueError as error:
        raise ValueError(f"cannot learn from {bag}: {error}") from error


def _segments(bag: Path, task: Task, replay: bool) -> Iterator[Segment]:
    for episode in episodes(bag, task if replay else None, max_bytes=_MAX_SEGMENT_BYTES):
        interface = Interface(episode.observation_space, episode.action_space)
        observations = iterate(batch_space(episode.observation_space), episode.observations)
        yield Segment(
            stack([interface.inputs(observation) for observation in observations]),
            np.array([interface.to_unit(action) for action in episode.actions]),
            sum_objectives(episode.rewards),
            episode.stalled,
            episode.takeover,
            ~episode.takeover | task.has_way_back,
            terminated=bool(np.any(episode.terminations[-1])),
        )
