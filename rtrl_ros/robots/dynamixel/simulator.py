"""The servo under a joint_state_broadcaster and an effort controller, alone or with a webcam."""

import math
from array import array

import numpy as np
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image

from rtrl_ros.robots.dynamixel import MODEL
from rtrl_ros.robots.ros2_control import forward_command_controller, joint_state_broadcaster
from rtrl_ros.robots.simulator import Output, Simulator
from rtrl_ros.robots.view import View
from rtrl_ros.ros.codec import serialize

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
        self._view = View(MODEL, "webcam", self.width, self.height, smooth=False)
        self._view.render(self.data.qpos)  # the first picture takes long: draw it before the clock starts
        camera = Output(
            "image_raw",
            "sensor_msgs/msg/Image",
            40_000_000,
            QoSProfile(depth=10),
            measure=self.data.qpos.copy,
            encode=self._frame,
            slow=True,
        )
        self.outputs.insert(0, camera)

    def close(self) -> None:
        self._view.close()

    def _frame(self, joint_positions: np.ndarray, stamp_ns: int) -> bytes:
        image = Image(height=self.height, width=self.width, encoding="rgb8", step=3 * self.width)
        image.header.frame_id = "camera"
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        image.data = array("B", self._view.render(joint_positions).tobytes())
        return serialize(image)
