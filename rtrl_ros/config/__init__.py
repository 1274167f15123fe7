"""The task file: its model, and how it is read."""

from rtrl_ros.config.actuator import ActuatorConfig, Hold
from rtrl_ros.config.load import bundled_tasks, load_config
from rtrl_ros.config.model import TaskConfig
from rtrl_ros.config.sensor import RequireConfig, SensorConfig

__all__ = [
    "ActuatorConfig",
    "Hold",
    "RequireConfig",
    "SensorConfig",
    "TaskConfig",
    "bundled_tasks",
    "load_config",
]
