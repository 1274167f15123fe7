"""The environment's own node: it publishes the steps, and stops the robot if the communicators cannot."""

import contextlib
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping

from rclpy._rclpy_pybind11 import RCLError
from rclpy.duration import Duration
from std_msgs.msg import String

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.core.step_record import StepRecord
from rtrl_ros.core.task import Task
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.msg import Step
from rtrl_ros.ros import graph, names
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.context import open_node_near_robot
from rtrl_ros.ros.devices import DeviceWriter, device_topic, find_devices
from rtrl_ros.ros.outputs import make_outputs
from rtrl_ros.ros.steps import STATUS, STEP, TASK, describe, serialize_step
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.stops import StopRepeater

_FRESH_NS = 100_000_000


def ros_arguments() -> list[str]:
    """Remappings and parameters, as `ros2 run` and `ros2 launch` hand them to this process."""
    return sys.argv[sys.argv.index("--ros-args") :] if "--ros-args" in sys.argv else []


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

        self.clocks = Clocks(self.config)
        self._devices = find_devices(self.config)
        # Made now: once the communicators have died there is no time for discovery.
        self._outputs = make_outputs(self.config, node, node, self._devices, self.clocks, None)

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
        with self._publishing, contextlib.suppress(RCLError):
            while self.unpublished:
                record = StepRecord.unpack(self.unpublished.popleft())
                self._steps.publish(serialize_step(record, self.run, self.sensor_topics))

    def why_it_could_not_stop(self) -> str:
        """This node is another DDS participant than the communicators', and finds the robot by itself."""
        outputs = (output for output in self._outputs.values() if not isinstance(output, DeviceWriter))
        return next(filter(None, (output.follow_graph() for output in outputs)), "")

    def stop_robot(self, layouts: Mapping[str, Layout], buffers: Mapping[str, SharedBuffer]) -> None:
        actuators = [
            Actuator(self.config, name, layouts, buffers, output.send)
            for name, output in self._outputs.items()
        ]
        for output in self._outputs.values():
            output.remember_peers()  # or a service would not be called: its last stop is no change
        for device in self._devices:
            if device.actuator:
                device.start()
        stopped = [
            actuator
            for actuator in actuators
            if actuator.stop(blind=self._is_old(buffers.get(actuator.held_sensor or "")))
        ]
        for _ in range(StopRepeater.REPEATS):
            time.sleep(StopRepeater.INTERVAL_NS / 1e9)
            for actuator in stopped:
                actuator.repeat_stop()
        for output in self._outputs.values():
            output.flush()

    def _is_old(self, buffer: SharedBuffer | None) -> bool:
        """On simulated time this process cannot tell, and takes it to be so."""
        if not buffer or not buffer.count or self.config.use_sim_time:
            return True
        return time.monotonic_ns() - int(buffer.read()[1][0]) > _FRESH_NS

    def close(self) -> None:
        with self._stack:
            self.publish_steps()
            if self.is_alive() and self.listeners():
                self._steps.wait_for_all_acked(Duration(seconds=0.5))
