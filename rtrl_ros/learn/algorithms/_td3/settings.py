"""The keys of `--hyper`."""

import math
from typing import Any

from pydantic import Field

from rtrl_ros.learn.settings import MAX_STEPS, Rewards, Settings

_UPDATES_PER_SECOND = 150  # of robot time; they take a part of one core
_MOST_UPDATES_PER_STEP = 6
_NOISE_MEMORY_S = 0.1
_HORIZON_S = {"dense": 0.7, "shaped": 5.0, "sparse": 10.0}
"""A short horizon is learned sooner, but a policy would then risk its success to be a little quicker."""
_DWELL_S = 0.5
_LOOKAHEAD_S, _MOST_LOOKAHEAD = 0.4, 100


class Td3Settings(Settings):
    tau: float = Field(0.02, gt=0, le=0.5)
    return_steps: int = Field(ge=1, le=100)
    buffer_size: int = Field(1_000_000, ge=1000, le=MAX_STEPS)
    learning_starts: int = Field(100, ge=1, le=MAX_STEPS)
    updates_per_step: float = Field(gt=0, le=1000)
    pretraining: int = Field(2000, ge=0, le=MAX_STEPS)
    cloning: float = Field(1.0, ge=0)
    pause_weight: float = Field(0.05, ge=0, le=1)
    reinforcement: float = Field(1.0, ge=0)
    noise: float = Field(0.2, ge=0, le=2)
    unguided_noise_factor: float = Field(1.0, ge=0, le=10)
    noise_correlation: float = Field(ge=0, lt=1)
    dwell_steps: int = Field(ge=0)
    switch_lookahead: int = Field(ge=0, le=_MOST_LOOKAHEAD)
    weight_decay: float = Field(0.3, ge=0, le=10)
    averaging: float = Field(0.002, gt=0, le=1)
    whiten: bool
    correction: float = Field(0.5, gt=0, le=2)

    @classmethod
    def defaults(cls, dt: float, rewards: Rewards) -> dict[str, Any]:
        return {
            "layers": [128, 128],
            "batch_size": 64,
            "gamma": round(min(max(1 - dt / _HORIZON_S[rewards], 0.94), 0.995), 4),
            "return_steps": 2 if rewards == "dense" else 3,
            "whiten": rewards == "sparse",  # it helps imitation, but slows learning from a reward that guides
            "updates_per_step": min(round(_UPDATES_PER_SECOND * dt, 4), _MOST_UPDATES_PER_STEP),
            # Where a mistake ends the episode, a policy learns to stand still, and no reset may move it on.
            "unguided_noise_factor": 2.0 if rewards == "shaped" else 1.0,
            "noise_correlation": max(round(math.exp(-dt / _NOISE_MEMORY_S), 5), 0.7),
            "dwell_steps": math.ceil(_DWELL_S / dt),
            "switch_lookahead": min(round(_LOOKAHEAD_S / dt), _MOST_LOOKAHEAD),
        }
