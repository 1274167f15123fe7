"""Connects a task's topics and devices to its sensor monitors and actuators."""

import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from rclpy.node import Node

from rtrl_ros.communicators.diagnostics import Diagnostics
from rtrl_ros.communicators.protocol import Heartbeat, Status
from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import ns
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.core.teleop import TeleopWriter
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.clocks import CLOCK_TYPE, Clocks
from rtrl_ros.ros.codec import (
    DEVICE_TYPE,
    Decoder,
    Malformed,
    make_decoder,
    make_encoder,
    make_requirement,
    make_teleop_reader,
)
from rtrl_ros.ros.devices import DeviceReader, ThreadedDeviceReader, find_devices
from rtrl_ros.ros.outputs import CommandOutput, make_outputs
from rtrl_ros.ros.preflight import Preflight
from rtrl_ros.ros.subscribers import (
    CameraSubscriber,
    Sink,
    Subscriber,
    TakeoverSubscriber,
    ThreadedSubscriber,
)
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.motion import MotionMonitor
from rtrl_ros.safety.requirement import Requirement
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.safety.stops import OwedStops
from rtrl_ros.safety.supervisor import Supervisor
from rtrl_ros.safety.task_bounds import sensors_with_user_code

_DRIVERS_TYPES = ("sensor_msgs/msg/JointState", "nav_msgs/msg/Odometry")
_SAME_CLOCK_NS = ns(0.05)  # a smaller offset may be just the time that a sample takes to come


class Wiring:
    """`node` is never spun: its subscriptions are drained raw. `spun_node` has the services.

    `camera_node` gives another DDS participant. Each has one receiving thread, in which frames would hold
    up the other samples.
    """

    def __init__(
        self,
        config: TaskConfig,
        node: Node,
        spun_node: Node,
        camera_node: Callable[[], Node],
        buffer_fds: Sequence[int],
        captures: Iterator[Capture],
        shared_topics: Mapping[str, str],
        heartbeat: Heartbeat,
    ) -> None:
        self.config, self.node, self.spun_node = config, node, spun_node
        self.clocks, self._camera_node = Clocks(config), camera_node
        self._capture, self._camera_captures = next(captures, None), captures
        self.diagnostics = Diagnostics(node, shared_topics["diagnostics"], self.clocks.ros, self._capture)
        self.subscribers: list[Subscriber | DeviceReader] = []
        self.devices = find_devices(config)
        self.preflight = Preflight(node, config)
        self._heartbeat, self._owns_robot = heartbeat, False
        self.lingers = False

        self.clock_sinks: list[Sink] = [self.clocks.on_clock]
        if config.use_sim_time:
            subscriber = Subscriber(node, shared_topics["clock"], CLOCK_TYPE, self.clocks, None)
            subscriber.sinks = self.clock_sinks
            self.subscribers.append(subscriber)

        decoders = {name: make_decoder(config, name) for name in config.sensors}
        self._with_code = sensors_with_user_code(config, {name: it.layout for name, it in decoders.items()})
        monitors = [
            self._wire_sensor(name, decoders[name], fd) for name, fd in zip(decoders, buffer_fds, strict=True)
        ]
        self.outputs = make_outputs(config, node, spun_node, self.devices, self.clocks, self._capture)
        requirements = [self._wire_requirement(index) for index in range(len(config.require))]
        self.supervisor = Supervisor(config, monitors, self.outputs, requirements, self.diagnostics.announce)
        self.motion = MotionMonitor(self.supervisor, self.diagnostics.tell)
        self.stops = OwedStops(
            self.outputs, self._renew_stop, self._sample_count, self.diagnostics.tell, self.motion.goes_on
        )
        self.supervisor.on_stop = self.stops.owe
        self._clock_sources = [] if self.clocks.sim else _drivers_first(monitors, self.outputs)
        actuators = self.supervisor.actuators
        for actuator in actuators:
            self._wire_takeover(actuator)

        held = {actuator.held_sensor for actuator in actuators}
        for source in self.subscribers:
            matters_at_once = any(monitor.bounds or monitor.name in held for monitor in source.monitors)
            source.urgent |= matters_at_once or config.use_sim_time

    def _subscriber(self, topic: str, type_name: str, is_camera: bool = False) -> Subscriber:
        """One subscription a topic, however many sensors read it."""
        for known in self.subscribers:
            if isinstance(known, Subscriber) and (known.topic, known.type_name) == (topic, type_name):
                return known
        if is_camera:
            subscriber: Subscriber = CameraSubscriber(
                self._camera_node(), topic, type_name, self.clocks, next(self._camera_captures, None)
            )
        else:
            has_code = any(self.config.sensors[name].topic == topic for name in self._with_code)
            kind = ThreadedSubscriber if has_code else Subscriber
            subscriber = kind(self.node, topic, type_name, self.clocks, self._capture)
        self.subscribers.append(subscriber)
        return subscriber

    def _wire_sensor(self, name: str, decoder: Decoder, buffer_fd: int) -> SensorMonitor:
        spec = self.config.sensors[name]
        monitor = SensorMonitor(
            self.config, name, decoder, make_buffer(self.config, name, decoder.layout, buffer_fd)
        )
        monitor.start_event(self.clocks.now())
        if spec.topic and spec.type:
            self._subscriber(spec.topic, spec.type, decoder.layout.is_image).feed(monitor)
        else:
            device = next(device for device in self.devices if device.sensor == name)
            kind = ThreadedDeviceReader if name in self._with_code else DeviceReader
            self.subscribers.append(kind(self.node, device, monitor, self.clocks, self._capture))
        return monitor

    def _wire_requirement(self, index: int) -> Requirement:
        spec = self.config.require[index]
        requirement = Requirement(spec, make_requirement(self.config, index), self.config.dt)
        self._subscriber(spec.topic, spec.type).require(requirement)
        return requirement

    def _wire_takeover(self, actuator: Actuator) -> None:
        if not actuator.spec.takeover:
            return
        topic, decode = actuator.spec.takeover.topic, make_encoder(self.config, actuator.name).decode

        def take_over(payload: bytes, time_ns: int) -> None:
            try:
                self.supervisor.take_over(actuator, decode(payload), time_ns)
            except Malformed as error:
                self.supervisor.fail(
                    RobotFault(f"a takeover command on {topic} is malformed: {error}"), time_ns
                )

        subscriber = TakeoverSubscriber(
            self.node, topic, actuator.spec.type or DEVICE_TYPE, self.clocks, self._capture
        )
        subscriber.sinks.append(take_over)
        subscriber.urgent = True
        self.subscribers.append(subscriber)

    def wire_teleop(self, state: SharedBuffer, judge: Callable[[str], object]) -> None:
        spec = self.config.teleop
        assert spec
        read, writer = make_teleop_reader(self.config), TeleopWriter(spec, state)

        def receive(payload: bytes, time_ns: int) -> None:
            try:
                if verdict := writer.receive(read(payload), time.monotonic_ns()):  # no sim time for a hand
                    judge(verdict)
            except Malformed as error:
                fault = RobotFault(f"a message on {spec.topic} does not fit the task's `teleop`: {error}")
                self.supervisor.fail(fault, time_ns)

        # A simulated robot's bag has no topic on which playing it could move a real one.
        capture = None if self.config.simulated else self._capture
        subscriber = TakeoverSubscriber(self.node, spec.topic, spec.type, self.clocks, capture)
        subscriber.sinks.append(receive)
        subscriber.urgent = True
        self.subscribers.append(subscriber)

    def _renew_stop(self, actuator: Actuator) -> None:
        actuator.stop(self.supervisor.is_measurement_old(actuator, self.clocks.now()), is_renewal=True)

    def _sample_count(self) -> int:
        """A robot with no stream gives no sign of life, so there the passing of time has to do."""
        has_stream = not all(monitor.never_stale for monitor in self.supervisor.monitors)
        return self.supervisor.sample_count() if has_stream else time.monotonic_ns()

    def claim_robot(self) -> None:
        """Before the first command: from now on the agent's process stops the robot if this one is lost."""
        self._owns_robot = True
        self.beat()

    def beat(self) -> None:
        """Follow the robot's clock, and show the agent's process that this one runs."""
        supervisor, now_ns = self.supervisor, self.clocks.now()
        offset_ns = _robot_clock_offset(self._clock_sources)
        for output in self.outputs.values():
            output.clock_offset_ns = offset_ns
        are_old = any(supervisor.is_measurement_old(actuator, now_ns) for actuator in supervisor.actuators)
        ignored = self.motion.unreported_fault
        self._heartbeat.write(Status(self._owns_robot, self.lingers, ignored, are_old, offset_ns))

    @property
    def ends(self) -> list[Subscriber | DeviceReader | CommandOutput]:
        """All that has a far end in the graph, or in a device."""
        return [*self.subscribers, *self.outputs.values()]

    def close(self) -> None:
        for output in self.outputs.values():
            output.close()
        for subscriber in self.subscribers:
            subscriber.close()


def _drivers_first(monitors: Sequence[SensorMonitor], actuators: Container[str]) -> list[SensorMonitor]:
    """By how likely each is the driver's own. A camera may be on another computer, and is left out."""
    candidates = [monitor for monitor in monitors if not monitor.layout.is_image]
    return sorted(candidates, key=lambda it: (it.name not in actuators, it.spec.type not in _DRIVERS_TYPES))


def _robot_clock_offset(monitors: Sequence[SensorMonitor]) -> int:
    """From the first that has stamps."""
    for monitor in monitors:
        if (offset_ns := monitor.clock_offset_ns) is not None:
            return offset_ns if abs(offset_ns) > _SAME_CLOCK_NS else 0
    return 0
