"""A live ROS 2 robot as a Gymnasium environment."""

import sys
from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from rtrl_ros.errors import ConfigError, EmergencyStop, RobotFault
from rtrl_ros.registry import register_environments
from rtrl_ros.system.ros_wheels import MiddlewareCheck

if TYPE_CHECKING:
    from rtrl_ros.core.communicator import Communicator
    from rtrl_ros.core.task import Task
    from rtrl_ros.core.terms.action_term import ActionTerm
    from rtrl_ros.core.terms.ends import End
    from rtrl_ros.core.terms.signals import Signal
    from rtrl_ros.env import RealTimeEnv
    from rtrl_ros.ipc.buffer import SharedBuffer
    from rtrl_ros.remote.client import connect

__version__ = "0.1.0"
__all__ = [
    "ActionTerm",
    "Communicator",
    "ConfigError",
    "EmergencyStop",
    "End",
    "RealTimeEnv",
    "RobotFault",
    "SharedBuffer",
    "Signal",
    "Task",
    "connect",
]

# Lets a checkout in the current directory find the generated `msg` of the installed copy.
__path__ = extend_path(__path__, __name__)

# Imported on first use: a remote agent has no ROS, and `rtrl --help` has no time.
_HOMES = {
    "ActionTerm": "core.terms.action_term",
    "Communicator": "core.communicator",
    "End": "core.terms.ends",
    "RealTimeEnv": "env",
    "SharedBuffer": "ipc.buffer",
    "Signal": "core.terms.signals",
    "Task": "core.task",
    "connect": "remote.client",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtrl_ros' has no attribute '{name}'")
    return getattr(import_module(f"rtrl_ros.{_HOMES[name]}"), name)


register_environments()
sys.meta_path.insert(0, MiddlewareCheck())
