"""A bag as episodes of arrays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from rtrl_ros.core.step_spaces import from_numbers, is_stored, leaves, nest, numbers, stored_size
from rtrl_ros.record.bag.reader import Bag, BagPath
from rtrl_ros.record.bag.runs import Entry, Run, read_runs, read_steps
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.replay.matching import TaskLike
from rtrl_ros.record.replay.player import replay

CUT_OFF = "cut off"


@dataclass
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
    """Within the run."""
    first_step: int
    """The step of its first observation: 0, unless it follows a gap or another piece."""
    observation_space: Space
    action_space: Space

    def __len__(self) -> int:
        return len(self.rewards)


def episodes(bag: BagPath, task: TaskLike | None = None, *, max_bytes: float = math.inf) -> Iterator[Episode]:
    """The episodes of a bag, finished or not, one at a time. Raises `ValueError` if it cannot be read.

    With `task` (a task file's path, a bundled name, a dict, a Task, its class or "module:Class"),
    observations, rewards and ends are computed anew. An episode whose observations outgrow `max_bytes`
    comes in pieces.
    """
    opened = Bag(bag)
    runs = read_runs(opened)
    in_steps = all(is_stored(part) for run in runs.values() for part, _ in leaves(run.observation_space))
    rows = _recorded(opened, runs) if in_steps and task is None else _replayed(opened, runs, task)
    return _gather(rows, max_bytes)


class _Row(NamedTuple):
    """One step's results, whether they were recorded or computed anew."""

    observation_space: Space
    action_space: Space
    observation: list[bytes]
    """Of each part of the space, in its dtype."""
    applied_action: bytes
    reward: Any
    terminated: Any
    truncated: bool
    cause: str


def _recorded(bag: Bag, runs: dict[str, Run]) -> Iterator[tuple[Entry, _Row | None]]:
    for entry in read_steps(bag, runs):
        run, step = entry.run, entry.step
        row = _Row(
            run.observation_space,
            run.action_space,
            _parts(run.observation_space, from_numbers(run.observation_space, step.observation)),
            step.applied_action.astype(np.float64).tobytes(),
            step.rewards.copy() if len(step.rewards) else step.reward,
            step.terminations.copy() if len(step.terminations) else step.terminated,
            step.truncated,
            step.cause,
        )
        yield entry, row


def _replayed(bag: Bag, runs: dict[str, Run], given: TaskLike | None) -> Iterator[tuple[Entry, _Row | None]]:
    for entry, task, transition in replay(bag, runs, given):
        if not transition:
            yield entry, None
            continue
        observation, reward, terminated, truncated, info = transition
        row = _Row(
            task.observation_space,
            task.action_space,
            _parts(task.observation_space, observation),
            numbers(task.action_space, info["applied_action"]) if "applied_action" in info else b"",
            reward,
            terminated,
            truncated,
            info["cause"],
        )
        yield entry, row


def _parts(space: Space, value: Any) -> list[bytes]:
    return [np.asarray(item, part.dtype).tobytes() for part, item in leaves(space, value)]


def _gather(rows: Iterator[tuple[Entry, _Row | None]], max_bytes: float) -> Iterator[Episode]:
    """A step with no row is a gap. Runs may be interleaved, so each has a draft of its own."""
    drafts: dict[str, _Draft] = {}
    for entry, row in rows:
        run, step = entry.run.id, entry.step
        if run in drafts and not (row and drafts[run].is_followed_by(step)):
            yield from drafts.pop(run).finish(CUT_OFF)
        if not row:
            continue
        if run not in drafts:
            drafts[run] = _Draft(step, row, _at_rest(step, row.action_space))
        else:
            if drafts[run].size >= max_bytes:
                yield from drafts[run].finish("")
                drafts[run] = drafts[run].sequel()
            drafts[run].add(step, row)
        if row.cause or entry.is_last:
            yield from drafts.pop(run).finish(row.cause or CUT_OFF)
    for draft in drafts.values():
        yield from draft.finish(CUT_OFF)


def _at_rest(step: Any, space: Space) -> bytes:
    """The action in force before the agent's first: the stop, if the Task's actions look like its packets."""
    size = stored_size(space)
    return (step.applied.astype(np.float64) if len(step.applied) == size else np.zeros(size)).tobytes()


class _Draft:
    """An episode in the making, kept as bytes: a list of arrays would take several times the memory."""

    def __init__(self, step: Any, row: _Row, action: bytes) -> None:
        for space in (row.observation_space, row.action_space):
            if any(part.shape is None for part, _ in leaves(space)):
                raise BagError(f"{space} has a part of no fixed shape, so its values make no array")
        self._first = self._step = step
        self._row, self._action = row, row.applied_action or action
        self._observations = list(map(bytearray, row.observation))
        self._actions, self._asked, self._flags = bytearray(), bytearray(), bytearray()
        self._rewards: list[Any] = []
        self._terminations: list[Any] = []

    @property
    def size(self) -> int:
        return sum(map(len, self._observations))

    def is_followed_by(self, step: Any) -> bool:
        return (step.episode, step.index) == (self._step.episode, self._step.index + 1)

    def add(self, step: Any, row: _Row) -> None:
        self._step, self._row = step, row
        for column, part in zip(self._observations, row.observation, strict=True):
            column += part
        self._action = row.applied_action or self._action  # with no new action, the last stays in force
        self._actions += self._action
        self._asked += step.action.astype(np.float64).tobytes() or self._action
        self._flags += bytes((row.truncated, step.stalled, step.takeover))
        self._rewards.append(row.reward)
        self._terminations.append(row.terminated)

    def sequel(self) -> "_Draft":
        """The next piece, which begins with this one's last observation."""
        return _Draft(self._step, self._row, self._action)

    def finish(self, cause: str) -> Iterator[Episode]:
        """The episode, unless it has no step."""
        if not self._rewards:
            return
        count, columns = len(self._rewards), iter(self._observations)
        observation_space, action_space = self._row.observation_space, self._row.action_space

        def column(part: Any) -> np.ndarray:
            return np.frombuffer(next(columns), part.dtype).reshape(count + 1, *part.shape)

        def actions(data: bytearray) -> Any:
            return from_numbers(action_space, np.frombuffer(data).reshape(count, -1))

        truncations, stalled, takeover = np.frombuffer(self._flags, bool).reshape(count, 3).T.copy()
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
        )


def _stacked(values: list[Any], dtype: Any) -> np.ndarray:
    try:
        return np.array(values, dtype)
    except ValueError:
        raise BagError("the rewards or the ends of an episode differ in shape from step to step") from None
