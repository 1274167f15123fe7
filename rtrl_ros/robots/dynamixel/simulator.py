"""The servo under a joint_state_broadcaster and an effort controller, alone or with a webcam."""

import math

from rtrl_ros.robots.camera import camera_driver
from rtrl_ros.robots.dynamixel import MODEL
from rtrl_ros.robots.ros2_control import forward_command_controller, joint_state_broadcaster
from rtrl_ros.robots.simulator import Simulator
from rtrl_ros.robots.view import View

# The resolution of the servo's registers.
POSITION_UNIT = math.tau / 4096
VELOCITY_UNIT = 0.229 * math.tau / 60


class Servo(Simulator):
    model_file = MODEL

    def connect(self) -> None:
        self.outputs = [joint_state_broadcaster("joint_states", ["joint1"], 10_000_000, self._registers)]
        self.inputs = [forward_command_controller(self, "forward_effort_controller")]

    def _registers(self) -> tuple[float, float, float]:
        return (
            round(self.data.qpos[0] / POSITION_UNIT) * POSITION_UNIT,
            round(self.data.qvel[0] / VELOCITY_UNIT) * VELOCITY_UNIT,
            self.data.actuator_force[0],
        )


class ServoWithCamera(Servo):
    width, height = 160, 120

    def connect(self) -> None:
        super().connect()
        self._view = View(MODEL, self.width, self.height, smooth=False)
        self.outputs.insert(0, camera_driver(self, self._view, "webcam", "image_raw", 40_000_000))

    def close(self) -> None:
        self._view.close()
