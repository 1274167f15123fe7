"""Stable-Baselines3's soft actor-critic."""

from typing import Any

import numpy as np
from pydantic import Field

from rtrl_ros.learn.algorithm import Origin
from rtrl_ros.learn.algorithms._mlp import Mlp
from rtrl_ros.learn.algorithms._sb3 import Sb3Algorithm, Sb3Policy
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import Pace, Segment
from rtrl_ros.learn.settings import MAX_BUFFER_BYTES, MAX_STEPS, Settings

_LIVE_UPDATES_PER_STEP = 4.0  # robot time is dear, so use the CPU; but do not overfit while the robot rests
_LOCKSTEP_UPDATES_PER_STEP = 1.0
_UPDATES_AT_ONCE = 4
_LEAST_LOG_STD, _MOST_LOG_STD = np.array(-20, np.float32), np.array(2, np.float32)  # as in SB3


class SacSettings(Settings):
    tau: float = Field(0.02, gt=0, le=1)
    buffer_size: int = Field(1_000_000, ge=1, le=MAX_STEPS)
    learning_starts: int = Field(200, ge=1, le=MAX_STEPS)
    updates_per_step: float | None = Field(None, gt=0, le=1000)


class SacPolicy(Sb3Policy):
    def __init__(self, interface: Interface, settings: SacSettings, explore: bool) -> None:
        super().__init__(interface, settings, explore)
        self.mlp = Mlp([*self._hidden_layers("latent_pi"), self._output_layer("mu")], "relu")
        self._log_std = self._output_layer("log_std")

    def draw(self, inputs: Inputs) -> np.ndarray:
        if not self._explores:
            return np.tanh(self.mlp(self._features(inputs)))
        x = self.mlp.features(self._features(inputs))
        mean, log_std = (x.dot(weight) + bias for weight, bias in (self.mlp.last, self._log_std))
        std = np.exp(np.minimum(np.maximum(log_std, _LEAST_LOG_STD), _MOST_LOG_STD))
        return np.tanh(mean + std * self._noise)


class Sac(Sb3Algorithm):
    """Each step earns a number of updates. A learner with too little CPU for them runs flat out."""

    settings_class, policy_class = SacSettings, SacPolicy

    def __init__(self, interface: Interface, settings: SacSettings, seed: int, lockstep: bool) -> None:
        step_bytes = 2 * sum(box.low.nbytes for box in interface.input_space.values())  # type: ignore[attr-defined]
        capacity = min(settings.buffer_size, MAX_BUFFER_BYTES // step_bytes)
        own = {"tau": settings.tau, "buffer_size": capacity, "ent_coef": "auto_0.1"}
        self._build("SAC", interface, settings, seed, **own)
        self._episode_by_row = np.zeros(capacity, np.int64)
        default_rate = _LOCKSTEP_UPDATES_PER_STEP if lockstep else _LIVE_UPDATES_PER_STEP
        self._steps_per_update = 1 / (settings.updates_per_step or default_rate)
        self._learning_starts = settings.learning_starts
        self._steps = 0
        self._steps_spent = 0.0
        """How many of the steps have been paid out as updates."""

    def add(self, segment: Segment, origin: Origin) -> None:
        if origin == "fresh":
            self._steps_spent = min(self._steps_spent, self._steps)  # a resumed run may have lost bags
        buffer, episode = self.model.replay_buffer, self._episodes.of(segment)
        for step in segment.steps(with_takeovers=True):
            self._episode_by_row[buffer.pos] = episode
            buffer.add(step.inputs, step.next_inputs, step.action, step.reward, step.terminated, [{}])
            self._steps += 1
        if segment.is_discarded:
            self._forget(episode)

    def _forget(self, episode: int) -> None:
        """The buffer's last rows take the place of its steps."""
        buffer = self.model.replay_buffer
        is_kept = self._episode_by_row[: buffer.size()] != episode
        if (kept := int(is_kept.sum())) == len(is_kept):
            return
        holes, last_rows = np.flatnonzero(~is_kept[:kept]), kept + np.flatnonzero(is_kept[kept:])
        inputs = *buffer.observations.values(), *buffer.next_observations.values()
        for column in *inputs, buffer.actions, buffer.rewards, buffer.dones, self._episode_by_row:
            column[holes] = column[last_rows]
        buffer.pos, buffer.full = kept, False
        self._steps = self._steps - (len(is_kept) - kept) if kept else 0

    @property
    def pace(self) -> Pace:
        return Pace(1 / self._steps_per_update, max(self._learning_starts - self._steps, 0))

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


ALGORITHM = Sac
