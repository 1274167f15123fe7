"""Runs a user's `Communicator` on threads, as a source of samples and an output like any other."""

import os
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rclpy.node import Node

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.core.communicator import Communicator
from rtrl_ros.errors import ConfigError, Hopeless
from rtrl_ros.ros import graph
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.codec import DEVICE_TYPE, interface_class, serialize
from rtrl_ros.ros.publishers import CommandPublisher
from rtrl_ros.safety.actuator import Output
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.system.process import clear_eventfd, new_eventfd, wait_readable

_OPEN_AND_WRITE_S = 3.0  # many boards reboot when their port is opened
_LAST_READ_S = 0.3
_REOPEN_S = 0.5  # after a failure, which by then has become a fault

_Command = tuple[Sequence[float], int]  # with the time at which it was queued


class Device:
    """One `Communicator` class with its options, which is opened anew after a failure."""

    def __init__(self, reference: str, options: dict[str, Any]) -> None:
        self.reference, self.options = reference, options
        self.name = reference.rpartition(":")[2]
        self.sensor: str | None = None
        self.actuator: str | None = None
        self.on_sample: Callable[[Any], None] | None = None
        self._connection: _Connection | None = None
        self._earlier_error = ""
        self.has_written, self.failed_at = False, 0.0

    @property
    def error(self) -> str:
        return self._connection.error if self._connection else ""

    def why_not_open(self) -> str:
        if self._connection and self._connection.is_open:
            return ""
        return self._earlier_error or f"{self.name} does not open"

    def start(self) -> None:
        """Begin to open it, unless it is open or opening. An instance that has failed is closed first."""
        if self.error:
            self.close(0.0)
        if not (self._connection and self._connection.thread.is_alive()):
            self._earlier_error, self._connection = self.error, _Connection(self)

    def write(self, values: Sequence[float]) -> None:
        if self._connection:
            self._connection.queued_ns = time.monotonic_ns()
            self._connection.commands.put((values, self._connection.queued_ns))

    def written_ns(self) -> int:
        """What was given to `write` before this time has been written, or overtaken by what has."""
        if not (connection := self._connection):
            return 0
        return time.monotonic_ns() if connection.written_ns == connection.queued_ns else connection.written_ns

    def close(self, patience_s: float = 1.0) -> None:
        """Returns once the last command has been written."""
        if self._connection:
            self._connection.commands.put(None)
            self._connection.thread.join(patience_s)


class _Connection:
    """The life of one `Communicator` instance. `thread` opens it, and writes `commands` up to a None."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.error, self.is_open = "", False
        self.queued_ns = self.written_ns = 0
        self.commands: queue.SimpleQueue[_Command | None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name=f"rtrl {device.name}", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        try:
            communicator = load_code(self._device.reference)(**self._device.options)
            communicator.open()
        except Exception as error:
            return self._fail("open", error)
        self.is_open = True
        reader = threading.Thread(target=self._read, args=(communicator,), daemon=True)
        reader.start()
        self._write(communicator)
        self.is_open = False
        reader.join(_LAST_READ_S)
        try:
            communicator.close()
        except Exception as error:
            self._fail("close", error)

    def _write(self, communicator: Communicator) -> None:
        waiting: list[_Command | None] = []
        while None not in waiting:
            waiting = [self.commands.get()]
            while not self.commands.empty():
                waiting.append(self.commands.get())
            if commands := list(filter(None, waiting)):
                try:
                    communicator.write(np.array(commands[-1][0]))
                    self.written_ns, self._device.has_written = commands[-1][1], True
                except Exception as error:  # go on: the stop that follows may still get through
                    self._fail("write", error)

    def _read(self, communicator: Communicator) -> None:
        try:
            while self._device.on_sample and self.is_open:
                if (sample := communicator.read()) is not None:
                    self._device.on_sample(sample)
        except Exception as error:
            if self.is_open:
                self._fail("read", error)

    def _fail(self, method: str, error: Exception) -> None:
        if not self.error:
            self._device.failed_at = time.monotonic()
        self.error = f"{self._device.name}.{method} failed: {type(error).__name__}: {error}"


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
    """What the communicators ask of a subscriber or an output about its far end."""

    device: Device

    def follow_graph(self) -> str:
        error = self.device.error
        self.device.start()
        return Hopeless(error) if error else self.device.why_not_open()

    def remember_peers(self) -> None:
        pass

    def trouble(self) -> str:
        return self.device.error

    def peer_count(self) -> int:
        return int(not self.device.error)


class DeviceReader(DeviceEnd):
    def __init__(
        self, node: Node, device: Device, monitor: SensorMonitor, clocks: Clocks, capture: Capture | None
    ) -> None:
        self.device, self.monitors, self._clocks = device, [monitor], clocks
        self.topic, self.type_name = device_topic(node, monitor.name, "sensor"), DEVICE_TYPE
        self.urgent = False
        self.fd = self._arrivals = new_eventfd()
        self._class = interface_class(DEVICE_TYPE)
        self._publisher = node.create_publisher(self._class, self.topic, graph.qos(True, False, 1000))
        self._record = capture and capture.topic(self.topic, DEVICE_TYPE, True, False)
        self._samples: deque[tuple[bytes, int, int]] = deque(maxlen=100_000)
        device.on_sample = self._queue

    def _queue(self, sample: Any) -> None:
        arrival = self._clocks.now(), self._clocks.ros()
        payload = serialize(self._class(data=np.asarray(sample, np.float64).ravel().tolist()))
        self._samples.append((payload, *arrival))
        os.eventfd_write(self._arrivals, 1)

    def drain(self) -> None:
        clear_eventfd(self.fd)
        self._deliver()

    def _deliver(self) -> None:
        for _ in range(len(self._samples)):
            payload, time_ns, ros_ns = self._samples.popleft()
            if self._record:
                self._record(payload, ros_ns)
            self.monitors[0].receive(payload, time_ns)
            if self._publisher.get_subscription_count():
                self._publisher.handle.publish_raw(payload)

    def on_arrival(self) -> None:
        self.drain()

    def close(self) -> None:
        self.device.close()


class ThreadedDeviceReader(DeviceReader):
    """Hands the samples over on a thread, so that a user's bound holds up neither a stop nor `read`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.fd, self._closed = new_eventfd(), False
        self._thread = threading.Thread(target=self._run, name=f"rtrl {self.topic}", daemon=True)
        self._thread.start()

    def drain(self) -> None:
        clear_eventfd(self.fd)

    def _run(self) -> None:
        while wait_readable([self._arrivals], None) and not self._closed:
            os.eventfd_read(self._arrivals)
            self._deliver()
            os.eventfd_write(self.fd, 1)

    def close(self) -> None:
        super().close()
        self._closed = True
        os.eventfd_write(self._arrivals, 1)
        self._thread.join(_LAST_READ_S)


class DeviceWriter(DeviceEnd, Output):
    confirms_promptly = True
    clock_offset_ns = 0

    def __init__(self, device: Device, mirror: CommandPublisher | None) -> None:
        self.device, self._mirror = device, mirror

    def send(self, values: Sequence[float]) -> None:
        self.device.write(values)
        if self._mirror:
            self._mirror.send(values)

    def send_stop(self, values: Sequence[float] | None) -> None:
        super().send_stop(values)
        if self.device.error and time.monotonic() > self.device.failed_at + _REOPEN_S:
            self.device.start()  # it may have been plugged in again
            super().send_stop(values)

    def is_matched(self) -> bool:
        """One that has failed may still be carrying out its last command."""
        return self.device.has_written or not self.device.error

    def heard_ns(self) -> int:
        return self.device.written_ns()

    def close(self) -> None:
        self.device.close(_OPEN_AND_WRITE_S)
