"""Takes the units out of states and rewards, so that a task learns alike in metres and in encoder ticks."""

import numpy as np

from rtrl_ros.learn.algorithms._td3.policy import MAX_DEVIATIONS
from rtrl_ros.learn.segment import Segment


class Units:
    """Statistics of all steps so far."""

    def __init__(self, state_size: int, gamma: float) -> None:
        self._gamma, self._count = gamma, 0
        self._mean, self._squares = np.zeros(state_size), np.zeros(state_size)
        self._return = 0.0
        self._largest_return = 0.0
        self.mean, self.scale = np.zeros(state_size, np.float32), np.zeros(state_size, np.float32)

    def add(self, segment: Segment, usable: np.ndarray) -> None:
        if not usable.any():
            return
        states = segment.inputs["state"][1:][usable].astype(np.float64)
        before = states - self._mean
        self._count += len(states)
        self._mean += before.sum(axis=0) / self._count
        self._squares += (before * (states - self._mean)).sum(axis=0)  # Welford's method
        deviation = np.sqrt(np.maximum(self._squares, 0) / self._count)
        self.mean = self._mean.astype(np.float32)
        varies = deviation > np.maximum(np.abs(np.spacing(self.mean)), 1e-30)  # by more than rounding does
        self.scale = (varies / np.where(varies, deviation, 1)).astype(np.float32)

        for reward in segment.rewards[usable].tolist():
            self._return = self._gamma * self._return + reward
            self._largest_return = max(self._largest_return, abs(self._return))
        if segment.terminated or segment.episode:
            self._return = 0.0

    def states(self, raw: np.ndarray) -> np.ndarray:
        return ((raw - self.mean) * self.scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def returns(self, raw: np.ndarray) -> np.ndarray:
        """Values then lie within about ±1, for sparse rewards as for dense ones."""
        return raw / (self._largest_return or 1.0)
