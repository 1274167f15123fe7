"""Runs a user's `Communicator` on threads, as an inlet and an outlet like any other."""

import os
import queue
import re
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rclpy.node import Node

from rtrl_ros.communicator import Communicator
from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.errors import ConfigError
from rtrl_ros.process import clear_eventfd, new_eventfd
from rtrl_ros.ros import graph
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.codec import DEVICE_TYPE, interface_class, serialize
from rtrl_ros.ros.outlets import TopicOutlet
from rtrl_ros.ros.tap import Tap
from rtrl_ros.safety.channel import Channel


class Device:
    """One `Communicator` instance. Its writer thread opens and closes it."""

    def __init__(self, reference: str, options: dict[str, Any]) -> None:
        self.reference, self.options = reference, options
        self.name = reference.rpartition(":")[2]
        self.sensor: str | None = None
        self.actuator: str | None = None
        self.on_sample: Callable[[Any], None] | None = None
        self.error = ""
        self.is_open = False
        self._commands: queue.SimpleQueue[Sequence[float] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Open the device, or open it anew if it has failed."""
        if self.error:
            self.close(0.0)
        if not self._thread:
            self._thread = threading.Thread(target=self._run, name=f"rtrl {self.name}", daemon=True)
            self._thread.start()

    def write(self, values: Sequence[float]) -> None:
        if self._thread:
            self._commands.put(values)

    def close(self, patience_s: float = 1.0) -> None:
        """Returns once the last command has been written."""
        if self._thread:
            self._commands.put(None)
            self._thread.join(patience_s)
            if not self._thread.is_alive():
                self._thread, self._commands = None, queue.SimpleQueue()

    def _run(self) -> None:
        try:
            communicator = load_code(self.reference)(**self.options)
            communicator.open()
        except Exception as error:
            return self._fail("open", error)
        self.error, self.is_open = "", True
        reader = threading.Thread(target=self._read, args=(communicator,), daemon=True)
        reader.start()
        self._write(communicator)
        self.is_open = False
        reader.join(0.3)
        try:
            communicator.close()
        except Exception as error:
            self._fail("close", error)

    def _write(self, communicator: Communicator) -> None:
        waiting: list[Sequence[float] | None] = []
        while None not in waiting:
            waiting = [self._commands.get()]
            while not self._commands.empty():
                waiting.append(self._commands.get())
            for values in [values for values in waiting if values is not None][-1:]:
                try:
                    communicator.write(np.array(values))
                except Exception as error:  # go on: the stop that follows may still get through
                    self._fail("write", error)

    def _read(self, communicator: Communicator) -> None:
        try:
            while self.on_sample and self.is_open:
                if (sample := communicator.read()) is not None:
                    self.on_sample(sample)
        except Exception as error:
            if self.is_open:
                self._fail("read", error)

    def _fail(self, method: str, error: Exception) -> None:
        self.error = f"{self.name}.{method} failed: {type(error).__name__}: {error}"


def find_devices(config: TaskConfig) -> list[Device]:
    """The task's devices, not yet opened. Raises `ConfigError` for a class that does not fit."""
    devices: list[Device] = []
    sides: Any = (("sensor", "read", config.sensors), ("actuator", "write", config.actuators))
    for side, method, specs in sides:
        for name, spec in specs.items():
            if not spec.communicator:
                continue
            try:
                cls = load_code(spec.communicator)
                if not (isinstance(cls, type) and issubclass(cls, Communicator)):
                    raise ConfigError("is no subclass of rtrl_ros.Communicator")
                if getattr(cls, method) is getattr(Communicator, method):
                    raise ConfigError(f"{cls.__name__} has no `{method}`, so it has no {side} side")
            except ConfigError as error:
                raise config.error(str(error), f"{side}s", name, "communicator") from None
            free = (d for d in devices if d.reference == spec.communicator and not getattr(d, side))
            device = next(
                (d for d in free if d.options == spec.options or not (d.options and spec.options)), None
            )
            if not device:
                devices.append(device := Device(spec.communicator, {}))
            device.options = device.options or spec.options
            setattr(device, side, name)
    return devices


def device_topic(node: Node, name: str, side: str) -> str:
    """Where a device's samples or commands are mirrored, for people and for bags."""
    token = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
    return node.resolve_topic_name(f"rtrl/{side}s/{token}")


class DeviceEnd:
    """What the communicators ask of an inlet or an outlet about its far end."""

    device: Device

    def follow_graph(self) -> str:
        error = self.device.error
        self.device.start()
        return (
            graph.Hopeless(error)
            if error
            else ""
            if self.device.is_open
            else f"{self.device.name} does not open"
        )

    def remember_peers(self) -> None:
        pass

    def trouble(self) -> str:
        return self.device.error

    def peer_count(self) -> int:
        return int(not self.device.error)


class DeviceInlet(DeviceEnd):
    def __init__(self, node: Node, device: Device, channel: Channel, clocks: Clocks, tap: Tap | None) -> None:
        self.device, self.channels, self._clocks = device, [channel], clocks
        self.topic, self.type_name = device_topic(node, channel.name, "sensor"), DEVICE_TYPE
        self.urgent, self.fd = False, new_eventfd()
        self._class = interface_class(DEVICE_TYPE)
        self._publisher = node.create_publisher(self._class, self.topic, graph.qos(True, False, 1000))
        self._record = tap and tap.topic(self.topic, DEVICE_TYPE, True, False)
        self._samples: deque[tuple[bytes, int, int]] = deque(maxlen=100_000)
        device.on_sample = self._queue

    def _queue(self, sample: Any) -> None:
        arrival = self._clocks.now(), self._clocks.ros()
        payload = serialize(self._class(data=np.asarray(sample, np.float64).ravel().tolist()))
        self._samples.append((payload, *arrival))
        os.eventfd_write(self.fd, 1)

    def drain(self) -> None:
        clear_eventfd(self.fd)
        for _ in range(len(self._samples)):
            payload, time_ns, ros_ns = self._samples.popleft()
            if self._record:
                self._record(payload, ros_ns)
            self.channels[0].receive(payload, time_ns)
            if self._publisher.get_subscription_count():
                self._publisher.handle.publish_raw(payload)

    def close(self) -> None:
        self.device.close()


class DeviceOutlet(DeviceEnd):
    def __init__(self, device: Device, mirror: TopicOutlet | None) -> None:
        self.device, self._mirror = device, mirror

    def send(self, values: Sequence[float]) -> None:
        self.device.write(values)
        if self._mirror:
            self._mirror.send(values)

    def flush(self) -> None:
        self.device.close()
