"""The standard controllers of ros2_control, for a `Simulator`."""

from collections.abc import Callable, Sequence

from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_system_default
from sensor_msgs.msg import JointState

from rtrl_ros.robots.simulator import Input, Output, Simulator
from rtrl_ros.ros.codec import FieldReader, Template

# The controllers' own subscription keeps one message, but a simulator takes them in batches.
_COMMAND_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


def joint_state_broadcaster(
    topic: str, joints: Sequence[str], period_ns: int, measure: Callable[[], Sequence[float]]
) -> Output:
    """`measure` gives the positions of `joints`, then their velocities, then their efforts."""
    zeros = [0.0] * len(joints)
    message = JointState(name=joints, position=zeros, velocity=zeros, effort=zeros)
    encode = Template(message, ["position", "velocity", "effort"]).encode
    return Output(topic, "sensor_msgs/msg/JointState", period_ns, qos_profile_system_default, measure, encode)


def forward_command_controller(simulator: Simulator, name: str) -> Input:
    """One value for each of the model's actuators. It holds for ever, and so outlasts a bad message."""
    type_name = "std_msgs/msg/Float64MultiArray"
    reader = FieldReader(type_name, ["data"], [simulator.model.nu])

    def apply(payload: bytes) -> None:
        simulator.data.ctrl[:] = reader.read(payload)

    return Input(f"{name}/commands", type_name, _COMMAND_QOS, apply)
