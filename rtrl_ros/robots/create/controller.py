"""The scripted agents. In the arena, an action is the speed of the left wheel and of the right."""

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


def navigate(observation: np.ndarray) -> np.ndarray:
    """Head the way nearest to the goal's along which the robot fits. An action is a speed and a turn rate."""
    goal, ranges = observation[:2], observation[4:]
    bearings = (np.arange(len(ranges)) + 0.5) * 2 * np.pi / len(ranges) - np.pi
    headings = np.arctan2(goal[1], goal[0]) + np.linspace(-np.pi, np.pi, 73)

    def room(heading: np.ndarray, half_width: float) -> np.ndarray:
        """How far the robot can go along each heading."""
        off = bearings - heading[:, None]
        ahead, aside = ranges * np.cos(off), ranges * np.sin(off)
        return np.where((ahead > 0) & (abs(aside) < half_width), ahead, np.inf).min(axis=1)

    needed = min(np.hypot(*goal) - 0.1, 0.7)
    turns = np.arctan2(np.sin(headings), np.cos(headings))
    blocked = np.maximum(1 - room(headings, 0.28) / needed, 0)
    turn = turns[np.argmin(abs(np.linspace(-np.pi, np.pi, 73)) + 0.3 * abs(turns) + 10 * blocked)]
    speed = min(0.5 * max(1 - abs(turn), 0), max(room(np.zeros(1), 0.21)[0] - 0.2, 0))
    return np.array([speed, np.clip(2.5 * turn, -2, 2)], np.float32)


def _wheels(left: float, right: float) -> np.ndarray:
    return MAX_ACTION * np.array([left, right], np.float32).clip(-1, 1)
