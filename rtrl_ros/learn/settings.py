"""The hyperparameters that a user may set. The defaults suit a small robot and a CPU."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from rtrl_ros.config.values import Section

DEFAULT_STEPS = 5000
IMAGE_BATCH_SIZE = 32  # convolutions are dear on a CPU
MAX_SEED = (1 << 32) - 1  # numpy's legacy generator, which SB3 seeds

_HORIZON_S = 1.0
_MAX_STEPS = 100_000_000


class _Common(Section):
    layers: list[Annotated[int, Field(ge=1, le=4096)]] = Field([64, 64], min_length=1, max_length=8)
    image_features: int = Field(32, ge=1, le=4096)
    gamma: float = Field(gt=0, lt=1)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    batch_size: int = Field(128, ge=2, le=65536)
    threads: int = Field(1, ge=1, le=256)
    device: Literal["cpu", "cuda"] = "cpu"


class SacSettings(_Common):
    algorithm: Literal["sac"] = "sac"
    tau: float = Field(0.02, gt=0, le=1)
    buffer_size: int = Field(1_000_000, ge=1, le=_MAX_STEPS)
    learning_starts: int = Field(200, ge=1, le=_MAX_STEPS)
    updates_per_step: float | None = Field(None, gt=0, le=1000)


class PpoSettings(_Common):
    algorithm: Literal["ppo"] = "ppo"
    n_steps: int = Field(512, ge=2, le=1_000_000)
    n_epochs: int = Field(10, ge=1, le=1000)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip_range: float = Field(0.2, gt=0)
    ent_coef: float = Field(0.0, ge=0)


Settings = SacSettings | PpoSettings


def choose_settings(algorithm: str, dt: float, chosen: Mapping[str, Any]) -> Settings:
    """The defaults for steps of `dt`, with `chosen` in their place."""
    gamma = round(min(max(1 - dt / _HORIZON_S, 0.95), 0.995), 4)
    model: type[Settings] = SacSettings if algorithm == "sac" else PpoSettings
    try:
        return model.model_validate({"gamma": gamma, **chosen})
    except ValidationError as error:
        problem = error.errors()[0]
        mistake = problem.get("ctx", {}).get("error")
        key = (getattr(mistake, "keys", None) or problem["loc"])[0]
        raise ValueError(f"--hyper {key}, for {algorithm}: {mistake or problem['msg']}") from None
