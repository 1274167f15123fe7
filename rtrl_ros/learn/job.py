"""What an actor is asked to do."""

from typing import Any

from pydantic import BaseModel

from rtrl_ros.learn.settings import AnySettings


class Job(BaseModel):
    """It crosses to a fleet's hosts as JSON."""

    config: dict[str, Any]
    """The task, as `TaskConfig.as_plain` gives it."""
    folder: str
    settings: AnySettings
    seed: int
    steps: int
    """That are still to take."""
    retries: int
    """How many faults in a row are waited out."""
    wait_for_person: bool = False
    """Whether the robot has had an emergency stop, and has not been started since."""
    changed_at: str = ""
    """As in the run's manifest."""
    has_base: bool = False
    """Whether the folder names a policy to correct."""
    encoder: str = ""
    """The file of the cameras' encoder, if the run has one, in hexadecimal."""
    bag_suffix: str = ""
