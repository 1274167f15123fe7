"""Takes the units out of states and rewards, so that a task learns alike in metres and in encoder ticks."""

from functools import cached_property
from typing import Any

import numpy as np

from rtrl_ros.learn.algorithms._td3.policy import MAX_DEVIATIONS
from rtrl_ros.learn.segment import Segment

_MOST_WHITENED = 128
"""Between more numbers, such as a camera's features, a few demonstrations show mostly chance correlations."""
_LEAST_VARIANCE = 0.003  # as a share of the largest: what varies less is mostly noise


class Units:
    """Statistics of all steps so far.

    Restored ones hold until as many steps have been added again, since a resumed run may have lost its bags.
    """

    def __init__(self, state_size: int, gamma: float, whiten: bool) -> None:
        self._gamma, self._count, self._restored_count = gamma, 0, 0
        self._mean, self._whitens = np.zeros(state_size), whiten and state_size <= _MOST_WHITENED
        self._products = np.zeros((state_size, state_size) if self._whitens else state_size)
        """Sums of products of deviations from the mean: of all pairs to whiten, or else only the squares."""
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
        after = states - self._mean  # Welford's method
        self._products += before.T @ after if self._whitens else (before * after).sum(axis=0)
        for reward in segment.rewards[usable].tolist():
            self._return = self._gamma * self._return + reward
            self._largest_return = max(self._largest_return, abs(self._return))
        if segment.terminated or segment.episode:
            self._return = 0.0
        if self._count >= self._restored_count:
            squares = self._products.diagonal() if self._whitens else self._products
            deviation = np.sqrt(np.maximum(squares, 0) / self._count)
            self.mean, self._return_unit = self._mean.astype(np.float32), self._largest_return or 1.0
            varies = deviation > np.maximum(np.abs(np.spacing(self.mean)), 1e-30)  # more than by rounding
            self.scale = (varies / np.where(varies, deviation, 1)).astype(np.float32)
            vars(self).pop("whitening", None)

    @cached_property
    def whitening(self) -> np.ndarray | None:
        """The matrix that takes the correlations out of normalized states (ZCA), if any does.

        What matters is often a small difference of numbers that go together, such as the places of a hand and
        of a cube. This makes it as large as they are.
        """
        if not (self._whitens and self.scale.any()):
            return None
        variances, axes = np.linalg.eigh(self._products / self._count * self.scale * self.scale[:, None])
        return (axes / np.sqrt(variances + _LEAST_VARIANCE * variances.max()) @ axes.T).astype(np.float32)

    def states(self, raw: np.ndarray) -> np.ndarray:
        normalized = ((raw - self.mean) * self.scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        return normalized if self.whitening is None else normalized @ self.whitening

    def returns(self, raw: np.ndarray) -> np.ndarray:
        """Values then lie within about ±1, for sparse rewards as for dense ones."""
        return raw / self._return_unit

    def state(self) -> dict[str, Any]:
        return {
            "count": max(self._count, self._restored_count),
            "mean": self.mean.tolist(),
            "scale": self.scale.tolist(),
            "whitening": None if self.whitening is None else self.whitening.tolist(),
            "return": self._return_unit,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._restored_count, self._return_unit = int(state["count"]), float(state["return"])
        self.mean[:], self.scale[:] = state["mean"], state["scale"]
        self.whitening = state["whitening"] and np.array(state["whitening"], np.float32)
