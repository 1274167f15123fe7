"""The agent's process: `RealTimeEnv`, its run modes, its node, and the back end of a live robot."""

from rtrl_ros.env.real_time_env import RealTimeEnv

__all__ = ["RealTimeEnv"]
