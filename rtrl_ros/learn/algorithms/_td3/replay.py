"""Stored steps, and batches of them with returns over several steps."""

import sys
from typing import NamedTuple

import numpy as np

from rtrl_ros.learn.segment import Segment


class Batch(NamedTuple):
    states: np.ndarray
    actions: np.ndarray
    returns: np.ndarray
    """The discounted rewards up to `later_states`."""
    later_states: np.ndarray
    discounts: np.ndarray
    """Of the later state's value: 0 after a termination."""
    imitate: np.ndarray
    coming_actions: np.ndarray
    """The mean of this action and the next few."""


class Replay:
    """A row holds a state and, if there is one, the step that led from it to the next row's state.

    So each state is stored once. Memory grows with the rows, and past `capacity` the oldest are overwritten.
    """

    def __init__(self, state_size: int, action_size: int, capacity: int = sys.maxsize) -> None:
        self._capacity = capacity
        self._rows = np.zeros(
            0,
            [
                ("state", np.float32, (state_size,)),
                ("action", np.float32, (action_size,)),
                ("reward", np.float32),
                ("episode", np.int32),
                ("has_step", bool),
                ("terminates", bool),
                ("imitate", bool),
                ("padding", bool),  # keeps the floats aligned
            ],
        )
        self._written = 0
        self.steps = 0
        """How many were added, overwritten or not."""

    def add(self, segment: Segment, chosen: np.ndarray, episode: int = 0, imitate: bool = False) -> None:
        """The steps where `chosen` is true. No return reaches across a gap between them."""
        states = segment.inputs["state"]
        for start, stop in np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2):
            rows = np.zeros(stop - start + 1, self._rows.dtype)
            rows["state"], rows["episode"], steps = states[start : stop + 1], episode, rows[:-1]
            steps["action"], steps["reward"] = segment.actions[start:stop], segment.rewards[start:stop]
            steps["has_step"], steps["imitate"] = True, imitate
            steps["terminates"][-1] = segment.terminated and stop == len(segment)
            self._append(rows[-self._capacity :])
            self.steps += len(steps)

    def forget(self, episode: int) -> None:
        if (forgotten := self._rows["has_step"] & (self._rows["episode"] == episode)).any():
            self._rows["has_step"][forgotten] = self._rows["reward"][forgotten] = 0
            self.steps = int(self._rows["has_step"].sum())

    def sample(
        self, count: int, rng: np.random.Generator, gamma: float, return_steps: int, lookahead: int = 0
    ) -> Batch:
        rows, size = self._rows, min(self._written, self._capacity)
        first = rng.integers(size, size=count)
        while (ends := np.flatnonzero(~rows["has_step"][first])).size:
            first[ends] = rng.integers(size, size=ends.size)
        later, returns, discounts = first, np.zeros(count, np.float32), np.ones(count, np.float32)
        for _ in range(return_steps):
            goes_on = rows["has_step"][later]
            returns += discounts * rows["reward"][later]
            discounts[goes_on] *= gamma
            discounts[rows["terminates"][later]] = 0
            later = (later + goes_on) % size
        ahead = first[:, None] + np.arange(lookahead + 1)
        last = first + rows["has_step"][ahead % size].cumprod(axis=1).sum(axis=1) - 1
        states, actions = rows["state"], rows["action"]
        coming = actions[np.minimum(ahead, last[:, None]) % size].mean(axis=1)
        return Batch(
            states[first], actions[first], returns, states[later], discounts, rows["imitate"][first], coming
        )

    def _append(self, rows: np.ndarray) -> None:
        if self._written:
            last, first = self._rows[(self._written - 1) % self._capacity], rows[0]
            if last["episode"] == first["episode"] and np.array_equal(last["state"], first["state"]):
                self._written -= 1  # the new rows go on from that state
        end = self._written + len(rows)
        if len(self._rows) < min(end, self._capacity):
            self._rows.resize(min(end + end // 8, self._capacity), refcheck=False)  # in place, with no copy
        self._rows[np.arange(self._written, end) % self._capacity] = rows
        self._written = end
