"""A robot and its driver as plain code: it is handed the time and the bytes, and has no node."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
from rclpy.qos import QoSProfile, qos_profile_system_default

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.errors import ConfigError, did_you_mean
from rtrl_ros.ros.codec import Malformed, Template

_NEVER_NS = 1 << 62


@dataclass(frozen=True)
class Output:
    """A topic that the driver publishes."""

    topic: str
    type: str
    period_ns: int | None
    """At least one physics step. With None it is published once, at the start."""
    qos: QoSProfile
    measure: Callable[[], Any]
    """Copies what the message needs out of the physics."""
    encode: Callable[[Any, int], bytes]
    """From a measurement and its stamp to the serialized message."""
    slow: bool = False
    """In real time, `encode` runs on another thread, and messages are skipped while it is busy."""

    @classmethod
    def of(
        cls,
        topic: str,
        message: Any,
        fields: Sequence[str],
        period_ns: int,
        measure: Callable[[], Sequence[float]],
        qos: QoSProfile = qos_profile_system_default,
    ) -> "Output":
        """Publishes copies of `message`, whose `fields` hold the numbers that `measure` returns."""
        package = type(message).__module__.partition(".")[0]
        type_name = f"{package}/msg/{type(message).__name__}"
        return cls(topic, type_name, period_ns, qos, measure, Template(message, fields).encode)


@dataclass(frozen=True)
class Input:
    """A topic that the driver subscribes to."""

    topic: str
    type: str
    qos: QoSProfile
    apply: Callable[[bytes], None]
    """It raises `Malformed` to drop the message, as `FieldReader` does for a NaN or a wrong length."""


@dataclass(frozen=True)
class Service:
    """A service that the driver offers."""

    name: str
    run: Callable[[], None]
    type: ClassVar[str] = "std_srvs/srv/Trigger"


class Simulator:
    """A subclass names its `model_file`, declares its driver in `connect`, and may override `place`.

    The same seed and the same commands at the same times give the same bytes.
    """

    model_file: ClassVar[Path]

    def __init__(self, config: TaskConfig, seed: int | None = None) -> None:
        self.config = config
        self.model = mujoco.MjModel.from_xml_path(str(self.model_file))
        self.data = mujoco.MjData(self.model)
        self.timestep_ns = round(self.model.opt.timestep * 1e9)
        self.time_ns = 0
        """How far physics has run. It never goes back."""
        self.outputs: list[Output] = []
        """Messages that fall due together are sent in this order."""
        self.inputs: list[Input] = []
        self.services: list[Service] = []
        self.rng = np.random.default_rng(seed)
        self.connect()
        self._check_outputs()
        self.restart()

    def connect(self) -> None:
        """Fill `outputs`, `inputs` and `services`, under the driver's own names."""
        raise NotImplementedError

    def place(self) -> None:
        """Put the robot in an initial state, drawn from `self.rng`, with no command pending."""
        mujoco.mj_resetData(self.model, self.data)

    def before_physics(self) -> None:
        """The driver's own work, such as a time-out. It is called whenever physics is about to go on."""

    def close(self) -> None:
        """Free what the simulator holds, such as a renderer."""

    def restart(self, seed: int | None = None) -> None:
        """Begin again from now, as if the driver had just been started."""
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.place()
        self._due_ns = [self.time_ns + (output.period_ns or 0) for output in self.outputs]

    @property
    def next_due_ns(self) -> int:
        """When the next message falls due."""
        return min(self._due_ns)

    def advance(self, until_ns: int, stamp_offset_ns: int = 0) -> list[tuple[int, str, bytes]]:
        """Run every physics step that ends by `until_ns`. Returns each message's time, topic and bytes."""
        return [
            (time_ns, output.topic, output.encode(measurement, time_ns + stamp_offset_ns))
            for time_ns, output, measurement in self.measure_until(until_ns)
        ]

    def measure_until(self, until_ns: int) -> list[tuple[int, Output, Any]]:
        """Like `advance`, but encoding is left to the caller."""
        measurements = []
        while (due_ns := min(self._due_ns)) <= until_ns:
            self._run_physics(due_ns)
            index = self._due_ns.index(due_ns)
            output = self.outputs[index]
            measurements.append((due_ns, output, output.measure()))
            self._due_ns[index] += output.period_ns or _NEVER_NS
        self._run_physics(until_ns)
        return measurements

    def receive(self, topic: str, payload: bytes) -> None:
        """Take a serialized message. As with a driver, other topics and malformed bytes have no effect."""
        for subscription in self.inputs:
            if subscription.topic == topic:
                with suppress(Malformed):
                    subscription.apply(payload)

    def call(self, service: str) -> None:
        by_name = {offered.name.lstrip("/"): offered for offered in self.services}
        if (name := service.lstrip("/")) not in by_name:
            raise ConfigError(f"the simulated robot has no service '{name}'." + did_you_mean(name, by_name))
        by_name[name].run()

    def _check_outputs(self) -> None:
        name = type(self).__name__
        if not self.outputs:
            raise ConfigError(f"{name}.connect() must fill self.outputs")
        for output in self.outputs:
            if output.period_ns is not None and output.period_ns < self.timestep_ns:
                raise ConfigError(
                    f"{name} publishes {output.topic} every {output.period_ns} ns, which is less than the "
                    f"model's time step of {self.timestep_ns} ns"
                )

    def _run_physics(self, until_ns: int) -> None:
        steps = (until_ns - self.time_ns) // self.timestep_ns
        if steps > 0:
            self.before_physics()
            mujoco.mj_step(self.model, self.data, steps)
            self.time_ns += steps * self.timestep_ns


def make_simulator(config: TaskConfig, seed: int | None = None) -> Simulator:
    """The simulator that `config` names."""
    try:
        cls = load_code(config.simulator or "")
    except ConfigError as error:
        raise config.error(str(error), "simulator") from error.__cause__
    if not (isinstance(cls, type) and issubclass(cls, Simulator)):
        raise config.error(f"'{config.simulator}' is no subclass of {__name__}.Simulator", "simulator")
    return cls(config, seed)
