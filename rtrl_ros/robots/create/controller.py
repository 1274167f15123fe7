"""The scripted agents. An action is the speed of the left wheel and of the right."""

from typing import Any

import numpy as np

from rtrl_ros.robots.create import MAX_ACTION


def avoid_walls(observation: np.ndarray) -> np.ndarray:
    """Drive straight on, and turn left the more sharply the nearer a wall is."""
    nearest = observation[:6].min()
    return _wheels(np.interp(nearest, [0.15, 0.35], [-1, 1]), 1)


class Dock:
    """Steer along the line where the two buoys overlap. After a miss, back away and try again."""

    def __init__(self, env: Any) -> None:
        self._dt = env.unwrapped.config.dt
        self._retreat_s = 0.0

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        (green, _, red), bumps, charging = observation[6:9], observation[15:17], observation[17]
        if charging:
            return _wheels(0, 0)
        if bumps.any():
            self._retreat_s = 2.5
        if self._retreat_s > 0:
            self._retreat_s -= self._dt
            return _wheels(-1, -0.7)  # on a curve, so as not to miss in the same way again
        if not green and not red:
            return _wheels(-1, 1) if observation[1:5].min() < 0.5 else _wheels(1, 1)
        turn_left = 0.8 * (red - green)
        return _wheels(0.8 - turn_left, 0.8 + turn_left)


def _wheels(left: float, right: float) -> np.ndarray:
    return MAX_ACTION * np.array([left, right], np.float32).clip(-1, 1)
