"""SB3's algorithms and buffers, fed with segments in place of an environment."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.utils import obs_as_tensor

from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.policy import POLICY_ALIAS, architecture
from rtrl_ros.learn.segment import Segment, Step, stack
from rtrl_ros.learn.settings import PpoSettings, SacSettings, Settings

_MAX_BUFFER_BYTES = 4 << 30
_LIVE_UPDATES_PER_STEP = 4.0  # robot time is dear, so use the CPU; but do not overfit while the robot rests
_LOCKSTEP_UPDATES_PER_STEP = 1.0
_UPDATES_AT_ONCE = 4


class Algorithm(ABC):
    """Decides what goes into an SB3 model's buffer, and when the model is trained."""

    model: Any
    updates = 0

    @abstractmethod
    def add(self, segment: Segment) -> None:
        """Take steps that an actor has just made."""

    @abstractmethod
    def add_recorded(self, segment: Segment) -> None:
        """Take steps from a bag."""

    @property
    @abstractmethod
    def due(self) -> bool:
        """Whether there is something to learn."""

    @abstractmethod
    def update(self) -> None: ...

    def state(self) -> dict[str, Any]:
        return {"parameters": self.model.get_parameters(), "updates": self.updates}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.set_parameters(state["parameters"])
        self.updates = int(state["updates"])


def make_algorithm(interface: Interface, settings: Settings, seed: int, lockstep: bool) -> Algorithm:
    if settings.device == "cuda" and not torch.cuda.is_available():  # SB3 would quietly use the CPU
        raise ValueError("torch finds no CUDA device: install a build with CUDA, or give --hyper device=cpu")
    torch.set_num_threads(settings.threads)
    spaces_only: gymnasium.Env = gymnasium.Env()
    spaces_only.observation_space, spaces_only.action_space = interface.input_space, interface.unit_space
    common = {
        "policy": POLICY_ALIAS,
        "env": spaces_only,
        "seed": seed,
        "policy_kwargs": {**architecture(settings), "optimizer_kwargs": {"fused": True}},
        **settings.model_dump(include={"gamma", "learning_rate", "batch_size", "device"}),
    }
    if isinstance(settings, PpoSettings):
        return Ppo(settings, common)
    return Sac(settings, common, interface, lockstep)


class Sac(Algorithm):
    """Each step earns a number of updates. A learner with too little CPU for them runs flat out."""

    def __init__(
        self, settings: SacSettings, common: dict[str, Any], interface: Interface, lockstep: bool
    ) -> None:
        step_bytes = 2 * sum(box.low.nbytes for box in interface.input_space.values())  # type: ignore[attr-defined]
        capacity = min(settings.buffer_size, _MAX_BUFFER_BYTES // step_bytes)
        self.model = SAC(**common, tau=settings.tau, buffer_size=capacity, ent_coef="auto_0.1")
        default_rate = _LOCKSTEP_UPDATES_PER_STEP if lockstep else _LIVE_UPDATES_PER_STEP
        self._steps_per_update = 1 / (settings.updates_per_step or default_rate)
        self._learning_starts = settings.learning_starts
        self._steps = 0
        self._steps_spent = 0.0
        """How many of the steps have been paid out as updates."""

    def add(self, segment: Segment) -> None:
        self._steps_spent = min(self._steps_spent, self._steps)  # a resumed run may have lost bags
        self.add_recorded(segment)

    def add_recorded(self, segment: Segment) -> None:
        for step in segment.steps(with_takeovers=True):
            buffer = self.model.replay_buffer
            buffer.add(step.inputs, step.next_inputs, step.action, step.reward, step.terminated, [{}])
            self._steps += 1

    @property
    def due(self) -> bool:
        cost = _UPDATES_AT_ONCE * self._steps_per_update
        return self._steps >= max(self._learning_starts, self._steps_spent + cost)

    def update(self) -> None:
        self.model.train(_UPDATES_AT_ONCE, self.model.batch_size)
        self.updates += _UPDATES_AT_ONCE
        self._steps_spent += _UPDATES_AT_ONCE * self._steps_per_update

    def state(self) -> dict[str, Any]:
        own = {"log_ent_coef": self.model.log_ent_coef.item(), "steps_spent": self._steps_spent}
        return super().state() | own

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.model.log_ent_coef.data.fill_(state["log_ent_coef"])
        self._steps_spent = float(state["steps_spent"])


class Ppo(Algorithm):
    """The robot goes on with the old weights during an update.

    Each step carries its probability under the weights that drew it, so PPO's ratio and its clipping stay
    true for those steps. Only the newest rollout is kept: a slow learner drops steps, and never lags more.
    """

    def __init__(self, settings: PpoSettings, common: dict[str, Any]) -> None:
        own = settings.model_dump(include={"n_steps", "n_epochs", "gae_lambda", "clip_range", "ent_coef"})
        self.model = PPO(**common, **own)
        self._rollout: deque[Step] = deque(maxlen=settings.n_steps)

    def add(self, segment: Segment) -> None:
        self._rollout.extend(segment.steps(with_takeovers=False))

    def add_recorded(self, segment: Segment) -> None:
        """Of no use: a bag does not say how likely its actions were."""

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


def _leads_to(step: Step, following: Step) -> bool:
    """Not so across a truncation, a step that was left out, or a change of robot."""
    return all(np.array_equal(values, following.inputs[name]) for name, values in step.next_inputs.items())
