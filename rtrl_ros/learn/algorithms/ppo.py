"""Stable-Baselines3's proximal policy optimization."""

from collections import deque

import numpy as np
import torch
from pydantic import Field
from stable_baselines3 import PPO
from stable_baselines3.common.utils import obs_as_tensor

from rtrl_ros.learn.algorithm import Origin
from rtrl_ros.learn.algorithms._sb3 import Sb3Algorithm, Sb3Policy
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import Pace, Segment, Transition, stack
from rtrl_ros.learn.settings import Settings


class PpoSettings(Settings):
    n_steps: int = Field(512, ge=2, le=1_000_000)
    n_epochs: int = Field(10, ge=1, le=1000)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip_range: float = Field(0.2, gt=0)
    ent_coef: float = Field(0.0, ge=0)


class PpoPolicy(Sb3Policy):
    model_class = PPO

    def log_prob(self) -> float:
        with torch.inference_mode():
            return self.network.action_dist.log_prob(self._drawn).item()


class Ppo(Sb3Algorithm):
    """The robot goes on with the old weights during an update.

    Each step carries its probability under the weights that drew it, so PPO's ratio and its clipping stay
    true for those steps. Only the newest rollout is kept: a slow learner drops steps, and never lags more.
    """

    settings_class, policy_class = PpoSettings, PpoPolicy
    takes_discrete_actions = True
    learns_from_bags = False  # they do not say how likely their actions were

    def __init__(self, interface: Interface, settings: PpoSettings, seed: int, lockstep: bool) -> None:
        self._build(interface, settings, seed, **settings.model_dump(exclude=set(Settings.model_fields)))
        self._rollout: deque[Transition] = deque(maxlen=settings.n_steps)

    def add(self, segment: Segment, origin: Origin) -> None:
        if origin == "fresh":
            self._rollout.extend(segment.steps(with_takeovers=False))

    @property
    def pace(self) -> Pace:
        return Pace(1 / self.model.n_steps, self.model.n_steps)

    @property
    def due(self) -> bool:
        return len(self._rollout) == self._rollout.maxlen

    def update(self) -> None:
        steps, buffer, gamma = list(self._rollout), self.model.rollout_buffer, self.model.gamma
        self._rollout.clear()
        values = self._values([step.inputs for step in steps])
        next_values = self._values([step.next_inputs for step in steps])
        buffer.reset()
        starts = True
        for index, step in enumerate(steps):
            reward = step.reward * (1 - gamma)  # so that values are of the rewards' size
            ends = step.terminated or index + 1 == len(steps) or not _leads_to(step, steps[index + 1])
            if ends and not step.terminated:
                reward += gamma * next_values[index].item()
            buffer.add(step.inputs, step.action, reward, starts, values[index], torch.tensor([step.log_prob]))
            starts = ends
        buffer.compute_returns_and_advantage(next_values[-1], dones=np.array([True]))
        self.model.train()
        self.updates += 1

    def _values(self, inputs: list[Inputs]) -> torch.Tensor:
        with torch.no_grad():
            return self.model.policy.predict_values(obs_as_tensor(stack(inputs), self.model.device))


def _leads_to(step: Transition, following: Transition) -> bool:
    """Not so across a truncation, a step that was left out, or a change of robot."""
    return all(np.array_equal(values, following.inputs[name]) for name, values in step.next_inputs.items())


ALGORITHM = Ppo
