"""The back end for a simulator inside this process: no time passes until a step asks for it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.backend import Prefetch, Snapshot
from rtrl_ros.core.clock import SECOND, Pacer, ns
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.core.task import Task
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.ros.codec import make_decoder, make_requirement
from rtrl_ros.safety.actuator import Output
from rtrl_ros.safety.requirement import Requirement
from rtrl_ros.safety.reset import Job, ResetSequence
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.safety.supervisor import Supervisor
from rtrl_ros.sim.loopback import Loopback, Sink

_EPISODE_START_NS = 1000 * SECOND  # far from 0, which the safety code takes for "long ago"


class LockstepBackend:
    """Every reset starts the simulator, the rings and the step clock afresh, so an episode depends on its
    seed and its actions alone.
    """

    def __init__(self, task: Task, bag_begun: bool = False) -> None:
        self._task, self._bag_begun = task, bag_begun
        self._config = config = task.config
        self.buffers: Mapping[str, SharedBuffer] = {}
        self.wants_steps = config.record is not None
        self._decoders = {name: make_decoder(config, name) for name in config.sensors}
        self._readers = [make_requirement(config, index) for index in range(len(config.require))]
        self._pacer = Pacer(ns(config.dt), config.follow_sensor)
        self._supervisor = Supervisor(config, [], {})
        self._loopback: Loopback | None = None
        self._interrupted = self._is_in_episode = False
        self._now_ns = 0

    def prepare(self, seed: int, wait_for_person: bool = False) -> Snapshot:
        if self._interrupted:
            self._raise_fault()
        self._loopback = loopback = self._loopback or Loopback(self._task, seed)
        if loopback.recording:
            loopback.recording.ensure_running(self._bag_begun)
            self._bag_begun = True
        # Not the Task's stream of numbers, or its target would be tied to the robot's place.
        loopback.restart(int(np.random.default_rng([seed, 1]).integers(1 << 63)))
        self._wire(loopback)
        self._reset = _SimulatorReset(self._config, self._supervisor, lambda: self._now_ns, loopback)
        self._is_in_episode = False
        return self._run(self._reset.prepare())

    def begin(self, refresh: bool) -> Snapshot:
        self._pacer.restart()
        self._is_in_episode = True
        return self._run(self._reset.begin(refresh))

    def _run(self, job: Job) -> Snapshot:
        for _ in job:
            self._advance(self._now_ns + SECOND)
        return self.peek()

    def send(self, values: Sequence[float]) -> None:
        self._supervisor.command(values, self._now_ns)

    def wait(self, prefetch: Prefetch) -> Snapshot:
        pacer, supervisor, sync = self._pacer, self._supervisor, self._sync
        ticks_on_sample = self._config.sync is not False and not sync.never_stale
        period_ns = sync.pace.period_ns if ticks_on_sample else None
        pacer.plan(self._now_ns, period_ns, sync.paced_ns or sync.latest_ns)
        while sync.paced_ns < pacer.earliest_ns and self._now_ns < pacer.give_up_ns:
            self._advance(pacer.give_up_ns)
        pacer.tick(sync.paced_ns)
        supervisor.check_silence(self._now_ns)
        snapshot = self.peek()
        supervisor.end_step()
        return self._run(self._reset.settle()) if snapshot.breach and not self._is_in_episode else snapshot

    def peek(self) -> Snapshot:
        self._raise_fault()
        return self._supervisor.snapshot(self._now_ns, self._now_ns - self._offset_ns)

    def stop(self) -> None:
        self._supervisor.stop_agent(self._now_ns)
        self._pacer.restart()

    def end_episode(self) -> None:
        """Nobody can reach a simulator in lock-step."""

    def interrupt(self) -> None:
        self._interrupted = True

    def clear_interrupt(self) -> None:
        self._interrupted = False

    def report(self, step: bytes) -> None:
        if self._loopback and self._loopback.recording:
            self._loopback.recording.add_step(step)

    def flush(self) -> None:
        if self._loopback and self._loopback.recording:
            self._loopback.recording.flush()

    def close(self) -> None:
        if self._loopback:
            with closing(self._loopback):
                self._loopback, self.buffers = None, {}
                self.stop()

    def _wire(self, loopback: Loopback) -> None:
        config, layouts = self._config, self._task.layouts
        self._now_ns, self._offset_ns = _EPISODE_START_NS, _EPISODE_START_NS - loopback.time_ns
        self._pacer.restart()
        self.buffers = {name: make_buffer(config, name, layout) for name, layout in layouts.items()}
        monitors = {
            name: SensorMonitor(config, name, self._decoders[name], self.buffers[name]) for name in layouts
        }
        outputs = {name: _LoopbackOutput(loopback, name) for name in config.actuators}
        needs = [
            Requirement(spec, read, config.dt)
            for spec, read in zip(config.require, self._readers, strict=True)
        ]
        self._supervisor = Supervisor(config, list(monitors.values()), outputs, needs, loopback.announce)
        self._sync = monitors[config.sync_sensor or next(iter(monitors))]
        self._sinks: defaultdict[str, list[Sink]] = defaultdict(list)
        for name, output in loopback.sensors.items():
            monitors[name].subscribed(latched=output.period_ns is None)
            monitors[name].start_event(self._now_ns)
            self._sinks[output.topic].append(monitors[name].receive)
        for index, output in loopback.requirements.items():
            needs[index].subscribed(latched=output.period_ns is None)
            self._sinks[output.topic].append(needs[index].receive)

    def _advance(self, limit_ns: int) -> None:
        """Only as far as the next thing that the supervisor may have to act on."""
        self._raise_fault()
        loopback, supervisor, offset_ns = self._loopback, self._supervisor, self._offset_ns
        assert loopback
        loopback.advance(min(limit_ns, supervisor.next_deadline_ns) - offset_ns, self._sinks, offset_ns)
        self._now_ns = now_ns = loopback.time_ns + offset_ns
        supervisor.check_samples(now_ns)
        if now_ns >= supervisor.next_deadline_ns:
            supervisor.check_deadlines(now_ns)

    def _raise_fault(self) -> None:
        if self._interrupted:
            self._supervisor.fail(RobotFault("the environment was interrupted: call reset()"), self._now_ns)
        if self._supervisor.fault:
            raise self._supervisor.fault


class _SimulatorReset(ResetSequence):
    def __init__(
        self, config: TaskConfig, supervisor: Supervisor, now: Callable[[], int], loopback: Loopback
    ) -> None:
        super().__init__(config, supervisor, now, lambda: now() / SECOND)
        self._simulator = loopback.simulator

    def _reset_robot(self) -> Job:
        if service := self._config.reset.service:
            self._simulator.call(service)
        yield from self._fresh_windows()
        self._supervisor.stop_all(self._now(), even_at_rest=True)


class _LoopbackOutput(Output):
    def __init__(self, loopback: Loopback, actuator: str) -> None:
        self._loopback, self._actuator = loopback, actuator

    def send(self, values: Sequence[float]) -> None:
        self._loopback.send(self._actuator, values, is_stop=False)

    def send_stop(self, values: Sequence[float] | None) -> None:
        if values is not None:
            self._loopback.send(self._actuator, values, is_stop=True)
