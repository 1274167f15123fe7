"""What an actor is asked to do."""

from typing import Any

from pydantic import BaseModel, Field

from rtrl_ros.learn.settings import Settings


class Job(BaseModel):
    config: dict[str, Any]
    """The task, as `TaskConfig.as_plain` gives it."""
    folder: str
    settings: Settings = Field(discriminator="algorithm")
    seed: int
    steps: int
    retries: int
    bag_suffix: str = ""
