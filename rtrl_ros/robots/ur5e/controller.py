"""The scripted agents. Each sees only the observation and keeps no state, so it can take over at any step."""

from typing import Any

import numpy as np

from rtrl_ros.robots.ur5e import PICK_MODEL

OPEN, CLOSE = -1, 1
CUBE_CENTRE_HEIGHT_M = 0.02


def pick(observation: np.ndarray) -> np.ndarray:
    return _pick(observation, gap=observation[8:11])


class PickBySight:
    """It finds the orange cube in the wrist camera's frame, or else in the front camera's."""

    def __init__(self, env: Any) -> None:
        import mujoco

        from rtrl_ros.robots.ur5e.simulator import PickCell

        # The model stands in for the cameras' calibration.
        self._model = mujoco.MjModel.from_xml_path(str(PICK_MODEL))
        self._at_home = mujoco.MjData(self._model)
        self._at_home.qpos[:6] = PickCell.home
        mujoco.mj_forward(self._model, self._at_home)

    def __call__(self, observation: Any) -> np.ndarray:
        state = observation["state"]
        tool = state[:3]
        cube = self._locate(observation["wrist"], "tool_camera", tool - self._at_home.site("tcp").xpos)
        if cube is None:
            cube = self._locate(observation["front"], "front", np.zeros(3))
        return _pick(state, gap=np.array([0, 0, 0.1]) if cube is None else cube - tool)

    def _locate(self, frame: np.ndarray, name: str, moved: np.ndarray) -> np.ndarray | None:
        """Where a cube on the table would be, to look like this to a camera that has `moved` from home."""
        rows, columns = np.nonzero(frame[..., 0].astype(int) - frame[..., 2] > 40)
        if len(rows) < 4:
            return None
        down, right = (np.array([rows.mean(), columns.mean()]) + 0.5) / frame.shape[:2] * 2 - 1
        camera, half_width = (
            self._at_home.camera(name),
            np.tan(np.radians(self._model.camera(name).fovy[0]) / 2),
        )
        ray = camera.xmat.reshape(3, 3) @ (right * half_width, -down * half_width, -1)
        origin = camera.xpos + moved
        return origin + ray * (CUBE_CENTRE_HEIGHT_M - origin[2]) / ray[2]


def _pick(state: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Come down on the cube through a funnel, close the fingers, and lift."""
    finger, last_grip = state[3], state[7]
    if last_grip > 0 and 0.01 < finger < 0.025:  # the cube is between the fingers
        return np.array([0, 0, 1, CLOSE], np.float32)
    aside = np.hypot(gap[0], gap[1])
    hover = np.clip(2 * (aside - 0.01), 0, 0.07)
    move = np.clip((gap + np.array([0, 0, hover])) / 0.03, -1, 1)
    grip = CLOSE if aside < 0.015 and abs(gap[2]) < 0.012 and finger < 0.025 else OPEN
    return np.array([*move, grip], np.float32)


def insert(observation: np.ndarray) -> np.ndarray:
    """Press down gently, and give way to the sideways force: the hole's rim pushes the peg's nose inwards."""
    height_cm, force = observation[2], 10 * observation[3:6]
    push_x, push_y, push_up = -force[1], -force[0], -force[2]  # from the tool's axes to the base's
    down = min((12 - push_up) / 20, 0.6) if height_cm < 0.8 else 1
    aside = np.clip([0.08 * push_x, 0.08 * push_y], -0.5, 0.5)
    return np.clip([*aside, -down], -1, 1).astype(np.float32)
