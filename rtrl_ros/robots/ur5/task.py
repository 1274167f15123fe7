"""Bring the fingertip to a target, by joint velocities."""

from collections.abc import Generator
from math import exp, hypot, tau
from typing import Any

import numpy as np

from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.task import Packets
from rtrl_ros.robots.task import RenderedTask, clipped, symmetric_box
from rtrl_ros.robots.ur5 import MODEL, OFFSET_SCALE_M
from rtrl_ros.robots.ur5.kinematics import sample_fingertip
from rtrl_ros.robots.ur5.workspace import Workspace


class Reacher(RenderedTask):
    model_file = MODEL

    def __init__(self) -> None:
        self.workspace = Workspace(self.config)
        self.joints, self.axes = self.workspace.joints, self.workspace.axes
        self.observation_space = symmetric_box(2 * tau, 3 * len(self.joints) + len(self.axes))
        self.action_space = symmetric_box(self.workspace.max_speed, len(self.joints))
        self.target = np.zeros(3)

    def reset(
        self, sensors: Sensors, rng: np.random.Generator, options: dict[str, Any]
    ) -> Generator[Packets, Sensors, None]:
        self.target = self.workspace.draw_target(rng)
        home, every_joint = self.workspace.home, np.arange(6)
        while np.abs(sensors["arm"].position - home).max() > 0.005:
            sensors = yield {
                "arm": self.workspace.velocity_towards(home, sensors["arm"].position, every_joint)
            }

    def observe(self, sensors: Sensors) -> np.ndarray:
        arm, joints, max_speed = sensors["arm"], self.joints, self.workspace.max_speed
        parts = (
            (arm.position - self.workspace.home)[joints],
            arm.velocity[joints] / max_speed,
            self._offset(sensors) / OFFSET_SCALE_M,
            sensors.applied[joints] / max_speed,
        )
        return clipped(np.concatenate(parts), 2 * tau)

    def evaluate(self, sensors: Sensors) -> tuple[float, bool]:
        distance = hypot(*self._offset(sensors).tolist())
        return (exp(-(distance**2) / 0.01) - distance) * self.config.dt / 0.008, False

    def actuate(self, action: np.ndarray, sensors: Sensors) -> Packets:
        velocities = np.zeros(6)
        velocities[self.joints] = action
        return {"arm": velocities}

    def applied_action(self, action: np.ndarray, applied: np.ndarray) -> np.ndarray:
        return applied[self.joints]

    def pose(self, sensors: Sensors) -> tuple[np.ndarray, np.ndarray]:
        return sensors["arm"].position, self.target

    def _offset(self, sensors: Sensors) -> np.ndarray:
        return (sample_fingertip(sensors["arm"]) - self.target)[self.axes]
