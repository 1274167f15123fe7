"""What crosses between actor and learner: consecutive steps of one episode, and weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from rtrl_ros.learn.interface import Inputs

Weights = dict[str, np.ndarray]


class Pace(NamedTuple):
    """How many updates a learner means to make."""

    updates_per_step: float
    idle_steps: int
    """That must come before its next update."""


class Report(NamedTuple):
    """What the learner has to show."""

    weights: Weights
    updates: int
    figures: dict[str, float]


class Transition(NamedTuple):
    inputs: Inputs
    action: np.ndarray
    reward: float
    next_inputs: Inputs
    terminated: bool
    log_prob: float


@dataclass
class Segment:
    """Arrays and numbers only, so that `vars(segment)` can cross a socket."""

    inputs: Inputs
    """One more than there are steps."""
    actions: np.ndarray
    """Unit actions: as applied, or for an on-policy learner as drawn."""
    rewards: np.ndarray
    stalled: np.ndarray
    takeover: np.ndarray
    action_known: np.ndarray
    """False where a person drove in a way that has no action in the Task's terms."""
    terminated: bool
    """By the last step. A truncation is no termination: the learner bootstraps past it."""
    log_probs: np.ndarray | None = None
    late_steps: int = 0
    episode: dict[str, Any] | None = None
    """The fields of the episode's `StepStats`, if the last step ended it."""

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def is_discarded(self) -> bool:
        """Whether a person has ended its episode, and wants none of it learned from."""
        return bool(self.episode and self.episode.get("cause") == "discard")

    def usable(self) -> np.ndarray:
        """Which steps can be learned from. Over a stall, the action was not what moved the robot."""
        usable = self.action_known & ~self.stalled & np.isfinite(self.rewards)
        if "state" in self.inputs:
            finite = np.asarray(np.isfinite(self.inputs["state"]).all(axis=1))
            usable &= finite[:-1] & finite[1:]
        return usable

    def steps(self, with_takeovers: bool) -> Iterator[Transition]:
        """The usable ones."""
        for index in np.flatnonzero(self.usable() & (with_takeovers | ~self.takeover)):
            yield Transition(
                {name: rows[index] for name, rows in self.inputs.items()},
                self.actions[index],
                float(self.rewards[index]),
                {name: rows[index + 1] for name, rows in self.inputs.items()},
                self.terminated and index == len(self) - 1,
                0.0 if self.log_probs is None else float(self.log_probs[index]),
            )


class EpisodeNumbers:
    """Tells which segments are of one episode, since those of a fleet's robots come mixed.

    A segment begins with the inputs that the last one of its episode ended in.
    """

    def __init__(self) -> None:
        self._new_numbers, self._by_last_inputs = count(), dict[int, int]()

    def of(self, segment: Segment) -> int:
        """Call it once for each segment, in order."""
        first, last = (hash(tuple(it[row].tobytes() for it in segment.inputs.values())) for row in (0, -1))
        number = self._by_last_inputs.pop(first, next(self._new_numbers))
        if not segment.episode:
            self._by_last_inputs[last] = number
        return number


def stack(inputs: Sequence[Inputs]) -> Inputs:
    return {name: np.array([row[name] for row in inputs]) for name in inputs[0]}


def sum_objectives(rewards: Any) -> np.ndarray:
    """One reward a step, though a Task may give a vector."""
    return np.array(rewards, np.float64).reshape(len(rewards), -1).sum(axis=1)
