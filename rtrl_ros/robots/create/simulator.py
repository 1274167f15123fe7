"""The create_robot driver, with `loop_hz` at the robot's own rate, and standard types for its own."""

from collections.abc import Callable, Sequence
from math import atan2, cos, hypot, pi, radians, remainder, sin, tau
from typing import Any

import mujoco
import numpy as np
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Float32, UInt16, UInt16MultiArray

from rtrl_ros.robots.create import (
    BEAM_BASE,
    FORCE_FIELD,
    GREEN_BUOY,
    MODEL,
    RED_BUOY,
    ROOM_MODEL,
    WHEEL_BASE_M,
)
from rtrl_ros.robots.simulator import Input, Output, Simulator
from rtrl_ros.ros.codec import FieldReader

COMMAND_TIMEOUT_NS = 200_000_000
MAX_WHEEL_SPEED = 0.5
RADIUS_M = 0.17
RECEIVER_AHEAD_M = 0.15
LIGHT_SENSOR_BEARINGS = [radians(degrees) for degrees in (65, 35, 10, -10, -35, -65)]

_WALLS = np.array([0, 1, 0, 0, 0, 0], np.uint8)  # the model's group 1
_ODOMETRY_PATHS = [
    *(f"pose.pose.{name}" for name in ("position.x", "position.y", "orientation.z", "orientation.w")),
    *(f"twist.twist.{name}" for name in ("linear.x", "angular.z")),
]


class Create(Simulator):
    model_file = MODEL
    period_ns = 15_000_000

    def connect(self) -> None:
        self._dock_x, self._dock_y, _ = self.model.site("dock").pos.tolist()
        self._twists = FieldReader("geometry_msgs/msg/Twist", ["linear.x", "angular.z"])
        odometry = Odometry(child_frame_id="base_footprint")
        odometry.header.frame_id = "odom"
        self.outputs = [
            self._output("bumper", UInt16MultiArray(data=[0] * 8), ["data"], self._bumper),
            self._output("ir_omni", UInt16(), ["data"], lambda: [self._infrared_character()]),
            self._output("battery/current", Float32(), ["data"], lambda: [1.25 if self._docked() else -0.25]),
            self._output("odom", odometry, _ODOMETRY_PATHS, self._odometry),
        ]
        self.inputs = [Input("cmd_vel", "geometry_msgs/msg/Twist", QoSProfile(depth=100), self._drive)]

    def place(self) -> None:
        super().place()
        self.data.qpos[:] = self.rng.uniform(-1, 1, 3) * self.config.params.get("start_within", 0)
        self._commanded_ns = self.time_ns

    def before_physics(self) -> None:
        if self.time_ns - self._commanded_ns >= COMMAND_TIMEOUT_NS:
            self.data.ctrl[:] = 0

    def _output(
        self, topic: str, message: Any, fields: list[str], measure: Callable[[], Sequence[float]]
    ) -> Output:
        return Output.of(topic, message, fields, self.period_ns, measure, QoSProfile(depth=30))

    def _drive(self, payload: bytes) -> None:
        forward, turn = self._twists.read(payload)
        fastest_wheel = abs(forward) + abs(turn) * WHEEL_BASE_M / 2
        scale = MAX_WHEEL_SPEED / max(fastest_wheel, MAX_WHEEL_SPEED)
        self.data.ctrl[:] = forward * scale, 0, turn * scale
        self._commanded_ns = self.time_ns

    def _odometry(self) -> list[float]:
        (x, y, heading), (x_speed, y_speed, turn) = self.data.qpos.tolist(), self.data.qvel.tolist()
        forward = x_speed * cos(heading) + y_speed * sin(heading)
        return [x, y, sin(heading / 2), cos(heading / 2), forward, turn]

    def _bumper(self) -> list[float]:
        """The left and right switches, then the six light signals from left to right."""
        x, y, heading = self.data.qpos.tolist()
        bearings = [
            remainder(atan2(contact_y - y, contact_x - x) - heading, tau)
            for contact_x, contact_y, _ in self.data.contact.pos.tolist()
        ]
        left = any(radians(-20) < bearing < radians(80) for bearing in bearings)
        right = any(radians(-80) < bearing < radians(20) for bearing in bearings)
        return [left, right, *(self._light_signal(x, y, heading + side) for side in LIGHT_SENSOR_BEARINGS)]

    def _light_signal(self, x: float, y: float, direction: float) -> float:
        ray, hit = (cos(direction), sin(direction), 0), np.zeros(1, np.int32)
        gap_m = mujoco.mj_ray(self.model, self.data, (x, y, 0.05), ray, _WALLS, True, -1, hit) - RADIUS_M
        return 1.6 / (max(gap_m, 0) + 0.02) ** 2  # at most 4000, of the sensor's 4095

    def _receiver_from_dock(self) -> tuple[float, float]:
        """How far the infrared receiver is in front of the dock, and to the left for one who faces it."""
        x, y, heading = self.data.qpos.tolist()
        receiver_x, receiver_y = x + RECEIVER_AHEAD_M * cos(heading), y + RECEIVER_AHEAD_M * sin(heading)
        return self._dock_x - receiver_x, receiver_y - self._dock_y

    def _infrared_character(self) -> int:
        ahead, left = self._receiver_from_dock()
        overlap, width = 0.01 + 0.03 * ahead, 0.05 + 0.6 * ahead
        beams = (
            GREEN_BUOY * (-overlap < left < width)
            | RED_BUOY * (-width < left < overlap)
            | FORCE_FIELD * (hypot(ahead, left) < 0.35)
        )
        return BEAM_BASE | beams if beams else 0

    def _docked(self) -> bool:
        ahead, left = self._receiver_from_dock()
        return ahead < 0.05 and abs(left) < 0.03 and abs(remainder(self.data.qpos[2], tau)) < radians(20)


class CreateWithLidar(Create):
    """The Create with `loop_hz` at 50 and a lidar on top, in a room with pillars."""

    model_file = ROOM_MODEL
    period_ns = 20_000_000
    beams = 360

    def connect(self) -> None:
        super().connect()
        step = tau / self.beams
        scan = LaserScan(angle_min=-pi, angle_max=pi - step, angle_increment=step, scan_time=0.1)
        scan.range_min, scan.range_max, scan.ranges = 0.15, 12.0, [0.0] * self.beams
        scan.header.frame_id = "laser"
        lidar = Output.of("scan", scan, ["ranges"], 100_000_000, self._scan, qos_profile_sensor_data)
        self.outputs.insert(0, lidar)

    def place(self) -> None:
        """Anywhere that is a hand's breadth from everything."""
        super().place()
        pillars = self.model.body("pillars").id == self.model.geom_bodyid
        while True:
            self.data.qpos[:] = self.rng.uniform(-1, 1, 3) * (1.6, 1.6, pi)
            if np.linalg.norm(self.model.geom_pos[pillars, :2] - self.data.qpos[:2], axis=1).min() > 0.35:
                return

    def _scan(self) -> list[float]:
        x, y, heading = self.data.qpos.tolist()
        angles = heading + np.linspace(-pi, pi, self.beams, endpoint=False)
        rays = np.stack([np.cos(angles), np.sin(angles), np.zeros(self.beams)], axis=1)
        ranges, hits = np.empty(self.beams), np.empty(self.beams, np.int32)
        origin = np.array([x, y, 0.11])
        mujoco.mj_multiRay(
            self.model, self.data, origin, rays.ravel(), _WALLS, True, -1, hits, ranges, None, self.beams, 12
        )
        return (ranges + self.rng.normal(0, 0.005, self.beams)).tolist()
