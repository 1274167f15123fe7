"""Connects a task's topics and devices to its sensor monitors and actuators."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from rclpy.node import Node

from rtrl_ros.communicators.diagnostics import Diagnostics
from rtrl_ros.config import TaskConfig
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.clocks import CLOCK_TYPE, Clocks
from rtrl_ros.ros.codec import (
    DEVICE_TYPE,
    Malformed,
    make_decoder,
    make_encoder,
    make_requirement,
)
from rtrl_ros.ros.devices import DeviceReader, find_devices
from rtrl_ros.ros.outputs import CommandOutput, make_outputs
from rtrl_ros.ros.subscribers import CameraSubscriber, Subscriber, TakeoverSubscriber
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.safety.supervisor import Supervisor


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
    ) -> None:
        self.config, self.node, self.spun_node = config, node, spun_node
        self.clocks, self._camera_node = Clocks(config), camera_node
        self._capture, self._camera_captures = next(captures, None), captures
        self.diagnostics = Diagnostics(node, shared_topics["diagnostics"], self.clocks.ros, self._capture)
        self.subscribers: list[Subscriber | DeviceReader] = []
        self.devices = find_devices(config)

        if config.use_sim_time:
            subscriber = Subscriber(node, shared_topics["clock"], CLOCK_TYPE, self.clocks, None)
            subscriber.sinks.append(self.clocks.on_clock)
            self.subscribers.append(subscriber)

        monitors = [self._wire_sensor(name, fd) for name, fd in zip(config.sensors, buffer_fds, strict=True)]
        layouts = {monitor.name: monitor.layout for monitor in monitors}
        buffers: dict[str, SharedBuffer] = {monitor.name: monitor.buffer for monitor in monitors}
        self.outputs = make_outputs(config, node, spun_node, self.devices, self.clocks, self._capture)
        actuators = [
            Actuator(config, name, layouts, buffers, output.send) for name, output in self.outputs.items()
        ]
        self.supervisor = Supervisor(config, monitors, actuators, self.diagnostics.announce)
        for index in range(len(config.require)):
            self._wire_requirement(index)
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
            subscriber = Subscriber(self.node, topic, type_name, self.clocks, self._capture)
        self.subscribers.append(subscriber)
        return subscriber

    def _wire_sensor(self, name: str, buffer_fd: int) -> SensorMonitor:
        decoder, spec = make_decoder(self.config, name), self.config.sensors[name]
        monitor = SensorMonitor(
            self.config, name, decoder, make_buffer(self.config, name, decoder.layout, buffer_fd)
        )
        monitor.start_event(self.clocks.now())
        if spec.topic and spec.type:
            self._subscriber(spec.topic, spec.type, decoder.layout.is_image).feed(monitor)
        else:
            device = next(device for device in self.devices if device.sensor == name)
            self.subscribers.append(DeviceReader(self.node, device, monitor, self.clocks, self._capture))
        return monitor

    def _wire_requirement(self, index: int) -> None:
        spec = self.config.require[index]
        subscriber = self._subscriber(spec.topic, spec.type)
        subscriber.sinks.append(self.supervisor.require(spec, make_requirement(self.config, index)))
        subscriber.urgent = True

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

    @property
    def ends(self) -> list[Subscriber | DeviceReader | CommandOutput]:
        """All that has a far end in the graph, or in a device."""
        return [*self.subscribers, *self.outputs.values()]

    def close(self) -> None:
        for output in self.outputs.values():
            output.flush()
        for subscriber in self.subscribers:
            subscriber.close()
