"""Stands in for DDS between a task and a simulator in the same process, and records what passes."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from std_msgs.msg import String

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.task import Task
from rtrl_ros.errors import did_you_mean
from rtrl_ros.record.recorder.client import Recording
from rtrl_ros.robots.simulator import Input, Output, make_simulator
from rtrl_ros.ros import names
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.codec import command_encoders, serialize
from rtrl_ros.ros.steps import EVENTS, STEP, TASK, describe

Sink = Callable[[bytes, int], None]


class Loopback:
    """Carries serialized messages both ways, on the simulator's clock. `seed` is only noted in the bag."""

    def __init__(self, task: Task, seed: int) -> None:
        config = task.config
        self.time_ns = 0
        """The simulator's time, which may lie between two physics steps. It is the ROS time too."""
        self.recording: Recording | None = None
        self._record: dict[str, Sink] = {}
        self._in_flight: list[tuple[str, bytes]] = []
        self._encoders = {name: command_encoders(config, name) for name in config.actuators}
        with ExitStack() as stack:
            self.simulator = simulator = make_simulator(config)
            stack.callback(simulator.close)
            self.sensors: dict[str, Output] = _far_ends(config, "sensors", simulator.outputs)
            self.requirements: dict[int, Output] = _far_ends(config, "require", simulator.outputs)
            self._inputs: dict[str, Input] = _far_ends(config, "actuators", simulator.inputs)
            if config.record:
                stack.callback(self._make_recording(task, seed).close)
            self.close = stack.pop_all().close

    def restart(self, seed: int) -> None:
        self.simulator.restart(seed)
        self.time_ns = self.simulator.time_ns
        self._in_flight.clear()

    def send(self, actuator: str, values: Sequence[float], is_stop: bool) -> None:
        topic, payload = self._inputs[actuator].topic, self._encoders[actuator][is_stop](values, self.time_ns)
        self._in_flight.append((topic, payload))
        if self._record:
            self._record[topic](payload, self.time_ns)

    def announce(self, kind: str, text: str) -> None:
        if self._record:
            self._record[EVENTS](serialize(String(data=f"{kind}: {text}")), self.time_ns)

    def advance(self, limit_ns: int, sinks: Mapping[str, Sequence[Sink]], offset_ns: int) -> None:
        """Go on to the next message, a command's arrival or the limit. Sinks get the time plus the offset."""
        simulator = self.simulator
        # Live, a command comes just too late for the physics step that follows its observation.
        arrival_ns = simulator.time_ns + simulator.timestep_ns
        self.time_ns = min(simulator.next_due_ns, limit_ns, arrival_ns if self._in_flight else limit_ns)
        for time_ns, output, measurement in simulator.measure_until(self.time_ns):
            if listeners := sinks.get(output.topic):
                payload = output.encode(measurement, time_ns)
                if self._record:
                    self._record[output.topic](payload, time_ns)
                for sink in listeners:
                    sink(payload, time_ns + offset_ns)
        if self._in_flight and self.time_ns == arrival_ns:
            for topic, payload in self._in_flight:
                simulator.receive(topic, payload)
            self._in_flight.clear()

    def _make_recording(self, task: Task, seed: int) -> Recording:
        prefix = f"{task.config.namespace}/sim"  # playing the bag must not move the real robot
        config = names.prefixed(task.config, prefix)
        settings = {
            "description": describe(task, config, uuid.uuid4().hex, seed),
            "step_topic": f"{prefix}/{STEP}",
            "task_topic": f"{prefix}/{TASK}",
            "sensor_topics": {name: sensor.topic for name, sensor in config.sensors.items()},
        }
        self.recording = Recording(config, task.layouts, settings)
        ends: list[Output | Input] = [
            *self.sensors.values(),
            *self.requirements.values(),
            *self._inputs.values(),
        ]
        capture = Capture(self.recording.queues[1])
        types = {end.topic: end.type for end in ends} | {EVENTS: "std_msgs/msg/String"}
        for topic, type_name in types.items():
            self._record[topic] = capture.topic(f"{prefix}/{topic.lstrip('/')}", type_name, True, False)
        return self.recording


def _far_ends(config: TaskConfig, section: str, offered: Sequence[Output | Input]) -> dict[Any, Any]:
    """The simulator's output or input for each entry in a section of the task file."""
    by_topic = {end.topic.lstrip("/"): end for end in offered}
    entries, ends = getattr(config, section), {}
    for key, entry in entries.items() if isinstance(entries, dict) else enumerate(entries):
        if not entry.topic:
            raise config.error("in lock-step it must be a topic of the simulator", section, key)
        topic = entry.topic.lstrip("/")
        if not (end := by_topic.get(topic)):
            hint = did_you_mean(topic, by_topic)
            raise config.error(f"the simulator has no such topic.{hint}", section, key, "topic")
        if end.type != entry.type:
            raise config.error(f"the simulator has {end.type} there", section, key, "type")
        ends[key] = end
    return ends
