"""The standard controllers of ros2_control, for a `Simulator`."""

from collections.abc import Callable, Sequence

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from rtrl_ros.robots.simulator import Input, Output, Simulator
from rtrl_ros.ros.codec import FieldReader, Malformed

# The controllers' own subscription keeps one message, but a simulator takes them in batches.
_COMMAND_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


def joint_state_broadcaster(
    topic: str, joints: Sequence[str], period_ns: int, measure: Callable[[], Sequence[float]]
) -> Output:
    """`measure` gives the positions of `joints`, then their velocities, then their efforts."""
    zeros = [0.0] * len(joints)
    message = JointState(name=joints, position=zeros, velocity=zeros, effort=zeros)
    return Output.of(topic, message, ["position", "velocity", "effort"], period_ns, measure)


def forward_command_controller(simulator: Simulator, name: str, actuators: slice = slice(None)) -> Input:
    """One value for each of the model's `actuators`. It holds for ever, and so outlasts a bad message."""
    type_name = "std_msgs/msg/Float64MultiArray"
    controls = simulator.data.ctrl[actuators]
    reader = FieldReader(type_name, ["data"], [len(controls)])

    def apply(payload: bytes) -> None:
        controls[:] = reader.read(payload)

    return Input(f"{name}/commands", type_name, _COMMAND_QOS, apply)


class JointTrajectoryController:
    """Moves the model's first actuators, at a steady speed, to a trajectory's first point. Then it holds.

    The simulator calls `hold` once it has placed the robot, and `update` in `before_physics`.
    """

    def __init__(self, simulator: Simulator, name: str, joints: Sequence[str]) -> None:
        self._simulator, self._joints = simulator, joints
        self._controls = simulator.data.ctrl[: len(joints)]
        type_name = "trajectory_msgs/msg/JointTrajectory"
        due = [f"points[0].time_from_start.{part}" for part in ("sec", "nanosec")]
        self._reader = FieldReader(type_name, ["points[0].positions", *due], [len(joints), 1, 1])
        self.input = Input(f"{name}/joint_trajectory", type_name, _COMMAND_QOS, self._follow)

    def hold(self, positions: np.ndarray) -> None:
        self._controls[:] = positions
        self._move_to(positions.copy(), 0)

    def update(self) -> None:
        elapsed_ns = self._simulator.time_ns + self._simulator.timestep_ns - self._start_ns
        self._controls[:] = self._start + self._way * min(elapsed_ns / self._duration_ns, 1)

    def _follow(self, payload: bytes) -> None:
        *positions, seconds, nanoseconds = self._reader.read(payload)
        names = deserialize_message(payload, JointTrajectory).joint_names
        if sorted(names) != sorted(self._joints):
            raise Malformed("a trajectory must name all the controller's joints")
        goal = np.array([positions[names.index(joint)] for joint in self._joints])
        self._move_to(goal, seconds * 1e9 + nanoseconds)

    def _move_to(self, goal: np.ndarray, duration_ns: float) -> None:
        self._start, self._way = self._controls.copy(), goal - self._controls
        self._start_ns, self._duration_ns = self._simulator.time_ns, max(duration_ns, 1)
