"""A bag as episodes of arrays."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.step_spaces import from_numbers, is_stored, leaves, nest, numbers, stored_size
from rtrl_ros.core.task import number_names
from rtrl_ros.record.bag.reader import BagPath
from rtrl_ros.record.bag.runs import Run
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.catalog import Catalog
from rtrl_ros.record.replay.cameras import Cameras
from rtrl_ros.record.replay.matching import TaskLike
from rtrl_ros.record.summary import CUT_OFF, Summary

_log = logging.getLogger("rtrl_ros")


@dataclass(repr=False)
class Episode:
    """`n` steps, with no gap. A value of a Dict or Tuple space is a dict or tuple of arrays."""

    observations: Any
    """`n + 1` of them."""
    actions: Any
    """What the robot was sent, after limits and takeovers, as actions of the Task."""
    asked: Any
    """What the agent asked for."""
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    stalled: np.ndarray
    takeover: np.ndarray
    seed: int
    cause: str
    """Why it ended: as `info["cause"]`, or "cut off". Empty if the next piece goes on (see `max_bytes`)."""
    run: str
    index: int
    """The run's own count of its resets. To name an episode, use `number`."""
    first_step: int
    """The step of its first observation: 0, unless it follows a gap or another piece."""
    observation_space: Space
    action_space: Space
    number: int
    """From 1, as in every command. Dropping an episode changes no number."""
    success: bool | None
    """Whoever drove. None if neither a person nor the task has said."""
    times: np.ndarray
    """Of the observations, in seconds of ROS time."""
    action_known: np.ndarray
    """Where it is false, the action is NaN, or 0 in a space of integers."""
    dt: float
    observation_names: list[str]
    """Of its numbers in the order of its space, images aside."""
    action_names: list[str]
    instruction: str
    """The task in words, if its file has them."""

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<episode {self.number}: {len(self)} steps, cause={self.cause!r}, success={self.success}>"


def episodes(
    bag: BagPath | Catalog,
    task: TaskLike | None = None,
    *,
    numbers: Iterable[int] | None = None,
    known_only: bool = False,
    max_bytes: float = math.inf,
) -> Iterator[Episode]:
    """The episodes of a bag, a folder of bags or a run, one at a time. Raises `ValueError` on a bad bag.

    With `task` (a task file's path, a bundled name, a dict, a Task, its class or "module:Class"),
    observations, rewards and ends are computed anew. A plain bag needs it. A `Catalog` has its own.

    `numbers` picks episodes, from 1 as on the command line; by default, all but the dropped. With
    `known_only`, a step whose action is unknown is a gap. An episode whose observations outgrow `max_bytes`
    comes in pieces.
    """
    if isinstance(bag, Catalog) and task is not None:
        raise TypeError("give the task to the Catalog")
    catalog = bag if isinstance(bag, Catalog) else Catalog(bag, task)
    chosen = catalog.select(numbers)
    runs = {summary.run for summary in chosen}
    in_steps = catalog.task is None and not any(run.config.task and _has_images(run) for run in runs)
    rows = _recorded(catalog, chosen) if in_steps else _replayed(catalog, chosen, from_start=numbers is None)
    return _gather(rows, max_bytes, str(catalog.path) if known_only else "")


class _Format(NamedTuple):
    """What all steps of a Task have in common."""

    observation_space: Space
    action_space: Space
    config: TaskConfig
    names: dict[str, Any]


class _Row(NamedTuple):
    """One step's results, whether they were recorded or computed anew."""

    format: _Format
    observation: list[bytes]
    """Of each part of the space, in its dtype."""
    asked: bytes
    applied_action: bytes
    action_known: bool
    reward: Any
    terminated: Any
    truncated: bool
    cause: str
    is_success: bool | None


_Rows = Iterator[tuple[Summary, Any, _Row | None]]
"""With each Step. One with no row is a gap."""


def _has_images(run: Run) -> bool:
    return not all(is_stored(part) for part, _ in leaves(run.observation_space))


def _recorded(catalog: Catalog, chosen: list[Summary]) -> _Rows:
    left_out = Counter[str]()
    for run, steps in groupby(catalog.steps(chosen), lambda pair: pair[0].run):
        first = next(steps)
        with closing(Cameras(first[0].bag, first[1])) as cameras:
            for summary, entry in chain([first], steps):
                images = cameras.images(entry)
                left_out[cameras.lacking] += bool(cameras.lacking)
                yield summary, entry.step, None if cameras.lacking else _recorded_row(run, entry.step, images)
    for topic, count in (+left_out).items():
        _log.warning("%d steps of %s are left out: the bag lacks frames of %s", count, catalog.path, topic)


def _recorded_row(run: Run, step: Any, images: dict[str, np.ndarray]) -> _Row:
    space, observation, end = run.observation_space, [], 0
    frames = (images[name] for name in getattr(space, "spaces", ()) if name in images) if images else iter(())
    for part, _ in leaves(space):
        size = math.prod(part.shape or ())
        if is_stored(part):
            value, end = step.observation[end : end + size], end + size
        elif (value := next(frames, None)) is None or value.size != size:
            raise BagError(f"the description of run {run.id} is damaged: no camera gives {part}")
        observation.append(np.asarray(value, part.dtype).tobytes())
    return _Row(
        _Format(run.observation_space, run.action_space, run.config, run.names),
        observation,
        step.action.astype(np.float64).tobytes(),
        step.applied_action.astype(np.float64).tobytes(),
        run.knows_action(step),
        step.rewards.copy() if len(step.rewards) else step.reward,
        step.terminations.copy() if len(step.terminations) else step.terminated,
        step.truncated,
        step.cause,
        run.config.is_success(step.cause),
    )


def _replayed(catalog: Catalog, chosen: list[Summary], from_start: bool) -> _Rows:
    known_task = None
    for summary, replayed in catalog.replay(chosen, from_start):
        task, step = replayed.task, replayed.entry.step
        if not replayed.result:
            yield summary, step, None
            continue
        if task is not known_task:
            known_task = task
            form = _Format(task.observation_space, task.action_space, task.config, number_names(task))
        observation, reward, terminated, truncated, info = replayed.result
        row = _Row(
            form,
            _parts(task.observation_space, observation),
            replayed.asked.astype(np.float64).tobytes(),
            numbers(task.action_space, info["applied_action"]) if "applied_action" in info else b"",
            info["action_known"],
            reward,
            terminated,
            truncated,
            info["cause"],
            task.config.is_success(info["cause"]),
        )
        yield summary, step, row


def _parts(space: Space, value: Any) -> list[bytes]:
    return [np.asarray(item, part.dtype).tobytes() for part, item in leaves(space, value)]


def _gather(rows: _Rows, max_bytes: float, known_only_in: str) -> Iterator[Episode]:
    draft: _Draft | None = None
    unknown_steps = 0
    for summary, step, row in rows:
        is_left_out = bool(row and known_only_in and not row.action_known)
        unknown_steps += is_left_out
        if draft and (not row or is_left_out or not draft.is_followed_by(summary, step)):
            yield from draft.finish(CUT_OFF)
            draft = None
        if not row:
            continue
        if not draft:
            draft = _Draft(summary, step, row, _at_rest(step, row.format.action_space))
        else:
            if draft.size >= max_bytes:
                yield from draft.finish("")
                draft = draft.sequel()
            draft.add(step, row)
        if row.cause:
            yield from draft.finish(row.cause)
            draft = None
    if draft:
        yield from draft.finish(CUT_OFF)
    if unknown_steps:
        _log.warning(
            "%d steps of %s are left out: their action is unknown, as in a takeover under a Task that has an "
            "`actuate` and no `applied_action`",
            unknown_steps,
            known_only_in,
        )


def _at_rest(step: Any, space: Space) -> bytes:
    """The action in force before the agent's first: the stop, if the Task's actions look like its packets."""
    size = stored_size(space)
    return (step.applied.astype(np.float64) if len(step.applied) == size else np.zeros(size)).tobytes()


class _Draft:
    """An episode in the making, kept as bytes: a list of arrays would take several times the memory."""

    def __init__(self, summary: Summary, step: Any, row: _Row, action: bytes) -> None:
        for space in (row.format.observation_space, row.format.action_space):
            if any(part.shape is None for part, _ in leaves(space)):
                raise BagError(f"{space} has a part of no fixed shape, so its values make no array")
        self._summary, self._first, self._step = summary, step, step
        self._row, self._action = row, row.applied_action or action
        self._unknown = np.concatenate(
            [
                np.full(
                    math.prod(part.shape or ()), np.nan if np.issubdtype(part.dtype, np.floating) else 0.0
                )
                for part, _ in leaves(row.format.action_space)
            ]
        ).tobytes()
        self._observations = list(map(bytearray, row.observation))
        self._actions, self._asked, self._flags = bytearray(), bytearray(), bytearray()
        self._times_s = [_time_s(step)]
        self._rewards: list[Any] = []
        self._terminations: list[Any] = []

    @property
    def size(self) -> int:
        return sum(map(len, self._observations))

    def is_followed_by(self, summary: Summary, step: Any) -> bool:
        return summary is self._summary and step.index == self._step.index + 1

    def add(self, step: Any, row: _Row) -> None:
        self._step, self._row = step, row
        for column, part in zip(self._observations, row.observation, strict=True):
            column += part
        self._action = row.applied_action or self._action  # with no new action, the last stays in force
        action = self._action if row.action_known else self._unknown
        self._actions += action
        self._asked += row.asked or action
        self._flags += bytes((row.truncated, step.stalled, step.takeover, row.action_known))
        self._times_s.append(_time_s(step))
        self._rewards.append(row.reward)
        self._terminations.append(row.terminated)

    def sequel(self) -> "_Draft":
        """The next piece, which begins with this one's last observation."""
        return _Draft(self._summary, self._step, self._row, self._action)

    def finish(self, cause: str) -> Iterator[Episode]:
        """The episode, unless it has no step."""
        if not self._rewards:
            return
        count, columns, summary = len(self._rewards), iter(self._observations), self._summary
        observation_space, action_space, config, names = self._row.format

        def column(part: Any) -> np.ndarray:
            return np.frombuffer(next(columns), part.dtype).reshape(count + 1, *part.shape)

        def actions(data: bytearray) -> Any:
            return from_numbers(action_space, np.frombuffer(data).reshape(count, -1))

        truncations, stalled, takeover, known = np.frombuffer(self._flags, bool).reshape(count, 4).T.copy()
        success = self._row.is_success if self._row.cause else None
        # A person's "success" is of the recorded end, which a gap or another task may have cut away.
        if summary.verdict is False or (
            summary.verdict and (not cause or self._step.index == summary.last_step)
        ):
            success = summary.verdict
        yield Episode(
            nest(observation_space, column),
            actions(self._actions),
            actions(self._asked),
            _stacked(self._rewards, np.float64),
            _stacked(self._terminations, bool),
            truncations,
            stalled,
            takeover,
            seed=self._first.seed,
            cause=cause,
            run=self._first.run,
            index=self._first.episode,
            first_step=self._first.index,
            observation_space=observation_space,
            action_space=action_space,
            number=summary.number,
            success=success,
            times=np.array(self._times_s),
            action_known=known,
            dt=config.dt,
            observation_names=names["observation"],
            action_names=names["action"],
            instruction=config.instruction,
        )


def _time_s(step: Any) -> float:
    return step.header.stamp.sec + step.header.stamp.nanosec / 1e9


def _stacked(values: list[Any], dtype: Any) -> np.ndarray:
    try:
        return np.array(values, dtype)
    except ValueError:
        raise BagError("the rewards or the ends of an episode differ in shape from step to step") from None
