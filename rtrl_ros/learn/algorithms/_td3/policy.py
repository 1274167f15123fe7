"""Acting, in numpy."""

import math
from itertools import pairwise

import numpy as np

from rtrl_ros.learn.algorithm import Policy
from rtrl_ros.learn.algorithms._mlp import Mlp, finite_state
from rtrl_ros.learn.algorithms._td3.settings import Td3Settings
from rtrl_ros.learn.interface import Inputs, Interface

MAX_DEVIATIONS = 5.0
"""A normalized input is clipped to this, since a number that has hardly varied so far may jump."""
_LEAST_INPUT, _MOST_INPUT, _MINUS_ONE, _ONE = (
    np.array(it, np.float32) for it in (-MAX_DEVIATIONS, MAX_DEVIATIONS, -1, 1)
)  # numpy would convert a Python number at each call


class Td3Policy(Policy):
    """A network with ReLUs and a final tanh, on `(state − mean) × scale`. A layer is `x @ weight + bias`."""

    def __init__(self, interface: Interface, settings: Td3Settings, explore: bool) -> None:
        sizes = [interface.state_size, *settings.layers, interface.action_size]
        shapes: dict[str, tuple[int, ...]] = {"mean": (sizes[0],), "scale": (sizes[0],), "noise": (1,)}
        for index, shape in enumerate(pairwise(sizes)):
            shapes |= {f"weight{index}": shape, f"bias{index}": shape[1:]}
        weights = self.weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        layers = [(weights[f"weight{index}"], weights[f"bias{index}"]) for index in range(len(sizes) - 1)]
        self.mlp = Mlp(layers, "relu")
        self._correction = settings.correction if interface.base else None
        self._exploration = _Exploration(interface, settings) if explore else None

    def seed(self, seed: int) -> None:
        if self._exploration:
            self._exploration.rng = np.random.default_rng(seed)

    def begin_episode(self) -> None:
        if self._exploration:
            self._exploration.begin_episode()

    def draw(self, inputs: Inputs) -> np.ndarray:
        action = self._action(inputs)
        return self._exploration.hold_switches(action) if self._exploration else action

    def warm_up(self, inputs: Inputs) -> None:
        self._action(inputs)

    def _action(self, inputs: Inputs) -> np.ndarray:
        state, weights = finite_state(inputs), self.weights
        x = (state - weights["mean"]) * weights["scale"]
        action = np.tanh(self.mlp(np.minimum(np.maximum(x, _LEAST_INPUT), _MOST_INPUT)))
        if exploration := self._exploration:
            action = _clipped(action + weights["noise"] * exploration.noise)
        if self._correction:
            action = _clipped(state[-len(action) :] + self._correction * action)
        return action

    def prepare(self) -> None:
        if self._exploration:
            self._exploration.advance()


class _Exploration:
    """Noise that drifts. White noise would rattle a gearbox, and `max_rate` would average it away."""

    def __init__(self, interface: Interface, settings: Td3Settings) -> None:
        self.rng = np.random.default_rng()
        self._size, self._switches = interface.action_size, interface.switches
        self._correlation, self._dwell_steps = settings.noise_correlation, settings.dwell_steps
        self.begin_episode()

    def begin_episode(self) -> None:
        self.noise = self.rng.standard_normal(self._size, np.float32)
        self._step = 0
        self._held: dict[int, tuple[float, int]] = {}
        """For each switch: its position, and the step from which it may change."""

    def advance(self) -> None:
        self._step += 1
        fresh = self.rng.standard_normal(self._size, np.float32)
        self.noise = self._correlation * self.noise + math.sqrt(1 - self._correlation**2) * fresh

    def hold_switches(self, action: np.ndarray) -> np.ndarray:
        for index, positions in self._switches.items():
            wanted = positions[np.abs(positions - action[index]).argmin()]
            held, until = self._held.get(index, (math.nan, 0))
            if wanted != held and self._step >= until:
                self._held[index] = wanted, self._step + self._dwell_steps
            action[index] = self._held[index][0]
        return action


def _clipped(action: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(action, _MINUS_ONE), _ONE)
