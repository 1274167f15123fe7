"""The small network with which every algorithm's policy acts. torch would take several times as long."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rtrl_ros.learn.algorithm import not_finite
from rtrl_ros.learn.interface import Inputs

Layer = tuple[np.ndarray, np.ndarray]
"""A weight and a bias, for `x @ weight + bias`."""

_ZERO = np.zeros((), np.float32)  # numpy would convert a Python number at each call


class Mlp:
    """It keeps the arrays that it is given, and so follows what is written into them."""

    def __init__(self, layers: Sequence[Layer], activation: Literal["relu", "tanh"]) -> None:
        *self.hidden, self.last = layers
        self.activation = activation

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.features(x).dot(self.last[0]) + self.last[1]

    def features(self, x: np.ndarray) -> np.ndarray:
        """What the last layer is given."""
        for weight, bias in self.hidden:
            x = x.dot(weight) + bias
            x = np.maximum(x, _ZERO) if self.activation == "relu" else np.tanh(x)
        return x


def finite_state(inputs: Inputs) -> np.ndarray:
    state = inputs["state"]
    if not math.isfinite(sum(state.tolist())):  # quicker than numpy's test; float32s cannot overflow it
        raise not_finite(inputs)
    return state
