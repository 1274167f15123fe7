"""A CB3 arm whose program is running, with the forward_velocity_controller active."""

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from rtrl_ros.robots.ros2_control import forward_command_controller, joint_state_broadcaster
from rtrl_ros.robots.simulator import Output, Simulator
from rtrl_ros.robots.ur5 import MODEL
from rtrl_ros.ros.codec import serialize

UPRIGHT = (0, -1.571, 0, -1.571, 0, 0)  # where a task that has no home finds the arm
PROGRAM_RUNNING = Output(
    "io_and_status_controller/robot_program_running",
    "std_msgs/msg/Bool",
    None,
    QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    measure=lambda: Bool(data=True),
    encode=lambda message, stamp_ns: serialize(message),
)


class UR5(Simulator):
    model_file = MODEL

    def connect(self) -> None:
        # Commands go from the base outwards, but the states come sorted by name, elbow first.
        names = sorted(self.model.joint(index).name for index in range(self.model.njnt))
        order = [self.model.joint(name).id for name in names]
        fields = self.data.qpos, self.data.qvel, self.data.qfrc_actuator

        def joint_states() -> list[float]:
            return [field[index] for field in fields for index in order]

        self.outputs = [
            PROGRAM_RUNNING,
            joint_state_broadcaster("joint_states", names, 8_000_000, joint_states),
        ]
        self.inputs = [forward_command_controller(self, "forward_velocity_controller")]

    def place(self) -> None:
        super().place()
        self.data.qpos[:] = self.config.params.get("home", UPRIGHT)
