"""An e-Series arm whose program is running, with its trajectory controller active, in two work cells."""

from typing import ClassVar

import mujoco
import numpy as np
from geometry_msgs.msg import PoseStamped, WrenchStamped

from rtrl_ros.robots.camera import camera_driver
from rtrl_ros.robots.ros2_control import (
    JointTrajectoryController,
    forward_command_controller,
    joint_state_broadcaster,
)
from rtrl_ros.robots.simulator import Output, Service, Simulator
from rtrl_ros.robots.ur5.simulator import PROGRAM_RUNNING
from rtrl_ros.robots.ur5e import INSERT_MODEL, PICK_MODEL
from rtrl_ros.robots.view import View

PERIOD_NS = 10_000_000


class Cell(Simulator):
    """The service `move_part` stands in for a person, who moves the part once the tool is out of the way."""

    home: ClassVar[tuple[float, ...]]
    clear_height_m: ClassVar[float]

    def connect(self) -> None:
        joints = [self.model.joint(index).name for index in range(self.model.nu)]
        self._arm = JointTrajectoryController(self, "scaled_joint_trajectory_controller", joints[:6])
        fields = self.data.qpos, self.data.qvel, self.data.qfrc_actuator

        def joint_states() -> list[float]:
            return [value for field in fields for value in field[: len(joints)].tolist()]

        self.outputs = [
            PROGRAM_RUNNING,
            joint_state_broadcaster("joint_states", joints, PERIOD_NS, joint_states),
        ]
        self.inputs = [self._arm.input]
        self.services = [Service("move_part", self._ask_to_move_part)]

    def move_part(self) -> None:
        raise NotImplementedError

    def place(self) -> None:
        super().place()
        self.data.qpos[:6] = self.home
        self._arm.hold(self.data.qpos[:6])
        self.move_part()
        self._asked_to_move_part = False
        mujoco.mj_forward(self.model, self.data)

    def before_physics(self) -> None:
        self._arm.update()
        if self._asked_to_move_part and self.data.site("tcp").xpos[2] > self.clear_height_m:
            self._asked_to_move_part = False
            self.move_part()

    def _ask_to_move_part(self) -> None:
        self._asked_to_move_part = True

    def _publish_first(self, output: Output) -> None:
        """A step ends on the joint states, and should see all that was measured at the same time."""
        self.outputs.insert(0, output)


class PickCell(Cell):
    """A gripper under a forward controller, and a tracker that publishes the cube's pose."""

    model_file = PICK_MODEL
    home = (-0.2699, -1.4835, 1.9784, -2.0657, -1.5708, -0.2699)
    clear_height_m = 0.07

    def connect(self) -> None:
        super().connect()
        self._cube = self.data.joint("cube")
        message = PoseStamped()
        message.header.frame_id = "base_link"
        self._publish_first(Output.of("cube/pose", message, ["pose"], 20_000_000, self._cube_pose))
        self.inputs.append(forward_command_controller(self, "gripper_controller", slice(6, 7)))

    def move_part(self) -> None:
        self._cube.qpos = *self.rng.uniform((0.4, -0.15), (0.6, 0.15)), 0.02, 1, 0, 0, 0
        self._cube.qvel = 0

    def _cube_pose(self) -> list[float]:
        x, y, z, w, *axis = self._cube.qpos.tolist()
        return [x, y, z, *axis, w]


class PickCellWithCameras(PickCell):
    size = 128

    def connect(self) -> None:
        super().connect()
        self._view = View(self.model_file, self.size, self.size, smooth=False)
        for camera, topic in ("tool_camera", "wrist_camera/image_raw"), ("front", "front_camera/image_raw"):
            self._publish_first(camera_driver(self, self._view, camera, topic, 100_000_000))

    def close(self) -> None:
        self._view.close()


class InsertCell(Cell):
    """The arm's own force sensor. No topic tells where the hole is."""

    model_file = INSERT_MODEL
    home = (-0.2699, -1.3544, 2.0894, -2.3057, -1.5708, -0.2699)
    clear_height_m = 0.045
    noise = np.array([0.2, 0.2, 0.2, 0.01, 0.01, 0.01])  # N and N·m

    def connect(self) -> None:
        super().connect()
        message = WrenchStamped()
        message.header.frame_id = "tool0"
        topic = "force_torque_sensor_broadcaster/wrench"
        self._publish_first(Output.of(topic, message, ["wrench"], PERIOD_NS, self._wrench))

    def move_part(self) -> None:
        self.data.mocap_pos[0, :2] = np.add((0.5, 0), self.rng.uniform(-0.005, 0.005, 2))

    def _wrench(self) -> list[float]:
        # MuJoCo gives what the arm does to the tool, and the driver what the world does to it.
        return (self.noise * self.rng.standard_normal(6) - self.data.sensordata).tolist()
