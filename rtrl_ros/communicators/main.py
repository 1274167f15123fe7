"""The communicators' process: one thread and one `select`, between the robot and the environment."""

import contextlib
import gc
import os
import select
import socket
import stat
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

from rtrl_ros.communicators import protocol
from rtrl_ros.communicators.group import Group
from rtrl_ros.communicators.operator_services import OperatorServices
from rtrl_ros.communicators.ownership import NODE_NAME, CommandOwnership
from rtrl_ros.communicators.periodic_checks import INTERVAL_NS, PeriodicChecks
from rtrl_ros.communicators.resetter import Resetter
from rtrl_ros.communicators.wiring import Wiring
from rtrl_ros.config import load_config
from rtrl_ros.core.clock import NEVER, Allowance, Pacer, ns
from rtrl_ros.core.teleop import make_state
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.ipc.message_queue import MessageQueue
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.context import latches_of, open_node_near_robot
from rtrl_ros.safety.reset import Job
from rtrl_ros.safety.stops import LONGEST_DEBT_S
from rtrl_ros.system import dds_files
from rtrl_ros.system.process import Parent, adopt, clear_eventfd, signals_as_fd
from rtrl_ros.system.scheduling import ask_for_short_slices, claim_cpu

_JOB_POLL_NS = ns(0.002)
_KEEPALIVE_NS = ns(0.2)
_LEAD_NS = ns(0.0004)  # for two processes to wake
_LEAST_NAP_NS = ns(0.001)
_PAUSED_NS = ns(0.03)
_SEND_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)  # an enum's `|` runs Python
_CLOSING_S = 1.2  # for a stop to arrive, before the agent's process is let go


class Communicators:
    """Between ticks it sleeps, and wakes only for what is urgent. Shortly before a tick it drains every
    topic in one batch, then handles each sample as it comes, and answers on the one that it waits for.
    """

    def __init__(
        self,
        parent: Parent,
        wiring: Wiring,
        operator: OperatorServices,
        ownership: CommandOwnership,
        end_fds: list[int],
        is_shared: bool = False,
    ) -> None:
        config = wiring.config
        self._socket, self._wiring, self._supervisor = parent.socket, wiring, wiring.supervisor
        self._now, self._ros_time = wiring.clocks.now, wiring.clocks.ros
        self._codec, self._operator, self._ownership = protocol.Codec(config), operator, ownership
        self._pacer = Pacer(ns(config.dt), config.follow_sensor)
        self._stops = wiring.stops
        self._checks = PeriodicChecks(wiring, operator)
        self._resetter = Resetter(wiring, operator, ownership, self._ask_person)
        if clock := self._checks.clock:
            wiring.clock_sinks.append(lambda *_: clock.on_tick())
        monitors = self._supervisor.monitors
        self._sync = next(
            (monitor for monitor in monitors if monitor.name == config.sync_sensor), monitors[0]
        )
        self._ticks_on_sample = config.sync_sensor is not None and not self._sync.spec.event
        self._cameras = [
            monitor for monitor in monitors if monitor.layout.is_image and monitor is not self._sync
        ]
        self._draining, self._prefetch_ns = Allowance(), 0
        self._busy_loop = config.busy_loop
        self._saves_wakes = is_shared and not (self._ticks_on_sample or self._cameras)
        """Its neighbours keep the caches warm, so it wakes only at its tick, and checks when they do."""

        self.is_running = True
        self._subscribers = wiring.subscribers
        self._handlers: dict[int, Callable[[], None]] = dict.fromkeys(end_fds, self._end)
        self._handlers |= {self._socket.fileno(): self._on_request, operator.fd: self._on_operator}
        self._control_fds = list(self._handlers)
        for subscriber in self._subscribers:
            is_early = any(monitor in self._cameras for monitor in subscriber.monitors)
            self._handlers[subscriber.fd] = (
                partial(self._on_frame, subscriber.drain) if is_early else subscriber.on_arrival
            )
        self._choose_fds()

        self._owed: int | None = None
        """The request that waits for a tick, or for `_job`."""
        self._job: Job | None = None
        self._thrown: RobotFault | None = None
        """The fault that the job knows of."""
        self._wake_ns = NEVER
        """When to start waiting for the tick's sample; NEVER once that has begun."""
        self._overrun_ns = self._reaction_ns = self._acted_on_ns = 0
        self._next_check_ns = self._answered_ns = 0
        self._ticked_ns = self._asked_ns = 0
        """On the step clock: when the last step ended, and when the agent began to wait for this one."""

    def run(self) -> None:
        try:
            while self.is_running:
                fds, until_ns = self.awaited()
                wait_ns = until_ns - time.monotonic_ns()
                self.serve(select.select(fds, (), (), wait_ns / 1e9 if wait_ns > 0 else 0)[0])
        finally:
            self.stop()

    def stop(self) -> None:
        self._supervisor.stop_all(self._now())

    @property
    def _attentive(self) -> bool:
        """An answer is owed, and the nap before it is over: every sample is handled as it comes."""
        return self._owed is not None and self._wake_ns == NEVER

    @property
    def _is_blind(self) -> bool:
        """A sensor is silent, so the step cannot end."""
        return "sensors" in self._supervisor.suspensions

    def awaited(self) -> tuple[list[int], int]:
        """Call `serve` when one of these descriptors is readable, or else at this monotonic time."""
        attentive, tick_ns, deadline_ns = self._attentive, NEVER, NEVER
        if self._job:
            deadline_ns = time.monotonic_ns() + (INTERVAL_NS if self._wiring.lingers else _JOB_POLL_NS)
        elif not self._wiring.clocks.sim:  # there each /clock message wakes it
            tick_ns = self._pacer.give_up_ns if attentive and not self._is_blind else self._wake_ns
            deadline_ns = self._supervisor.next_deadline_ns
        until_ns = min(self._next_check_ns, self._stops.due_ns, tick_ns, deadline_ns)
        if self._busy_loop and self._wake_ns == NEVER and self._supervisor.is_driven:
            until_ns = 0
            os.sched_yield()  # DDS's threads may need this very core
        return self._all_fds if attentive else self._urgent_fds, until_ns

    def serve(self, readable_fds: list[int]) -> None:
        """It never blocks, since other robots may share this thread."""
        for fd in readable_fds:
            self._handlers[fd]()
        supervisor, now_ns = self._supervisor, self._now()
        if now_ns >= self._wake_ns:
            self._get_ready()
            now_ns = self._now()
        supervisor.check_samples(now_ns)
        if now_ns >= supervisor.next_deadline_ns:
            self._drain()
            supervisor.check_deadlines(now_ns)

        if self._owed is not None:
            if self._job:
                self._advance(self._job, None if supervisor.fault is self._thrown else supervisor.fault)
            elif supervisor.fault:
                self._answer_fault(supervisor.fault)
            elif supervisor.suspensions and self._is_blind:
                self._pacer.restart()
            elif self._wake_ns == NEVER and self._is_tick(now_ns):
                return self._tick(now_ns)  # and back to sleep at once: the agent may need this core

        wall_ns = time.monotonic_ns()
        if wall_ns >= self._stops.due_ns:
            self._drain()
            self._stops.run(wall_ns)
        if wall_ns >= self._next_check_ns:
            self._drain()
            self._run_checks()
            if self._has_paused_after_step(wall_ns):
                self._wake_ns = NEVER
                self._pacer.restart()
                self._tick(self._now())

    def _has_paused_after_step(self, wall_ns: int) -> bool:
        """A simulator that is advanced by `dt` at a time may stop just short of the tick's sample."""
        clock, dt_ns = self._wiring.clocks.sim, ns(self._wiring.config.dt)
        if not clock or self._owed is None or self._job or self._supervisor.fault or self._is_blind:
            return False
        is_over = clock.now() >= max(self._ticked_ns + dt_ns * 99 // 100, self._asked_ns + dt_ns // 2)
        return is_over and wall_ns - clock.advanced_at_ns > _PAUSED_NS

    def _is_tick(self, now_ns: int) -> bool:
        return self._sync.paced_ns >= self._pacer.earliest_ns or now_ns >= self._pacer.give_up_ns

    def _on_request(self) -> None:
        try:
            data = self._socket.recv(self._codec.max_bytes)
        except ConnectionError:
            data = b""
        if not data:
            return self._end()
        if data[0] != protocol.COMMAND:
            return self._on_rare_request(data)
        items = self._codec.command.unpack(data)
        self._supervisor.command(items[3:], self._now())
        number, self._prefetch_ns, now_ns = items[1], items[2], self._now()
        self._reaction_ns = now_ns - self._acted_on_ns
        self._await_tick(number, now_ns)

    def _await_tick(self, number: int, now_ns: int) -> None:
        pacer, sync = self._pacer, self._sync
        self._overrun_ns = pacer.skip_missed(now_ns)
        if self._supervisor.stalled:
            pacer.restart()
        period_ns = sync.pace.period_ns if self._ticks_on_sample and not sync.never_stale else None
        pacer.plan(now_ns, period_ns, sync.paced_ns)
        self._owed, self._job, self._asked_ns = number, None, now_ns
        lead_ns = 0 if self._saves_wakes else _LEAD_NS + self._draining.ns + self._prefetch_ns
        self._wake_ns = pacer.wake_ns(lead_ns)
        if self._wiring.clocks.sim:  # it may stand still after the tick's sample
            self._wake_ns = min(self._wake_ns, pacer.earliest_ns)
        if self._wake_ns - now_ns < _LEAST_NAP_NS and not self._cameras:
            self._wake_ns = NEVER  # the caches stay warm, and a timer would cost more than it saves

    def _get_ready(self) -> None:
        self._wake_ns, began_ns = NEVER, time.monotonic_ns()
        self._drain()
        self._draining.add(time.monotonic_ns() - began_ns)
        if self._is_tick(self._now()):
            return
        if self._checks.would_be_long(wall_ns := time.monotonic_ns()):
            mid_step_ns = min(ns(self._wiring.config.dt), INTERVAL_NS) // 2
            self._next_check_ns = wall_ns + mid_step_ns
        elif self._next_check_ns - wall_ns < INTERVAL_NS // 2:
            self._run_checks()  # now it delays nothing, and needs no wake of its own
        for actuator in self._supervisor.actuators:
            actuator.warm_up()
        self._announce_tick()  # last, so that the caches hold what the tick needs

    def _announce_tick(self) -> None:
        self._send_snapshot(protocol.SOON, self._owed or 0, self._now())

    def _on_frame(self, drain: Callable[[], None]) -> None:
        drain()
        if self._attentive and not self._job:
            self._announce_tick()

    def _tick(self, now_ns: int) -> None:
        self._answer(now_ns, self._overrun_ns, self._reaction_ns)
        self._pacer.tick(self._sync.paced_ns)
        self._reaction_ns = 0

    def _on_rare_request(self, data: bytes) -> None:
        kind, number = protocol.HEADER.unpack_from(data)
        supervisor, now_ns = self._supervisor, self._now()
        if kind == protocol.WAIT:
            self._await_tick(number, now_ns)
        elif kind == protocol.FAIL:
            supervisor.fail(fault := RobotFault(protocol.unpack_text(data)), now_ns)
            if self._job:
                self._answer_fault(fault)
        elif kind == protocol.STALL:
            supervisor.stall(now_ns, "the communicators' process was held up")
            supervisor.stop_all(now_ns)
        elif kind == protocol.CONFIRM:
            self._operator.confirmed = True
        elif kind == protocol.END_EPISODE:
            self._operator.note_episode(False)
        elif job := self._job_for(kind, data):
            self._pacer.restart()
            self._drain()
            self._owed, self._job, self._wake_ns, self._thrown = number, job, NEVER, None
            self._advance(job)
        elif kind == protocol.STOP:
            supervisor.stop_agent(now_ns)
            self._pacer.restart()
            self._owed, self._job, self._wake_ns = None, None, NEVER
            self._send_snapshot(protocol.SNAPSHOT, number, now_ns)
        else:
            self._peek(number, ends_step=kind == protocol.CATCH_UP)

    def _job_for(self, kind: int, data: bytes) -> Job | None:
        match kind:
            case protocol.CONNECT:
                return self._resetter.connect()
            case protocol.PREPARE:
                self._resetter.needs_person |= bool(data[-1])
                return self._resetter.prepare()
            case protocol.SETTLE:
                return self._resetter.settle()
            case protocol.BEGIN:
                return self._resetter.begin(refresh=bool(data[-1]))
            case protocol.STOP_ROBOT:
                return _despite_faults(self._resetter.stop_robot())
        return None

    def _ask_person(self, request: str) -> None:
        self._send(protocol.pack_text(protocol.ASK, self._owed or 0, request))

    def _peek(self, number: int, ends_step: bool) -> None:
        supervisor = self._supervisor
        self._drain()
        now_ns = self._now()
        if supervisor.fault:
            return self._send_fault(number, supervisor.fault)
        self._send_snapshot(protocol.SNAPSHOT, number, now_ns)
        if ends_step:
            self._pacer.skip_missed(now_ns)
            if supervisor.stalled:
                self._pacer.restart()
            supervisor.end_step()
            self._acted_on_ns = self._sync.newest[1]

    def _advance(self, job: Job, fault: RobotFault | None = None) -> None:
        try:
            self._thrown = fault or self._thrown
            job.throw(fault.with_traceback(None)) if fault else next(job)
        except StopIteration:
            self._checks.connected()
            self._choose_fds()
            self._answer(self._now())
        except RobotFault as error:
            if not self._supervisor.is_watching:  # otherwise a person may still drive it back into bounds
                self._supervisor.fail(error, self._now())
            self._answer_fault(error)

    def _answer(self, now_ns: int, overrun_ns: int = 0, reaction_ns: int = 0) -> None:
        self._send_snapshot(protocol.SNAPSHOT, self._owed or 0, now_ns, overrun_ns, reaction_ns)
        self._owed = self._job = None
        self._acted_on_ns, self._ticked_ns = self._sync.newest[1], now_ns
        self._supervisor.end_step()

    def _answer_fault(self, fault: RobotFault) -> None:
        self._send_fault(self._owed or 0, fault)
        self._owed, self._job, self._wake_ns = None, None, NEVER

    def _send_fault(self, number: int, fault: RobotFault) -> None:
        is_emergency = isinstance(fault, EmergencyStop) or self._supervisor.has_untold_stop
        self._wiring.motion.unreported_fault = self._supervisor.has_untold_stop = False
        self._operator.note_episode(False)
        kind = protocol.EMERGENCY if is_emergency else protocol.FAULT
        self._send(protocol.pack_text(kind, number, str(fault)))

    def _send_snapshot(
        self, kind: int, number: int, now_ns: int, overrun_ns: int = 0, reaction_ns: int = 0
    ) -> None:
        snapshot = self._supervisor.snapshot(now_ns, self._ros_time(), overrun_ns, reaction_ns)
        snapshot.verdict = self._operator.verdict
        self._answered_ns = time.monotonic_ns()
        self._send(self._codec.pack_snapshot(kind, number, snapshot, self._answered_ns))

    def _send(self, data: bytes) -> None:
        try:  # noqa: SIM105 (this is the hot path)
            self._socket.send(data, _SEND_FLAGS)
        except OSError:  # the agent is dead, which select will show, or deaf, and the watchdog will stop it
            pass

    def _drain(self) -> None:
        for subscriber in self._subscribers:
            subscriber.drain()
        self._supervisor.check_samples(self._now())

    def _run_checks(self) -> None:
        wall_ns = time.monotonic_ns()
        self._next_check_ns = wall_ns + INTERVAL_NS - (wall_ns % INTERVAL_NS if self._saves_wakes else 0)
        self._checks.run(wall_ns, is_awaited=self._owed is not None and not self._job)
        if self._owed is not None and wall_ns - self._answered_ns > _KEEPALIVE_NS:
            self._answered_ns = wall_ns
            self._send(protocol.HEADER.pack(protocol.ALIVE, self._owed))

    def _choose_fds(self) -> None:
        """The order is that of handling: a bound that was left must be seen before the next command."""
        urgent = [subscriber.fd for subscriber in self._subscribers if subscriber.urgent]
        others = [subscriber.fd for subscriber in self._subscribers if not subscriber.urgent]
        self._urgent_fds = [*urgent, *self._control_fds]
        self._all_fds = [*urgent, *others, *self._control_fds]

    def _on_operator(self) -> None:
        clear_eventfd(self._operator.fd)
        self._operator.update(self._supervisor, self._now())

    def _end(self) -> None:
        """The agent has gone, or wants us gone. The loop goes on for as long as the robot needs it."""
        self._supervisor.disconnect(self._now())
        self._socket.shutdown(socket.SHUT_RDWR)
        self._handlers |= {fd: lambda: None for fd in self._control_fds if fd != self._operator.fd}
        self._control_fds = [self._operator.fd]
        self._choose_fds()
        self._owed, self._job, self._wake_ns = 0, self._finish(), NEVER
        self._thrown = self._supervisor.fault

    def _finish(self) -> Job:
        wiring, began = self._wiring, time.monotonic()
        longest_s = _CLOSING_S if wiring.config.simulated else LONGEST_DEBT_S
        with contextlib.suppress(RobotFault):  # it has been told
            yield from self._resetter.slowed_down()
        self._ownership.release()
        while self._stops.is_pressing() and not self._ownership.has_successor():
            if time.monotonic() > began + longest_s:
                wiring.diagnostics.tell(f"{'; '.join(self._stops.problems())}. It is no longer sent")
                break
            if time.monotonic() > began + _CLOSING_S and not wiring.lingers:
                wiring.lingers = True
                _let_go_of_pipes()
            with contextlib.suppress(RobotFault):
                yield
        wiring.beat()
        self.is_running = False


def _despite_faults(job: Job) -> Job:
    for _ in job:
        with contextlib.suppress(RobotFault):
            yield


def _let_go_of_pipes() -> None:
    """Whoever reads the agent's output would otherwise wait for this process too."""
    for fd in (1, 2):
        if not (stat.S_ISREG(os.fstat(fd).st_mode) or os.isatty(fd)):
            os.dup2(os.open(os.devnull, os.O_WRONLY), fd)


@contextlib.contextmanager
def _open_robot(parent: Parent, end_fds: list[int], is_shared: bool = False) -> Iterator[Communicators]:
    settings = parent.settings
    config = load_config(settings["config"])
    sensors = len(config.sensors)
    heartbeat = protocol.Heartbeat(parent.fds[0])
    ring_fds, queue_fds = parent.fds[1 : 1 + sensors], list(parent.fds[1 + sensors :])
    teleop_state = make_state(config.teleop, queue_fds.pop(0)) if config.teleop else None
    captures = iter([Capture(MessageQueue(fd=fd)) for fd in queue_fds])
    agents_files = dds_files.held_by(os.getppid())
    new_node = partial(open_node_near_robot, namespace=config.namespace, config=config)
    with contextlib.ExitStack() as stack:
        stack.callback(dds_files.sweep, agents_files)
        node = stack.enter_context(new_node(NODE_NAME, participant="commands"))
        spun_node = stack.enter_context(new_node("rtrl_panel", participant="commands"))
        frames = f"frames {parent.socket.fileno()}"  # in a group too, each robot's have their own socket
        camera_node = cache(lambda: stack.enter_context(new_node("rtrl_cameras", participant=frames)))
        nodes = node, spun_node, camera_node
        wiring = Wiring(config, *nodes, ring_fds, captures, settings["shared_topics"], heartbeat)
        latches = latches_of(config, node)
        operator = stack.enter_context(
            contextlib.closing(OperatorServices(spun_node, settings["scopes"], not config.simulated, latches))
        )
        stack.callback(wiring.close)
        if teleop_state:
            wiring.wire_teleop(teleop_state, operator.judge)
        ownership = CommandOwnership(node, settings["targets"])
        yield Communicators(parent, wiring, operator, ownership, end_fds, is_shared)


def main() -> None:
    signals = signals_as_fd()
    parent = adopt()
    claim_cpu(load_config(parent.settings["config"]), inherit=True)
    end_fds = [*parent.pidfds, signals]
    if parent.settings.get("shared"):
        return Group(parent, partial(_open_robot, end_fds=end_fds, is_shared=True), end_fds).run()
    with _open_robot(parent, end_fds) as communicators:
        ask_for_short_slices()
        gc.freeze()  # a full collection would otherwise walk every module, between a sample and its tick
        communicators.run()


if __name__ == "__main__":
    main()
