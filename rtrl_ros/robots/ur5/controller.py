"""The scripted agent: inverse kinematics, then a straight line in joint space."""

from typing import Any

import numpy as np

from rtrl_ros.robots.ur5 import OFFSET_SCALE_M
from rtrl_ros.robots.ur5.kinematics import fingertip, jacobian
from rtrl_ros.robots.ur5.workspace import Workspace


class Reach:
    def __init__(self, env: Any) -> None:
        self._workspace = Workspace(env.unwrapped.config)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        workspace = self._workspace
        joints, axes = workspace.joints, workspace.axes
        angles = workspace.home.copy()
        angles[joints] += observation[: len(joints)]
        offset = observation[2 * len(joints) : -len(joints)] * OFFSET_SCALE_M
        target = np.take(fingertip(angles.tolist()), axes) - offset

        goal = angles.copy()
        for _ in range(4):  # damped least squares, which stays calm near a straight elbow
            rates = jacobian(goal)[axes][:, joints]
            error = target - np.take(fingertip(goal.tolist()), axes)
            goal[joints] += rates.T @ np.linalg.solve(rates @ rates.T + 0.01 * np.eye(len(axes)), error)
        return workspace.velocity_towards(goal, angles, joints).astype(np.float32)
