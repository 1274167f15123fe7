"""Where the task file lets the arm be, and how to move it without leaving."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from rtrl_ros.config import TaskConfig
from rtrl_ros.robots.task import read_params
from rtrl_ros.robots.ur5.kinematics import fingertip, jacobian

_TARGET_MARGIN = 0.03  # of metres and radians alike, so that hovering at a target ends no episode
_PATH_MARGIN = 0.015
_MAX_DRAWS = 100_000


class Params(BaseModel, allow_inf_nan=False):
    home: list[float] = Field(min_length=6, max_length=6)
    joints: list[Literal[0, 1, 2, 3, 4, 5]] = Field(min_length=1)
    axes: list[Literal[0, 1, 2]] = Field(min_length=1)


class Workspace:
    """Nine ranges: three for the fingertip, then one for each joint."""

    def __init__(self, config: TaskConfig) -> None:
        self._config = config
        bounds, arm = config.sensors["arm"].bounds, config.actuators["arm"]
        self.low, self.high = np.full(9, -np.pi), np.full(9, np.pi)
        for name, ranges in ("fingertip", slice(0, 3)), ("position", slice(3, 9)):
            if bound := bounds.get(name):
                self.low[ranges] = bound.low or self.low[ranges]
                self.high[ranges] = bound.high or self.high[ranges]
        params = read_params(config, Params)
        self.home, self.joints, self.axes = (
            np.array(params.home),
            np.array(params.joints),
            np.array(params.axes),
        )
        self.max_speed = min(arm.high)
        self._max_acceleration = min(arm.max_rate or [1.4])
        self._response_s = max(0.1, 2.5 * config.dt)
        if not self.contains(self.home):
            raise config.error("lies outside the arm's bounds", "params", "home")

    def contains(self, angles: np.ndarray, margin: float = 0.0) -> bool:
        values = np.array([*fingertip(angles.tolist()), *angles])
        return bool(np.all((self.low + margin <= values) & (values <= self.high - margin)))

    def draw_target(self, rng: np.random.Generator) -> np.ndarray:
        """The fingertip's place in a random pose of the moving joints."""
        angles = self.home.copy()
        for _ in range(_MAX_DRAWS):
            angles[self.joints] = rng.uniform(self.low[3:], self.high[3:])[self.joints]
            if self.contains(angles, _TARGET_MARGIN):
                return np.array(fingertip(angles.tolist()))
        raise self._config.error("leave no room for a target", "sensors", "arm", "bounds")

    def velocity_towards(self, goal: np.ndarray, angles: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """Velocities for `joints` that head straight for `goal`, but slide along any bound in the way."""
        error = (goal - angles)[joints]
        distance = max(np.abs(error).max(), 1e-9)
        braking_speed = np.sqrt(self._max_acceleration * distance)
        velocity = error / distance * min(self.max_speed, braking_speed, distance / self._response_s)

        values = np.array([*fingertip(angles.tolist()), *angles])
        rates = np.vstack([jacobian(angles), np.eye(6)])[:, joints]
        outwards = np.vstack([rates, -rates])
        room = np.concatenate([self.high - values, values - self.low]) - _PATH_MARGIN
        allowed = np.maximum(room / (3 * self._response_s), -0.02)  # where there is no room, creep back in
        for _ in range(10):
            excess = outwards @ velocity - allowed
            worst = excess.argmax()
            if excess[worst] < 1e-4:
                break
            velocity -= outwards[worst] * excess[worst] / (outwards[worst] @ outwards[worst] + 1e-4)
        return velocity / max(1, np.abs(velocity).max() / self.max_speed)
