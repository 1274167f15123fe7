"""Takes the units out of states and rewards, so that a task learns alike in metres and in encoder ticks."""

from typing import Any

import numpy as np

from rtrl_ros.learn.algorithms._td3.policy import MAX_DEVIATIONS
from rtrl_ros.learn.segment import Segment


class Units:
    """Statistics of all steps so far.

    Restored ones hold until as many steps have been added again, since a resumed run may have lost its bags.
    """

    def __init__(self, state_size: int, gamma: float) -> None:
        self._gamma, self._count, self._restored_count = gamma, 0, 0
        self._mean, self._squares = np.zeros(state_size), np.zeros(state_size)
        self._return = self._largest_return = 0.0
        self._return_unit = 1.0
        self.mean, self.scale = np.zeros(state_size, np.float32), np.zeros(state_size, np.float32)

    def add(self, segment: Segment, usable: np.ndarray) -> None:
        if not usable.any():
            return
        states = segment.inputs["state"][1:][usable].astype(np.float64)
        before = states - self._mean
        self._count += len(states)
        self._mean += before.sum(axis=0) / self._count
        self._squares += (before * (states - self._mean)).sum(axis=0)  # Welford's method
        for reward in segment.rewards[usable].tolist():
            self._return = self._gamma * self._return + reward
            self._largest_return = max(self._largest_return, abs(self._return))
        if segment.terminated or segment.episode:
            self._return = 0.0
        if self._count >= self._restored_count:
            deviation = np.sqrt(np.maximum(self._squares, 0) / self._count)
            self.mean, self._return_unit = self._mean.astype(np.float32), self._largest_return or 1.0
            varies = deviation > np.maximum(np.abs(np.spacing(self.mean)), 1e-30)  # more than by rounding
            self.scale = (varies / np.where(varies, deviation, 1)).astype(np.float32)

    def states(self, raw: np.ndarray) -> np.ndarray:
        return ((raw - self.mean) * self.scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def returns(self, raw: np.ndarray) -> np.ndarray:
        """Values then lie within about ±1, for sparse rewards as for dense ones."""
        return raw / self._return_unit

    def state(self) -> dict[str, Any]:
        count = max(self._count, self._restored_count)
        return {
            "count": count,
            "mean": self.mean.tolist(),
            "scale": self.scale.tolist(),
            "return": self._return_unit,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._restored_count, self._return_unit = int(state["count"]), float(state["return"])
        self.mean[:], self.scale[:] = state["mean"], state["scale"]
