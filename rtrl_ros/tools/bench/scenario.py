"""What a benchmark's robot sends, and the task that reads it."""

from dataclasses import dataclass, field
from typing import Any

JOINT_STATE, COMMAND = "sensor_msgs/msg/JointState", "std_msgs/msg/Float64MultiArray"


@dataclass(frozen=True)
class Scenario:
    """The first value of each sample is its number, and the agent answers with the newest that it saw."""

    rate_hz: float = 500.0
    dt: float = 0.01
    joints: int = 6
    sensors: int = 1
    window: int = 1
    odometry: bool = False
    """The sensors are nested messages, not joint states."""
    images: bool = False
    """The sensors are cameras, and not joint states. It needs `echoes` off."""
    cameras: int = 0
    frame: tuple[int, int] = (480, 640)
    observed_frame: tuple[int, int] | None = None
    busy_thread: bool = False
    listener: bool = False
    """The robot subscribes to the environment's steps."""
    echoes: bool = True
    """Otherwise the agent answers as it likes, and a command counts as the answer to the last sample."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Top-level keys of the task."""

    @property
    def joint_names(self) -> list[str]:
        return [f"joint_{index}" for index in range(self.joints)]

    def task(self, namespace: str) -> dict[str, Any]:
        sensor: dict[str, Any] = {"type": JOINT_STATE, "joints": self.joint_names, "fields": ["position"]}
        if self.odometry:
            sensor = {"type": "nav_msgs/msg/Odometry", "fields": ["pose.pose", "twist.twist"]}
        if self.images:
            sensor = {"type": "sensor_msgs/msg/Image", "shape": [*self.frame, 3]}
        sensor |= {"window": self.window, "timeout": 5}
        sensors = {f"state_{index}": sensor | {"topic": f"state_{index}"} for index in range(self.sensors)}
        for index in range(self.cameras):
            shape = [*(self.observed_frame or self.frame), 3]
            camera = {"type": "sensor_msgs/msg/Image", "shape": shape, "timeout": 5}
            sensors[f"camera_{index}"] = camera | {"topic": f"camera_{index}"}
        limits = {"low": [-1e7] * self.joints, "high": [1e7] * self.joints}
        actuator = {"topic": "commands", "type": COMMAND, "stop": "zero", **limits}
        task = {"dt": self.dt, "namespace": namespace, "sensors": sensors, "actuators": {"arm": actuator}}
        return task | self.settings
