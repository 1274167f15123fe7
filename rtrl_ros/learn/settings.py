"""The hyperparameters that all algorithms share. The defaults suit a small robot and a CPU."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.values import Section
from rtrl_ros.learn.algorithms import algorithm_named

DEFAULT_STEPS = 5000
IMAGE_BATCH_SIZE = 32  # convolutions are dear on a CPU
MAX_SEED = (1 << 32) - 1  # numpy's legacy generator, which SB3 seeds

MAX_STEPS = 100_000_000
MAX_BUFFER_BYTES = 4 << 30

_HORIZON_S = 1.0

Rewards = Literal["dense", "shaped", "sparse"]
"""Dense: a task has no success to reach. Shaped: it has, and rewards the way there. Sparse: only the end."""


def rewards_of(config: TaskConfig) -> Rewards:
    return "dense" if not config.knows_success else "shaped" if config.reward else "sparse"


class Settings(Section):
    """An algorithm's subclass adds its own."""

    algorithm: str
    layers: list[Annotated[int, Field(ge=1, le=4096)]] = Field([64, 64], min_length=1, max_length=8)
    image_features: int = Field(32, ge=1, le=4096)
    gamma: float = Field(gt=0, lt=1)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    batch_size: int = Field(128, ge=2, le=65536)
    threads: int = Field(1, ge=1, le=256)
    device: Literal["cpu", "cuda"] = "cpu"

    @classmethod
    def defaults(cls, dt: float, rewards: Rewards) -> dict[str, Any]:
        """Those that depend on the length of a step, or on how the task rewards."""
        return {"gamma": round(min(max(1 - dt / _HORIZON_S, 0.95), 0.995), 4)}


def _of_their_algorithm(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return algorithm_named(value.get("algorithm", "")).settings_class.model_validate(value)


AnySettings = SerializeAsAny[Annotated[Settings, BeforeValidator(_of_their_algorithm)]]
"""A field that holds the settings of whichever algorithm they name."""


def choose_settings(
    algorithm: str, dt: float, chosen: Mapping[str, Any], rewards: Rewards = "dense"
) -> Settings:
    """The defaults for steps of `dt`, with `chosen` in their place."""
    defaults = algorithm_named(algorithm).settings_class.defaults(dt, rewards)
    try:
        return _of_their_algorithm({**defaults, **chosen, "algorithm": algorithm})
    except ValidationError as error:
        problem = error.errors()[0]
        mistake = problem.get("ctx", {}).get("error")
        key = (getattr(mistake, "keys", None) or problem["loc"])[0]
        raise ValueError(f"--hyper {key}, for {algorithm}: {mistake or problem['msg']}") from None
