"""A position controller for the servo. It drives the resets, and it is the scripted agent."""

from typing import Any

import numpy as np

from rtrl_ros.robots.dynamixel import SPEED_SCALE

INERTIA = 0.012
DAMPING = 0.09
FRICTION = 0.05


def torque_towards(error: float, speed: float, dt: float, target_speed: float = 0.0) -> float:
    """Choose a speed that closes `error`, then a torque that reaches it. Longer steps get softer gains."""
    wanted_speed = target_speed + error / max(0.1, 2.5 * dt)
    friction = 0.9 * FRICTION * np.tanh(wanted_speed / 0.1)
    return DAMPING * wanted_speed + friction + INERTIA * (wanted_speed - speed) / max(0.06, 1.5 * dt)


class Reach:
    def __init__(self, env: Any) -> None:
        self._dt, self._actions = env.unwrapped.config.dt, env.unwrapped.action_space

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        position, target, speed, _ = observation
        return self._action(target - position, speed)

    def _action(self, error: float, observed_speed: float, target_speed: float = 0.0) -> np.ndarray:
        torque = torque_towards(error, observed_speed * SPEED_SCALE, self._dt, target_speed)
        return np.clip(torque, self._actions.low, self._actions.high).astype(np.float32)


class Track(Reach):
    def __call__(self, observation: np.ndarray) -> np.ndarray:
        position, previous_target, target, speed, _ = observation
        return self._action(target - position, speed, (target - previous_target) / self._dt)


class ReachBySight(Reach):
    """It finds the orange pointer in the newest frame. The camera looks down, with angle 0 at the bottom."""

    AXIS = (0.416, 0.5)  # where the servo's axis is, as fractions of the frame's height and width

    def __call__(self, observation: Any) -> np.ndarray:
        frame = observation["camera"][..., -3:].astype(int)
        rows, columns = np.nonzero(frame[..., 0] - frame[..., 2] > 60)
        if not len(rows):
            return np.zeros(1, np.float32)
        down, right = np.array([rows.mean(), columns.mean()]) + 0.5 - np.multiply(self.AXIS, frame.shape[:2])
        target, speed, _ = observation["state"]
        return self._action(target - np.arctan2(right, down), speed)
