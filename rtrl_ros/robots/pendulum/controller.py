"""The scripted agent: a linear-quadratic regulator, made from the model for the environment's `dt`."""

from typing import Any

import mujoco
import numpy as np

from rtrl_ros.robots.pendulum import MODEL

# The cost of the cart's offset, beside that of the action. Low gains bear the most delay, but with
# much lower ones the cart would reach the end of the rail.
_CART_COST = 0.03


class Regulator:
    def __init__(self, env: Any) -> None:
        self._gains = _optimal_gains(*_linear_step(env.unwrapped.config.dt))

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        angles = np.arctan2(observation[1:3], observation[3:5])
        state = np.concatenate([observation[:1], angles, observation[5:8]])
        return (-self._gains @ state).clip(-1, 1).astype(np.float32)


def _linear_step(dt: float) -> tuple[np.ndarray, np.ndarray]:
    """`a` and `b` such that, near upright, the state after `dt` is `a @ state + b @ action`."""
    model = mujoco.MjModel.from_xml_path(str(MODEL))
    a, b = np.zeros((6, 6)), np.zeros((6, 1))
    mujoco.mjd_transitionFD(model, mujoco.MjData(model), 1e-6, True, a, b, None, None)
    action_held = np.block([[a, b], [np.zeros((1, 6)), np.ones((1, 1))]])
    step = np.linalg.matrix_power(action_held, max(1, round(dt / model.opt.timestep)))
    return step[:6, :6], step[:6, 6:]


def _optimal_gains(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Iterate the Riccati equation until it settles."""
    cost = cost_to_go = np.diag([_CART_COST, 0, 0, 0, 0, 0])
    for _ in range(20_000):
        gains = b.T @ cost_to_go @ a / (1 + b.T @ cost_to_go @ b)
        previous, cost_to_go = cost_to_go, cost + a.T @ cost_to_go @ (a - b @ gains)
        if np.abs(cost_to_go - previous).max() < 1e-7:
            break
    return gains
