"""The environment's own node: it publishes the steps, and stops the robot if the communicators cannot."""

import contextlib
import threading
import uuid
from collections import deque

from rclpy._rclpy_pybind11 import RCLError
from rclpy.duration import Duration
from std_msgs.msg import String

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.step_record import StepRecord
from rtrl_ros.core.task import Task
from rtrl_ros.env.backup_stop import BackupStop
from rtrl_ros.errors import RobotFault
from rtrl_ros.msg import Step
from rtrl_ros.ros import graph, names
from rtrl_ros.ros.context import open_node_near_robot
from rtrl_ros.ros.devices import device_topic
from rtrl_ros.ros.steps import STATUS, STEP, TASK, describe, serialize_step


class EnvironmentNode:
    def __init__(self, config: TaskConfig, ros_args: list[str]) -> None:
        self.prefix = names.sim_prefix(config)
        with contextlib.ExitStack() as stack:
            self._node = stack.enter_context(
                open_node_near_robot(
                    "rtrl_environment",
                    self.prefix or config.namespace,
                    config,
                    ros_args=[] if config.simulated else ros_args,  # a remapping could lead to a real robot
                )
            )
            self._set_up(config)
            self._stack = stack.pop_all()

    def _set_up(self, config: TaskConfig) -> None:
        node = self._node
        self.config = self._resolve(config)
        """With absolute names."""
        self.run = uuid.uuid4().hex
        self.sensor_topics = {
            name: spec.topic or device_topic(node, name, "sensor")
            for name, spec in self.config.sensors.items()
        }
        self.shared_topics = {
            name: node.resolve_topic_name(f"{self.prefix}/{name}") for name in ("clock", "diagnostics")
        }

        self._steps = node.create_publisher(Step, STEP, graph.qos(True, False, 1000))
        self._task = node.create_publisher(String, TASK, graph.qos(True, True, 1))
        self._status = node.create_publisher(String, STATUS, graph.qos(True, True, 1))
        self.step_topic, self.task_topic = self._steps.topic_name, self._task.topic_name
        self.unpublished: deque[bytes] = deque()
        self._publishing = threading.Lock()

        self.backup_stop = BackupStop(node, self.config)

    def _resolve(self, config: TaskConfig) -> TaskConfig:
        node = self._node
        if self.prefix:
            resolved = names.prefixed(config, self.prefix)
        else:
            resolved = names.rename(config, node.resolve_topic_name, node.resolve_service_name)
        resolved.namespace = node.get_namespace().rstrip("/")
        resolved.use_sim_time |= bool(node.get_parameter("use_sim_time").value)
        return resolved

    def describe(self, task: Task, seed: int) -> str:
        """Publish, and return, all that a replay must know of this run."""
        text = describe(task, self.config, self.run, seed)
        self._task.publish(String(data=text))
        return text

    def is_alive(self) -> bool:
        """If the user has called `rclpy.init`, its signal handler shuts down our context too."""
        return self._node.context.ok()

    def listeners(self) -> int:
        try:
            return self._steps.handle.get_subscription_count()
        except RCLError:
            raise RobotFault("a signal has shut rclpy down in this process: call reset()") from None

    def set_status(self, text: str) -> None:
        with contextlib.suppress(RCLError):
            self._status.publish(String(data=text))

    def publish_steps(self) -> None:
        if not self.unpublished:
            return
        with self._publishing, contextlib.suppress(RCLError):
            while self.unpublished:
                record = StepRecord.unpack(self.unpublished.popleft())
                self._steps.publish(serialize_step(record, self.run, self.sensor_topics))

    def close(self) -> None:
        with self._stack:
            self.backup_stop.close()
            self.publish_steps()
            if self.is_alive() and self.listeners():
                self._steps.wait_for_all_acked(Duration(seconds=0.5))
