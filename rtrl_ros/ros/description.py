"""What is latched on the task topic."""

import json

from rtrl_ros import __version__
from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.steps import FORMAT_VERSION


def describe(config: TaskConfig, run: str, seed: int) -> str:
    """All that a replay must know of a run, as JSON. `config` has absolute names."""
    versions = {"format": FORMAT_VERSION, "version": __version__}
    return json.dumps(versions | {"run": run, "seed": seed, "task": config.as_plain()})
