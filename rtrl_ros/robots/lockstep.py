"""The link to a simulator inside this process: no time passes until a step asks for it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from rtrl_ros.buffer import SharedBuffer
from rtrl_ros.clock import SECOND, Pacer, ns
from rtrl_ros.errors import RobotFault
from rtrl_ros.link import Look, Rehearse
from rtrl_ros.robots.cable import Cable, Sink
from rtrl_ros.ros.codec import make_decoder, make_requirement
from rtrl_ros.safety.channel import Channel, make_buffer
from rtrl_ros.safety.drive import Drive
from rtrl_ros.safety.supervisor import Supervisor
from rtrl_ros.task import Task

_EPISODE_START_NS = 1000 * SECOND  # far from 0, which the safety code takes for "long ago"


class LockstepLink:
    """Every reset starts the simulator, the rings and the step clock afresh, so an episode depends on its
    seed and its actions alone.
    """

    def __init__(self, task: Task, bag_begun: bool = False) -> None:
        self._task, self._bag_begun = task, bag_begun
        self._config = config = task.config
        self.buffers: Mapping[str, SharedBuffer] = {}
        self.wants_steps = config.record is not None
        self._decoders = {name: make_decoder(config, name) for name in config.sensors}
        self._requirements = [make_requirement(config, index) for index in range(len(config.require))]
        self._pacer = Pacer(ns(config.dt), config.follow_sensor)
        self._supervisor = Supervisor(config, [], [])
        self._cable: Cable | None = None
        self._interrupted = False
        self._now_ns = 0

    def prepare(self, seed: int) -> Look:
        self._interrupted = False
        self._cable = cable = self._cable or Cable(self._task, seed)
        if cable.recording:
            cable.recording.ensure_running(self._bag_begun)
            self._bag_begun = True
        # Not the Task's stream of numbers, or its target would be tied to the robot's place.
        cable.restart(int(np.random.default_rng([seed, 1]).integers(1 << 63)))
        self._wire(cable)
        if service := self._config.reset.service:
            cable.simulator.call(service)
        self._await_fresh_windows()
        self._supervisor.halt(self._now_ns, even_at_rest=True)
        self._supervisor.relax_bounds()
        self._supervisor.watching = True
        return self.peek()

    def begin(self, refresh: bool) -> Look:
        self.stop()
        if refresh:
            self._await_fresh_windows()
        self._supervisor.enforce_bounds()
        return self.peek()

    def send(self, values: Sequence[float]) -> None:
        self._supervisor.command(values, self._now_ns)

    def wait(self, rehearse: Rehearse) -> Look:
        pacer, supervisor, sync = self._pacer, self._supervisor, self._sync
        ticks_on_sample = self._config.sync is not False and not sync.never_stale
        period_ns = sync.pace.period_ns if ticks_on_sample else None
        pacer.plan(self._now_ns, period_ns, sync.paced_ns or sync.latest_ns)
        while sync.paced_ns < pacer.gate_ns and self._now_ns < pacer.give_up_ns:
            self._advance(pacer.give_up_ns)
        pacer.tick(sync.paced_ns)
        supervisor.check_silence(self._now_ns)
        look = self.peek()
        supervisor.end_step()
        return look

    def peek(self) -> Look:
        self._raise_fault()
        return self._supervisor.look(self._now_ns, self._now_ns - self._offset_ns)

    def stop(self) -> None:
        self._supervisor.rest(self._now_ns)
        self._pacer.restart()

    def interrupt(self) -> None:
        self._interrupted = True

    def report(self, step: bytes) -> None:
        if self._cable and self._cable.recording:
            self._cable.recording.add_step(step)

    def close(self) -> None:
        if self._cable:
            with closing(self._cable):
                self._cable, self.buffers = None, {}
                self.stop()

    def _wire(self, cable: Cable) -> None:
        config, layouts = self._config, self._task.layouts
        self._now_ns, self._offset_ns = _EPISODE_START_NS, _EPISODE_START_NS - cable.time_ns
        self._pacer.restart()
        self.buffers = {name: make_buffer(config, name, layout) for name, layout in layouts.items()}
        channels = {name: Channel(config, name, self._decoders[name], self.buffers[name]) for name in layouts}
        drives = [
            Drive(config, name, layouts, self.buffers, partial(cable.send, name)) for name in config.actuators
        ]
        self._supervisor = Supervisor(config, list(channels.values()), drives, cable.announce)
        self._sync = channels[config.sync_sensor or next(iter(channels))]
        self._sinks: defaultdict[str, list[Sink]] = defaultdict(list)
        for name, output in cable.sensors.items():
            channels[name].subscribed(latched=output.period_ns is None)
            channels[name].start_event(self._now_ns)
            self._sinks[output.topic].append(channels[name].receive)
        for index, output in cable.requirements.items():
            self._sinks[output.topic].append(
                self._supervisor.require(config.require[index], self._requirements[index])
            )

    def _await_fresh_windows(self) -> None:
        supervisor, deadline_ns = self._supervisor, self._now_ns + ns(self._config.connect_timeout)
        for channel in supervisor.channels:
            channel.require_fresh(self._now_ns)
        while True:
            self._advance(deadline_ns)
            stale = filter(None, (channel.why_not_fresh(self._now_ns) for channel in supervisor.channels))
            if not (problems := [*supervisor.unmet.values(), *stale]):
                return supervisor.check_silence(self._now_ns)  # which also learns the sensors' rates
            if self._now_ns >= deadline_ns:
                raise RobotFault("\n".join(problems))

    def _advance(self, limit_ns: int) -> None:
        """Only as far as the next thing that the supervisor may have to act on."""
        self._raise_fault()
        cable, supervisor, offset_ns = self._cable, self._supervisor, self._offset_ns
        assert cable
        cable.advance(min(limit_ns, supervisor.next_deadline_ns) - offset_ns, self._sinks, offset_ns)
        self._now_ns = now_ns = cable.time_ns + offset_ns
        supervisor.check_samples(now_ns)
        if now_ns >= supervisor.next_deadline_ns:
            supervisor.check_deadlines(now_ns)

    def _raise_fault(self) -> None:
        if self._interrupted:
            self._supervisor.fail(RobotFault("the environment was interrupted: call reset()"), self._now_ns)
        if self._supervisor.fault:
            raise self._supervisor.fault
