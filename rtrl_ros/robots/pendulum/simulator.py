"""The cart and the rod are separate devices, each with its own topic and rate."""

from rtrl_ros.robots.pendulum import MODEL
from rtrl_ros.robots.ros2_control import forward_command_controller, joint_state_broadcaster
from rtrl_ros.robots.simulator import Service, Simulator


class Pendulum(Simulator):
    model_file = MODEL

    def connect(self) -> None:
        # As in Gymnasium, a joint's effort is the force of its end stop.
        position, velocity, effort = self.data.qpos, self.data.qvel, self.data.qfrc_constraint

        def cart() -> tuple[float, ...]:
            return position[0], velocity[0], effort[0]

        def rod() -> tuple[float, ...]:
            return position[1], position[2], velocity[1], velocity[2], effort[1], effort[2]

        self.outputs = [
            joint_state_broadcaster("cart/joint_states", ["slider"], 2_000_000, cart),
            joint_state_broadcaster("rod/joint_states", ["lower_hinge", "upper_hinge"], 5_000_000, rod),
        ]
        self.inputs = [forward_command_controller(self, "cart")]
        self.services = [Service("stand_up", self.place)]

    def place(self) -> None:
        super().place()
        # Half of Gymnasium's spread: in real time it has begun to fall before the first action.
        self.data.qpos[:] = self.rng.uniform(-0.05, 0.05, 3)
        self.data.qvel[:] = self.rng.normal(0, 0.05, 3)
