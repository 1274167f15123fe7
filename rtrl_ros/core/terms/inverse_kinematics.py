"""Differential inverse kinematics, by damped least squares within the joints' limits."""

import math

import numpy as np

from rtrl_ros.core.terms.geometry import Vector, displacement, shrunk
from rtrl_ros.core.terms.kinematics import Chain

_MOST_ITERATIONS = 3
_CLOSE_M = 5e-5
_EYE = np.eye(3)


class InverseKinematics:
    """An arm of six joints or more keeps its orientation, and stops where it cannot.

    With fewer, the position comes first, and the orientation gets the freedom that is left.
    """

    def __init__(self, chain: Chain, moved_joints: int) -> None:
        self._chain, self._position_first = chain, moved_joints < 6
        self._metres_a_radian = chain.reach_m * (0.02 if self._position_first else 0.5)
        self._least_gain_m = 0.01 * self._metres_a_radian  # for each radian that the joints move
        self._weights = np.array([1.0] * 3 + [self._metres_a_radian] * 3)

    def change(
        self, positions: np.ndarray, target: Vector, least: np.ndarray, most: np.ndarray, largest: np.ndarray
    ) -> np.ndarray:
        """A change of `positions` that brings the link nearer to `target`, or none.

        A joint stops at `least` or `most`, and the others make up for it. `largest` slows all joints alike.
        """
        change, now = np.zeros(len(positions)), positions.tolist()
        error, distance = self._error(now, target)
        for _ in range(_MOST_ITERATIONS):
            step = self._bounded_step(
                self._chain.jacobian(now), np.array(error), least - change, most - change
            )
            for share in (
                1.0,
                0.25,
            ):  # a step that overshoots would make the arm shake at the edge of its reach
                tried = shrunk(change + share * step, largest)
                now = (positions + tried).tolist()
                error, remaining = self._error(now, target)
                if distance - remaining > self._least_gain_m * math.dist(tried.tolist(), change.tolist()):
                    break
            else:
                break
            change, gained, distance = tried, distance - remaining, remaining
            if min(distance, gained) < _CLOSE_M:
                break
        return change

    def _error(self, positions: list[float], target: Vector) -> tuple[list[float], float]:
        error = displacement(self._chain.pose(positions), target)
        return error, math.hypot(*error[:3], self._metres_a_radian * math.hypot(*error[3:]))

    def _bounded_step(
        self, jacobian: np.ndarray, error: np.ndarray, least: np.ndarray, most: np.ndarray
    ) -> np.ndarray:
        stopped, is_free = np.zeros(len(least)), least < most
        while True:
            wanted = stopped + self._step(jacobian * is_free, error - jacobian @ stopped)
            step = np.minimum(np.maximum(wanted, least), most)
            if not (passes := (step != wanted) & is_free).any():
                return step
            stopped, is_free = np.where(passes, step, stopped), is_free & ~passes

    def _step(self, jacobian: np.ndarray, error: np.ndarray) -> np.ndarray:
        if not self._position_first:
            jacobian, error = jacobian * self._weights[:, None], error * self._weights
            gram = jacobian @ jacobian.T
            gram.flat[::7] += self._damping(error)
            return np.linalg.solve(gram, error) @ jacobian
        gram = jacobian @ jacobian.T
        reachable = gram[:3, :3] @ np.linalg.solve(gram[:3, :3] + self._damping(error[:3]) * _EYE, error[:3])
        gram.flat[::7] += (1e-7,) * 3 + (0.25 * math.hypot(*error[3:].tolist()) + 2e-3,) * 3
        return np.linalg.solve(gram, np.concatenate((reachable, error[3:]))) @ jacobian

    def _damping(self, error: np.ndarray) -> float:
        """It grows with the error, so an arm that cannot reach its target comes to rest."""
        return 0.1 * self._chain.reach_m * math.hypot(*error.tolist()) + 1e-6
