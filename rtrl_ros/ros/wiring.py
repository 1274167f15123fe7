"""Connects a task's topics and devices to its channels and drives."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from rclpy.node import Node

from rtrl_ros.buffer import SharedBuffer
from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import RobotFault
from rtrl_ros.ros.clocks import CLOCK_TYPE, Clocks
from rtrl_ros.ros.codec import (
    DEVICE_TYPE,
    Malformed,
    make_decoder,
    make_encoder,
    make_requirement,
)
from rtrl_ros.ros.devices import Device, DeviceInlet, DeviceOutlet, device_topic, find_devices
from rtrl_ros.ros.health import Health
from rtrl_ros.ros.inlets import CameraInlet, Inlet, TakeoverInlet
from rtrl_ros.ros.outlets import CallOutlet, TopicOutlet
from rtrl_ros.ros.tap import Tap
from rtrl_ros.safety.channel import Channel, make_buffer
from rtrl_ros.safety.drive import Drive
from rtrl_ros.safety.supervisor import Supervisor

Outlet = TopicOutlet | CallOutlet | DeviceOutlet


def make_outlets(
    config: TaskConfig,
    node: Node,
    spun_node: Node,
    devices: Sequence[Device],
    clocks: Clocks,
    tap: Tap | None,
) -> dict[str, Outlet]:
    outlets: dict[str, Outlet] = {}
    for name, spec in config.actuators.items():
        if spec.topic:
            outlets[name] = TopicOutlet(node, config, name, spec.topic, clocks.ros, tap)
        elif spec.communicator:
            mirror = TopicOutlet(node, config, name, device_topic(node, name, "actuator"), clocks.ros, tap)
            outlets[name] = DeviceOutlet(
                next(device for device in devices if device.actuator == name), mirror
            )
        else:
            outlets[name] = CallOutlet(spun_node, config, name, clocks.ros)
    return outlets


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
        taps: Iterator[Tap],
        shared_topics: Mapping[str, str],
    ) -> None:
        self.config, self.node, self.spun_node = config, node, spun_node
        self.clocks, self._camera_node = Clocks(config), camera_node
        self._tap, self._camera_taps = next(taps, None), taps
        self.health = Health(node, shared_topics["diagnostics"], self.clocks.ros, self._tap)
        self.inlets: list[Inlet | DeviceInlet] = []
        self.devices = find_devices(config)

        if config.use_sim_time:
            inlet = Inlet(node, shared_topics["clock"], CLOCK_TYPE, self.clocks, None)
            inlet.sinks.append(self.clocks.on_clock)
            self.inlets.append(inlet)

        channels = [self._wire_sensor(name, fd) for name, fd in zip(config.sensors, buffer_fds, strict=True)]
        layouts = {channel.name: channel.layout for channel in channels}
        buffers: dict[str, SharedBuffer] = {channel.name: channel.buffer for channel in channels}
        self.outlets = make_outlets(config, node, spun_node, self.devices, self.clocks, self._tap)
        drives = [Drive(config, name, layouts, buffers, outlet.send) for name, outlet in self.outlets.items()]
        self.supervisor = Supervisor(config, channels, drives, self.health.announce)
        for index in range(len(config.require)):
            self._wire_requirement(index)
        for drive in drives:
            self._wire_takeover(drive)

        held = {drive.held_sensor for drive in drives}
        for source in self.inlets:
            matters_at_once = any(channel.bounds or channel.name in held for channel in source.channels)
            source.urgent |= matters_at_once or config.use_sim_time

    def _inlet(self, topic: str, type_name: str, is_camera: bool = False) -> Inlet:
        """One subscription a topic, however many sensors read it."""
        for known in self.inlets:
            if isinstance(known, Inlet) and (known.topic, known.type_name) == (topic, type_name):
                return known
        if is_camera:
            inlet: Inlet = CameraInlet(
                self._camera_node(), topic, type_name, self.clocks, next(self._camera_taps, None)
            )
        else:
            inlet = Inlet(self.node, topic, type_name, self.clocks, self._tap)
        self.inlets.append(inlet)
        return inlet

    def _wire_sensor(self, name: str, buffer_fd: int) -> Channel:
        decoder, spec = make_decoder(self.config, name), self.config.sensors[name]
        channel = Channel(
            self.config, name, decoder, make_buffer(self.config, name, decoder.layout, buffer_fd)
        )
        channel.start_event(self.clocks.now())
        if spec.topic and spec.type:
            self._inlet(spec.topic, spec.type, decoder.layout.is_image).feed(channel)
        else:
            device = next(device for device in self.devices if device.sensor == name)
            self.inlets.append(DeviceInlet(self.node, device, channel, self.clocks, self._tap))
        return channel

    def _wire_requirement(self, index: int) -> None:
        spec = self.config.require[index]
        inlet = self._inlet(spec.topic, spec.type)
        inlet.sinks.append(self.supervisor.require(spec, make_requirement(self.config, index)))
        inlet.urgent = True

    def _wire_takeover(self, drive: Drive) -> None:
        if not drive.spec.takeover:
            return
        topic, decode = drive.spec.takeover.topic, make_encoder(self.config, drive.name).decode

        def take_over(payload: bytes, time_ns: int) -> None:
            try:
                self.supervisor.take_over(drive, decode(payload), time_ns)
            except Malformed as error:
                self.supervisor.fail(
                    RobotFault(f"a takeover command on {topic} is malformed: {error}"), time_ns
                )

        inlet = TakeoverInlet(self.node, topic, drive.spec.type or DEVICE_TYPE, self.clocks, self._tap)
        inlet.sinks.append(take_over)
        inlet.urgent = True
        self.inlets.append(inlet)

    @property
    def ends(self) -> list[Inlet | DeviceInlet | Outlet]:
        """All that has a far end in the graph, or in a device."""
        return [*self.inlets, *self.outlets.values()]

    def close(self) -> None:
        for outlet in self.outlets.values():
            outlet.flush()
        for inlet in self.inlets:
            inlet.close()
