"""The link to a simulator inside this process: no DDS, and no time passes until a step asks for it."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from rtrl_ros import __version__
from rtrl_ros.buffer import SharedBuffer
from rtrl_ros.clock import SECOND, Pacer, ns
from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import RobotFault, did_you_mean
from rtrl_ros.layout import Layout
from rtrl_ros.link import Look
from rtrl_ros.robots.simulator import Input, make_simulator
from rtrl_ros.ros import names
from rtrl_ros.ros.codec import make_decoder, make_encoder, make_requirement
from rtrl_ros.ros.recording import Recording
from rtrl_ros.ros.steps import FORMAT_VERSION, STEP, TASK
from rtrl_ros.ros.tap import Tap
from rtrl_ros.safety.channel import Channel, make_buffer
from rtrl_ros.safety.drive import Drive, Send
from rtrl_ros.safety.supervisor import Supervisor

_EPISODE_START_NS = 1000 * SECOND  # far from 0, which the safety code takes for "long ago"


class LockstepLink:
    """Every reset starts the simulator, the rings and the step clock afresh, so an episode depends on its
    seed and its actions alone.
    """

    def __init__(self, config: TaskConfig, layouts: Mapping[str, Layout], bag_begun: bool = False) -> None:
        self._config, self._layouts, self._bag_begun = config, layouts, bag_begun
        self.buffers: Mapping[str, SharedBuffer] = {}
        self.wants_steps = config.record is not None
        self._decoders = {name: make_decoder(config, name) for name in config.sensors}
        self._requirements = [make_requirement(config, index) for index in range(len(config.require))]
        self._pacer = Pacer(ns(config.dt), config.follow_sensor)
        self._supervisor = Supervisor(config, [], [])
        self._opened: ExitStack | None = None
        self._recording: Recording | None = None
        self._record: dict[str, Callable[[bytes, int], None]] = {}
        self._in_flight: list[tuple[str, bytes]] = []
        self._interrupted = False
        self._now_ns = 0

    def prepare(self, seed: int) -> Look:
        self._interrupted = False
        if not self._opened:
            self._open(seed)
        if self._recording:
            self._recording.ensure_running(self._bag_begun)
            self._bag_begun = True
        # Not the Task's stream of numbers, or its target would be tied to the robot's place.
        self._simulator.restart(int(np.random.default_rng([seed, 1]).integers(1 << 63)))
        self._wire()
        if service := self._config.reset.service:
            self._simulator.call(service.lstrip("/"))
        self._await_fresh_windows()
        self._supervisor.halt(self._now_ns, even_at_rest=True)
        self._supervisor.relax_bounds()
        self._supervisor.watching = True
        return self.peek()

    def begin(self, refresh: bool) -> Look:
        self.stop()
        if refresh:
            self._await_fresh_windows()
        if breach := self._supervisor.breach:
            raise RobotFault(f"the robot went further out of bounds during the reset: {breach}")
        self._supervisor.enforce_bounds()
        return self.peek()

    def send(self, values: Sequence[float]) -> None:
        self._supervisor.command(values, self._now_ns)

    def wait(self, soon: Callable[[], None]) -> Look:
        pacer, supervisor, sync = self._pacer, self._supervisor, self._sync
        ticks_on_sample = self._config.sync is not False and not sync.never_stale
        pacer.plan(self._now_ns, sync.pace.period_ns if ticks_on_sample else None, sync.latest_ns)
        while sync.latest_ns < pacer.gate_ns and self._now_ns < pacer.give_up_ns:
            self._advance(pacer.give_up_ns)
        pacer.tick(sync.latest_ns)
        supervisor.check_silence(self._now_ns)
        look = self.peek()
        supervisor.end_step()
        return look

    def peek(self) -> Look:
        self._raise_fault()
        return self._supervisor.look(self._now_ns, self._ros_ns)

    def stop(self) -> None:
        self._supervisor.rest(self._now_ns)
        self._pacer.restart()

    def interrupt(self) -> None:
        self._interrupted = True

    def report(self, step: bytes) -> None:
        if self._recording:
            self._recording.add_step(step)

    def close(self) -> None:
        if opened := self._opened:
            with opened:
                self.stop()
                self._opened, self._recording, self._record, self.buffers = None, None, {}, {}

    def _open(self, seed: int) -> None:
        config = self._config
        with ExitStack() as stack:
            self._simulator = simulator = make_simulator(config)
            stack.callback(simulator.close)
            outputs, inputs = simulator.outputs, simulator.inputs
            self._outputs = [_far_end(config, outputs, "sensors", name) for name in config.sensors]
            self._required = [_far_end(config, outputs, "require", i) for i in range(len(config.require))]
            inputs = [_far_end(config, inputs, "actuators", name) for name in config.actuators]
            self._senders = [
                self._sender(name, end) for name, end in zip(config.actuators, inputs, strict=True)
            ]
            if config.record:
                self._recording = self._make_recording(seed, [*self._outputs, *self._required, *inputs])
                stack.callback(self._recording.close)
            self._opened = stack.pop_all()

    def _make_recording(self, seed: int, ends: list[Any]) -> Recording:
        prefix = f"{self._config.namespace}/sim"  # playing the bag must not move the real robot
        config = names.prefixed(self._config, prefix)
        description = {
            "format": FORMAT_VERSION,
            "version": __version__,
            "run": uuid.uuid4().hex,
            "seed": seed,
        }
        settings = {
            "description": json.dumps(description | {"task": config.as_plain()}),
            "step_topic": f"{prefix}/{STEP}",
            "task_topic": f"{prefix}/{TASK}",
            "sensor_topics": {name: sensor.topic for name, sensor in config.sensors.items()},
        }
        recording = Recording(config, self._layouts, settings)
        tap = Tap(recording.journals[1])
        types = {end.topic: end.type for end in ends}
        self._record = {
            topic: tap.topic(f"{prefix}/{topic.lstrip('/')}", kind, True, False)
            for topic, kind in types.items()
        }
        return recording

    def _sender(self, name: str, end: Input) -> Send:
        encode = make_encoder(self._config, name).encode

        def send(values: Sequence[float]) -> None:
            payload = encode(values, self._ros_ns)
            self._in_flight.append((end.topic, payload))
            if self._record:
                self._record[end.topic](payload, self._ros_ns)

        return send

    def _wire(self) -> None:
        config, layouts = self._config, self._layouts
        self._now_ns, self._ros_ns = _EPISODE_START_NS, self._simulator.time_ns
        self._offset_ns = self._now_ns - self._ros_ns
        self._in_flight.clear()
        self._pacer.restart()
        self.buffers = {name: make_buffer(config, name, layout) for name, layout in layouts.items()}
        channels = {name: Channel(config, name, self._decoders[name], self.buffers[name]) for name in layouts}
        self._sync = channels[config.sync_sensor or next(iter(channels))]
        self._sinks: dict[str, list[Callable[[bytes, int], None]]] = {}
        for channel, output in zip(channels.values(), self._outputs, strict=True):
            channel.subscribed(latched=output.period_ns is None)
            channel.start_event(self._now_ns)
            self._sinks.setdefault(output.topic, []).append(channel.receive)
        self._unmet: dict[int, str] = {}
        for index, output in enumerate(self._required):
            self._sinks.setdefault(output.topic, []).append(self._requirement(index))
        drives = [
            Drive(config, name, layouts, self.buffers, send)
            for name, send in zip(config.actuators, self._senders, strict=True)
        ]
        self._supervisor = Supervisor(config, list(channels.values()), drives)

    def _requirement(self, index: int) -> Callable[[bytes, int], None]:
        spec, read = self._config.require[index], self._requirements[index]
        self._unmet[index] = f"the driver is not ready: {spec.topic} has sent nothing"

        def check(payload: bytes, time_ns: int) -> None:
            if (value := read(payload)) == spec.equals:
                self._unmet.pop(index, None)
                return
            self._unmet[index] = (
                f"the driver is not ready: {spec.topic} has {spec.field} {value}, not {spec.equals}"
            )
            if self._supervisor.watching:
                self._supervisor.fail(RobotFault(self._unmet[index]), time_ns)

        return check

    def _await_fresh_windows(self) -> None:
        channels, deadline_ns = self._supervisor.channels, self._now_ns + ns(self._config.connect_timeout)
        for channel in channels:
            channel.require_fresh(self._now_ns)
        while True:
            self._advance(deadline_ns)
            problems = [
                *self._unmet.values(),
                *filter(None, (c.why_not_fresh(self._now_ns) for c in channels)),
            ]
            if not problems:
                return self._supervisor.check_silence(self._now_ns)
            if self._now_ns >= deadline_ns:
                raise RobotFault("\n".join(problems))

    def _advance(self, limit_ns: int) -> None:
        """Go on to the next thing that happens: a message, a command's arrival, the watchdog or the limit."""
        self._raise_fault()
        simulator, supervisor = self._simulator, self._supervisor
        until_ns = min(simulator.next_due_ns, min(limit_ns, supervisor.next_deadline_ns) - self._offset_ns)
        # Live, a command comes just too late for the physics step that follows its observation.
        arrival_ns = simulator.time_ns + simulator.timestep_ns
        if self._in_flight:
            until_ns = min(until_ns, arrival_ns)
        self._ros_ns, self._now_ns = until_ns, until_ns + self._offset_ns
        for time_ns, output, measurement in simulator.measure_until(until_ns):
            if sinks := self._sinks.get(output.topic):
                payload = output.encode(measurement, time_ns)
                if self._record:
                    self._record[output.topic](payload, time_ns)
                for sink in sinks:
                    sink(payload, self._now_ns)
        if self._in_flight and until_ns == arrival_ns:
            for topic, payload in self._in_flight:
                simulator.receive(topic, payload)
            self._in_flight.clear()
        supervisor.check_samples(self._now_ns)
        if self._now_ns >= supervisor.next_deadline_ns:
            supervisor.check_deadlines(self._now_ns)

    def _raise_fault(self) -> None:
        if self._interrupted:
            self._supervisor.fail(RobotFault("the environment was interrupted: call reset()"), self._now_ns)
        if self._supervisor.fault:
            raise self._supervisor.fault


def _far_end(config: TaskConfig, ends: Sequence[Any], section: str, key: str | int) -> Any:
    """The simulator's output or input for one entry of the task file."""
    spec, by_topic = getattr(config, section)[key], {end.topic.lstrip("/"): end for end in ends}
    if not spec.topic:
        raise config.error("in lock-step it must be a topic of the simulator", section, key)
    if not (end := by_topic.get(topic := spec.topic.lstrip("/"))):
        hint = did_you_mean(topic, by_topic)
        raise config.error(f"the simulator has no such topic.{hint}", section, key, "topic")
    if end.type != spec.type:
        raise config.error(f"the simulator has {end.type} there", section, key, "type")
    return end
