"""The least that an algorithm can be. Its action grows by `gain` with each step that it is given."""

import numpy as np

from rtrl_ros.learn.algorithm import Algorithm, Policy
from rtrl_ros.learn.settings import Settings


class CountingSettings(Settings):
    gain: float = 0.0


class CountingPolicy(Policy):
    def __init__(self, interface, settings, explore):
        self.weights = {"action": np.zeros(interface.unit_space.shape, np.float32)}

    def draw(self, inputs):
        return self.weights["action"].copy()


class Counting(Algorithm):
    settings_class, policy_class = CountingSettings, CountingPolicy

    def __init__(self, interface, settings, seed, lockstep):
        self._action = np.zeros(interface.unit_space.shape, np.float32)
        self._gain, self._steps = settings.gain, 0

    def add(self, segment, origin):
        self._steps += len(segment)

    @property
    def due(self):
        return self.updates < self._steps

    def update(self):
        self._action += self._gain
        self.updates += 1

    def weights(self):
        return {"action": self._action}

    def state(self):
        return {"action": self._action.tolist()}

    def restore(self, state):
        self._action[:] = state["action"]


ALGORITHM = Counting
