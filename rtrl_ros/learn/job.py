"""What an actor is asked to do."""

from typing import Any

from pydantic import BaseModel, Field

from rtrl_ros.learn.settings import Settings


class Job(BaseModel):
    """It crosses to a fleet's hosts as JSON."""

    config: dict[str, Any]
    """The task, as `TaskConfig.as_plain` gives it."""
    folder: str
    settings: Settings = Field(discriminator="algorithm")
    seed: int
    steps: int
    """That are still to take."""
    retries: int
    """How many faults in a row are waited out."""
    bag_suffix: str = ""
