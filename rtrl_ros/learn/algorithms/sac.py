"""Stable-Baselines3's soft actor-critic."""

from typing import Any

from pydantic import Field
from stable_baselines3 import SAC

from rtrl_ros.learn.algorithm import Origin
from rtrl_ros.learn.algorithms._sb3 import Sb3Algorithm, Sb3Policy
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.segment import Pace, Segment
from rtrl_ros.learn.settings import MAX_BUFFER_BYTES, MAX_STEPS, Settings

_LIVE_UPDATES_PER_STEP = 4.0  # robot time is dear, so use the CPU; but do not overfit while the robot rests
_LOCKSTEP_UPDATES_PER_STEP = 1.0
_UPDATES_AT_ONCE = 4


class SacSettings(Settings):
    tau: float = Field(0.02, gt=0, le=1)
    buffer_size: int = Field(1_000_000, ge=1, le=MAX_STEPS)
    learning_starts: int = Field(200, ge=1, le=MAX_STEPS)
    updates_per_step: float | None = Field(None, gt=0, le=1000)


class SacPolicy(Sb3Policy):
    model_class = SAC


class Sac(Sb3Algorithm):
    """Each step earns a number of updates. A learner with too little CPU for them runs flat out."""

    settings_class, policy_class = SacSettings, SacPolicy

    def __init__(self, interface: Interface, settings: SacSettings, seed: int, lockstep: bool) -> None:
        step_bytes = 2 * sum(box.low.nbytes for box in interface.input_space.values())  # type: ignore[attr-defined]
        capacity = min(settings.buffer_size, MAX_BUFFER_BYTES // step_bytes)
        self._build(interface, settings, seed, tau=settings.tau, buffer_size=capacity, ent_coef="auto_0.1")
        default_rate = _LOCKSTEP_UPDATES_PER_STEP if lockstep else _LIVE_UPDATES_PER_STEP
        self._steps_per_update = 1 / (settings.updates_per_step or default_rate)
        self._learning_starts = settings.learning_starts
        self._steps = 0
        self._steps_spent = 0.0
        """How many of the steps have been paid out as updates."""

    def add(self, segment: Segment, origin: Origin) -> None:
        if origin == "fresh":
            self._steps_spent = min(self._steps_spent, self._steps)  # a resumed run may have lost bags
        for step in segment.steps(with_takeovers=True):
            buffer = self.model.replay_buffer
            buffer.add(step.inputs, step.next_inputs, step.action, step.reward, step.terminated, [{}])
            self._steps += 1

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
