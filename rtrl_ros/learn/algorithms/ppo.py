"""Stable-Baselines3's proximal policy optimization."""

import math
from collections import deque

import numpy as np
from gymnasium import spaces
from pydantic import Field

from rtrl_ros.learn.algorithm import Origin
from rtrl_ros.learn.algorithms._mlp import Mlp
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
    """The network gives the means of a normal distribution, or the logits of discrete actions."""

    def __init__(self, interface: Interface, settings: PpoSettings, explore: bool) -> None:
        self._is_discrete = isinstance(interface.unit_space, spaces.Discrete)
        super().__init__(interface, settings, explore)
        self.mlp = Mlp(
            [*self._hidden_layers("mlp_extractor.policy_net"), self._output_layer("action_net")], "tanh"
        )
        if not self._is_discrete:
            self.weights["log_std"] = np.zeros(self._outputs, np.float32)

    def prepare(self) -> None:
        if self._is_discrete:  # the largest of logits plus this noise is a draw from their softmax
            self._noise = self._rng.gumbel(size=self._outputs).astype(np.float32)
        else:
            super().prepare()

    def draw(self, inputs: Inputs) -> np.ndarray:
        output = self._output = self.mlp(self._features(inputs))
        if self._is_discrete:
            return np.asarray((output + self._noise if self._explores else output).argmax())
        return output + np.exp(self.weights["log_std"]) * self._noise if self._explores else output

    def log_prob(self) -> float:
        if self._is_discrete:
            logits = self._output
            return float(logits[(logits + self._noise).argmax()] - np.logaddexp.reduce(logits))
        return -float(np.sum(self._noise**2 / 2 + self.weights["log_std"] + math.log(math.tau) / 2))


class Ppo(Sb3Algorithm):
    """The robot goes on with the old weights during an update.

    Each step carries its probability under the weights that drew it, so PPO's ratio and its clipping stay
    true for those steps. Only the newest rollout is kept: a slow learner drops steps, and never lags more.
    """

    settings_class, policy_class = PpoSettings, PpoPolicy
    takes_discrete_actions = True
    learns_from_bags = False  # they do not say how likely their actions were

    def __init__(self, interface: Interface, settings: PpoSettings, seed: int, lockstep: bool) -> None:
        own = settings.model_dump(exclude=set(Settings.model_fields))
        self._build("PPO", interface, settings, seed, **own)
        self._rollout: deque[tuple[int, Transition]] = deque(maxlen=settings.n_steps)
        """Each step with the number of its episode."""

    def add(self, segment: Segment, origin: Origin) -> None:
        if origin != "fresh":
            return
        episode, rollout = self._episodes.of(segment), self._rollout
        if segment.is_discarded:
            self._rollout = deque((it for it in rollout if it[0] != episode), rollout.maxlen)
        else:
            rollout.extend((episode, step) for step in segment.steps(with_takeovers=False))

    @property
    def pace(self) -> Pace:
        return Pace(1 / self.model.n_steps, self.model.n_steps)

    @property
    def due(self) -> bool:
        return len(self._rollout) == self._rollout.maxlen

    def update(self) -> None:
        import torch
        from stable_baselines3.common.utils import obs_as_tensor

        steps = [step for _, step in self._rollout]
        buffer, gamma = self.model.rollout_buffer, self.model.gamma
        self._rollout.clear()
        with torch.no_grad():
            values, next_values = (
                self.model.policy.predict_values(obs_as_tensor(stack(inputs), self.model.device))
                for inputs in ([step.inputs for step in steps], [step.next_inputs for step in steps])
            )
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


def _leads_to(step: Transition, following: Transition) -> bool:
    """Not so across a truncation, a step that was left out, or a change of robot."""
    return all(np.array_equal(values, following.inputs[name]) for name, values in step.next_inputs.items())


ALGORITHM = Ppo
