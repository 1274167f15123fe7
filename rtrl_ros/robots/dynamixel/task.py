"""Turn the servo to a target, or follow one, by torque."""

from collections.abc import Generator
from math import cos, sin, tau
from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat

from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.task import Packets
from rtrl_ros.robots.dynamixel import MODEL, SPEED_SCALE
from rtrl_ros.robots.dynamixel.controller import torque_towards
from rtrl_ros.robots.task import RenderedTask, clipped, read_params, symmetric_box


class Params(BaseModel, allow_inf_nan=False):
    target_range: NonNegativeFloat
    free_range: PositiveFloat


class Reacher(RenderedTask):
    model_file = MODEL
    observation_space: spaces.Space = symmetric_box(tau, 4)

    def __init__(self) -> None:
        params = read_params(self.config, Params)
        self.target_range, self.free_range = params.target_range, params.free_range
        self.max_torque = self.config.actuators["servo"].high[0]
        self.goal = self.start_s = 0.0

    def reset(
        self, sensors: Sensors, rng: np.random.Generator, options: dict[str, Any]
    ) -> Generator[Packets, Sensors, None]:
        self.goal = rng.uniform(-self.target_range, self.target_range)
        position, speed = sensors["servo"].values
        while abs(position) > 0.05 or abs(speed) > 0.2:
            sensors = yield {"servo": [torque_towards(-position, speed, self.config.dt)]}
            position, speed = sensors["servo"].values
        self.start_s = sensors.time

    def target(self, time_s: float) -> float:
        return self.goal

    def observe(self, sensors: Sensors) -> Any:
        position, speed = sensors["servo"].values.tolist()
        last_action = sensors.applied[0] / self.max_torque
        return clipped([position, self.target(sensors.time), speed / SPEED_SCALE, last_action], tau)

    def evaluate(self, sensors: Sensors) -> tuple[float, bool]:
        error = self.target(sensors.time) - float(sensors["servo"].values[0])
        return -abs(error) * self.config.dt / 0.04, False

    def actuate(self, action: np.ndarray, sensors: Sensors) -> Packets:
        position = sensors["servo"].values[0]
        if abs(position) > self.free_range:  # so that exploring does not cut episodes short
            return {"servo": [-np.sign(position) * self.max_torque / 2]}
        return {"servo": action}

    def applied_action(self, action: np.ndarray, applied: np.ndarray) -> np.ndarray:
        return applied

    def pose(self, sensors: Sensors) -> tuple[np.ndarray, list[float]]:
        target = self.target(sensors.time)
        return sensors["servo"].position, [0.095 * cos(target), 0.095 * sin(target), 0.051]


class Tracker(Reacher):
    """In 4 s the target moves from one half of the range to the far end of the other."""

    observation_space = symmetric_box(tau, 5)

    def target(self, time_s: float) -> float:
        end = -np.sign(self.goal) * self.target_range
        return self.goal + (end - self.goal) * min((time_s - self.start_s) / 4, 1)

    def observe(self, sensors: Sensors) -> np.ndarray:
        position, *rest = super().observe(sensors).tolist()
        return clipped([position, self.target(sensors.time - self.config.dt), *rest], tau)


class CameraReacher(Reacher):
    """The position is left out of the state: the agent has to see it."""

    def __init__(self) -> None:
        super().__init__()
        frame = spaces.Box(0, 255, self.layouts["camera"].shape, np.uint8)
        self.observation_space = spaces.Dict(state=symmetric_box(tau, 3), camera=frame)

    def observe(self, sensors: Sensors) -> dict[str, np.ndarray]:
        return {"state": super().observe(sensors)[1:], "camera": sensors["camera"].values.copy()}
