"""The episodes of a bag or a dataset as segments."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.core.step_spaces import is_stored, leaves
from rtrl_ros.core.task import Task
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.segment import Segment, stack, sum_objectives
from rtrl_ros.learn.step_file import StepFile
from rtrl_ros.record import BagError, Catalog, Episode, episodes
from rtrl_ros.record.lerobot import layout
from rtrl_ros.record.summary import CUT_OFF

_log = logging.getLogger("rtrl_ros")
_MAX_SEGMENT_BYTES = 4 << 20


def own_segments(
    bag: Path, task: Task, changed_at: str = "", interface: Interface | None = None
) -> Iterator[Segment]:
    """The steps of one of the run's own bags: as they were recorded, unless the task has changed since."""
    try:
        if interface and (file := StepFile(bag, task, interface)).path.exists():
            yield from _stored_segments(file, task, interface)
            return
        given = task if _has_images(task) or bag.name < changed_at else None
        yield from _segments(episodes(bag, given, max_bytes=_MAX_SEGMENT_BYTES), task.config, interface)
    except BagError as error:  # such as that of a start which never reached the robot
        _log.warning("%s. The run goes on without the rest of that bag", error)


def foreign_segments(source: Path, task: Task, interface: Interface | None = None) -> Iterator[Segment]:
    """The steps of any bag, as `task` would have seen and rewarded them, or those of a LeRobot dataset."""
    try:
        if (source / layout.INFO).exists():
            yield from _segments(_dataset_episodes(source, task), task.config, interface)
        elif interface and not interface.base and (file := StepFile(source, task, interface)).path.exists():
            yield from _stored_segments(file, task, interface)
        else:
            yield from _segments(episodes(source, task, max_bytes=_MAX_SEGMENT_BYTES), task.config, interface)
    except ValueError as error:
        raise ValueError(f"cannot learn from {source}: {error}") from error


def _has_images(task: Task) -> bool:
    """A Step leaves those to the Task."""
    return not all(is_stored(part) for part, _ in leaves(task.observation_space))


def _dataset_episodes(folder: Path, task: Task) -> Iterator[Episode]:
    try:
        from rtrl_ros.record.lerobot.reader import read_dataset
    except ModuleNotFoundError as error:
        raise ValueError(f"a LeRobot dataset needs {error.name}: pip install 'rtrl_ros[lerobot]'") from None
    return read_dataset(folder, task, _MAX_SEGMENT_BYTES)


def _stored_segments(file: StepFile, task: Task, interface: Interface) -> Iterator[Segment]:
    """Those of a step file. Its bag says which episodes there are, and how they are labelled."""
    catalog, config, read_to = Catalog(file.path.parent), task.config, Counter[int]()
    summaries = {summary.seed: summary for summary in catalog.select()}
    for seed, last_index, segment in file.read():
        if summary := summaries.get(seed):
            read_to[seed], has_ended = last_index, last_index >= summary.last_step
            yield _ended(segment, summary.cause, summary.success, config) if has_ended else segment
    # A kill costs the file its last few steps. The bag has them, but perhaps without their frames.
    for seed, summary in summaries.items():
        if read_to[seed] < summary.last_step and not _has_images(task):
            rest = episodes(catalog, numbers=[summary.number], max_bytes=_MAX_SEGMENT_BYTES)
            yield from _segments(rest, config, interface, read_to[seed])


def _segments(
    source: Iterator[Episode], config: TaskConfig, given: Interface | None, after_step: int = 0
) -> Iterator[Segment]:
    for episode in source:
        if (start := max(0, after_step - episode.first_step)) >= len(episode):
            continue
        interface = given or Interface(episode.observation_space, episode.action_space)
        if interface.base and not episode.first_step:
            interface.base.reset()
        observations = iterate(batch_space(episode.observation_space), episode.observations)
        segment = Segment(
            stack([interface.inputs(observation) for observation in islice(observations, start, None)]),
            np.array([interface.to_unit(action) for action in episode.actions[start:]]),
            sum_objectives(episode.rewards[start:]),
            episode.stalled[start:],
            episode.takeover[start:],
            episode.action_known[start:],
            terminated=bool(np.any(episode.terminations[-1])),
        )
        yield _ended(segment, episode.cause, episode.success, config) if episode.cause else segment


def _ended(segment: Segment, cause: str, success: bool | None, config: TaskConfig) -> Segment:
    """As the last of its episode. A label gives or takes back a success's reward."""
    # Dropped episodes are never read, so a person has brought this one back if it was discarded.
    segment.episode = asdict(StepStats(cause=CUT_OFF if cause == "discard" else cause, is_success=success))
    if bool(success) != bool(config.is_success(cause)):
        segment.rewards[-1] -= (
            config.ends[cause].reward if cause in config.ends else config.verdict_reward(cause)
        )
        if success:
            segment.rewards[-1] += config.verdict_reward("success")
            segment.terminated = True
    return segment
