"""The least that an algorithm can be. Its action grows by `gain` with each step that it is given."""

import torch

from rtrl_ros.learn.algorithm import Algorithm, Policy
from rtrl_ros.learn.settings import Settings


class CountingSettings(Settings):
    gain: float = 0.0


class CountingPolicy(Policy):
    def __init__(self, interface, settings, explore):
        self.network = torch.nn.Module()
        self.network.register_buffer("action", torch.zeros(interface.unit_space.shape))

    def draw(self, inputs):
        return self.network.action.numpy().copy()


class Counting(Algorithm):
    settings_class, policy_class = CountingSettings, CountingPolicy

    def __init__(self, interface, settings, seed, lockstep):
        self.network = CountingPolicy(interface, settings, explore=False).network
        self._gain, self._steps = settings.gain, 0

    def add(self, segment, origin):
        self._steps += len(segment)

    @property
    def due(self):
        return self.updates < self._steps

    def update(self):
        self.network.action += self._gain
        self.updates += 1

    def state(self):
        return {"network": self.network.state_dict()}

    def restore(self, state):
        self.network.load_state_dict(state["network"])


ALGORITHM = Counting
