"""The stop that the agent's process sends when the communicators have died or are held up."""

import contextlib
import threading
import time
from collections.abc import Mapping

from rclpy._rclpy_pybind11 import RCLError
from rclpy.node import Node

from rtrl_ros.communicators.protocol import Status
from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import ns
from rtrl_ros.core.layout import Layout
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.ros.callers import CommandCaller
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.devices import DeviceWriter, find_devices
from rtrl_ros.ros.outputs import make_outputs
from rtrl_ros.safety.actuator import Actuator
from rtrl_ros.safety.stops import LONGEST_DEBT_S, OwedStops
from rtrl_ros.system.process import warn

_FRESH_NS = ns(0.1)


class BackupStop:
    """Made with the node: once it is needed there is no time for discovery."""

    def __init__(self, node: Node, config: TaskConfig) -> None:
        self._config, self._devices = config, find_devices(config)
        self._outputs = make_outputs(config, node, node, self._devices, Clocks(config), None)
        self._thread: threading.Thread | None = None
        self._cancelled = threading.Event()
        self._problems: list[str] = []
        self._unsent: list[str] = []

    def why_unable(self) -> str:
        """Its node is another DDS participant than the communicators', and finds the robot by itself."""
        outputs = (output for output in self._outputs.values() if not isinstance(output, DeviceWriter))
        return next(filter(None, (output.follow_graph() for output in outputs)), "")

    def send(
        self, layouts: Mapping[str, Layout], buffers: Mapping[str, SharedBuffer], status: Status
    ) -> None:
        """Send it now, and again from a thread until it has arrived."""
        self.cancel()
        for device in self._devices:
            if device.actuator:
                device.start()
        stops = OwedStops(self._outputs, lambda actuator: actuator.stop(True), time.monotonic_ns, warn)
        self._unsent = []
        for name, output in self._outputs.items():
            output.clock_offset_ns = status.clock_offset_ns
            actuator = Actuator(self._config, name, layouts, buffers, output)
            is_old = status.holds_are_old or self._is_old(buffers.get(actuator.held_sensor or ""))
            if isinstance(output, CommandCaller):
                output.remember_peers()  # or it would not be called: its last stop is no change
            if actuator.stop(is_old):
                stops.owe(actuator)
            elif actuator.held_sensor:
                self._unsent.append(f"{actuator.label} keeps its last command, as its position is not known")
        self._problems = stops.problems()
        self._thread = threading.Thread(target=self._repeat, args=(stops,), name="rtrl stop", daemon=True)
        self._thread.start()

    def _is_old(self, buffer: SharedBuffer | None) -> bool:
        """On simulated time this process cannot tell, and takes it to be so."""
        if not buffer or not buffer.count or self._config.use_sim_time:
            return True
        return time.monotonic_ns() - int(buffer.read()[1][0]) > _FRESH_NS

    def _repeat(self, stops: OwedStops) -> None:
        until = time.monotonic() + (1.0 if self._config.simulated else LONGEST_DEBT_S)
        with contextlib.suppress(RCLError):
            while stops.is_pressing() and time.monotonic() < until:
                if self._cancelled.wait((stops.due_ns - time.monotonic_ns()) / 1e9):
                    break
                stops.run(time.monotonic_ns())
                self._problems = stops.problems()
        for output in self._outputs.values():
            output.close()

    def outcome(self) -> str:
        """A sentence on the last `send`."""
        if self._thread:
            self._thread.join(0.5)
        lead = "Not every stop could be sent" if self._unsent else "The stop was sent"
        return "; ".join([f"{lead} in their place", *self._unsent, *self._problems])

    def is_sending(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def free_devices(self) -> None:
        if self._devices:
            self.cancel()

    def cancel(self) -> None:
        self._cancelled.set()
        self.close()
        self._cancelled.clear()

    def close(self) -> None:
        """Waits for a stop that is still owed, since no other process is left to send it."""
        if self._thread:
            self._thread.join()
            self._thread = None
