"""Simulators that own the main loop and call us once a frame."""

from rtrl_ros.frames.agent import Report, Restart, Step
from rtrl_ros.frames.env import FrameEnv
from rtrl_ros.frames.simulator import Simulator

__all__ = ["FrameEnv", "Report", "Restart", "Simulator", "Step"]
