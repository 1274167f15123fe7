"""The back end for a live robot: it starts the other processes, and keeps watch over them."""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from rtrl_ros.communicators import protocol
from rtrl_ros.core.backend import Prefetch, Snapshot
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.core.task import Task
from rtrl_ros.core.teleop import make_state
from rtrl_ros.env.communicator_client import CommunicatorClient, Gone, Hung
from rtrl_ros.env.guard import Guard
from rtrl_ros.env.node import EnvironmentNode
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.record.recorder.client import Recording
from rtrl_ros.ros import names
from rtrl_ros.system.process import Child, wait_readable
from rtrl_ros.system.scheduling import DEFAULT_SLICE_NS, SHORT_SLICE_NS, claim_cpu, set_slice
from rtrl_ros.system.shared_child import Member, SharedChild

_CLOSING_S = 8.0
_LISTENERS_INTERVAL_S = 0.1
_INTERRUPTED = "the environment was interrupted: call reset()"
_CLOSED = "the environment is closed: call reset()"


class LiveBackend:
    """Touches nothing until `prepare`. With `shared`, its communicators run in that process."""

    def __init__(
        self, task: Task, ros_args: list[str], bag_begun: bool = False, shared: SharedChild | None = None
    ) -> None:
        self._task, self._config, self._layouts = task, task.config, task.layouts
        self._ros_args, self._bag_begun, self._shared = ros_args, bag_begun, shared
        self.buffers: Mapping[str, SharedBuffer] = {}
        self.teleop_state = make_state(task.config.teleop) if task.config.teleop else None
        self.wants_steps = False
        self._node: EnvironmentNode | None = None
        self._recording: Recording | None = None
        self._simulator: Child | None = None
        self._communicators: Child | Member | None = None
        self._client: CommunicatorClient | None = None
        self._guard: Guard | None = None
        self._hurried_thread = 0
        """Has a short time slice while it drives the robot. Not for longer, as children inherit it."""
        self._heartbeat, self._listeners_due_s = protocol.Heartbeat(), 0.0
        self._has_listeners = self._backup_was_sent = self._in_episode = self._interrupted = False

    def prepare(self, seed: int, wait_for_person: bool = False) -> Snapshot:
        self._raise_interruption()
        self._end_hurry()
        if self._node and not self._node.is_alive():
            self.close()
        children = (self._communicators, self._simulator, self._recording and self._recording.child)
        if not self._guard or not all(child.alive() for child in children if child):
            self._start(seed)
        assert self._node
        self._node.set_status("resetting")
        self._in_episode = False
        if self._node.backup_stop.is_sending() or self._node.backup_stop.why_unable():
            self._ask(protocol.CONNECT)  # if the robot is missing, this says so best
            self._node.backup_stop.cancel()  # new communicators begin with a stop of their own
            deadline = time.monotonic() + self._config.connect_timeout
            while problem := self._node.backup_stop.why_unable():
                self._raise_interruption()
                if time.monotonic() > deadline:
                    raise RobotFault(problem)
                time.sleep(0.01)
        is_first = not self._heartbeat.read().owns_robot
        snapshot = self._ask(protocol.PREPARE, bytes([wait_for_person]))
        if is_first:
            for child in filter(None, (self._communicators, self._simulator)):
                child.note_dds_files()
        self._note_listeners()
        return snapshot

    def stop_robot(self) -> None:
        """In place of `prepare`: only send the stop. Raises `RobotFault` unless it has arrived."""
        self._start(seed=0)
        self._ask(protocol.STOP_ROBOT)

    def _start(self, seed: int) -> None:
        """Start whatever is not running."""
        self._end_guard()
        if not self._node:
            self._node = EnvironmentNode(self._config, self._ros_args)
            self._description = self._node.describe(self._task, seed)
        node, config = self._node, self._node.config
        if config.record and not self._recording:
            topics = {
                "step_topic": node.step_topic,
                "task_topic": node.task_topic,
                "sensor_topics": node.sensor_topics,
            }
            self._recording = Recording(config, self._layouts, {"description": self._description, **topics})
        if config.simulated and not _is_running(self._simulator):
            settings = {
                "config": self._config.as_plain(),
                "prefix": node.prefix,
                "parent_topics": [node.task_topic],
            }
            self._simulator = Child("rtrl_ros.sim.main", settings)
        if not _is_running(self._communicators):
            self._start_communicators(node)
        if self._recording:
            self._recording.ensure_running(self._bag_begun)
            self._bag_begun = True

        deaths: dict[int, Callable[[], None]] = {}
        for child, react in (
            (self._communicators, self._communicators_died),
            (self._simulator, self._simulator_died),
            (self._recording and self._recording.child, self._recorder_died),
        ):
            if child:
                deaths[child.pidfd] = react
        self._guard = Guard(deaths, self._heartbeat, self._communicators_froze, node.publish_steps)
        claim_cpu(config)

    def _start_communicators(self, node: EnvironmentNode) -> None:
        config = node.config
        node.backup_stop.free_devices()
        self._heartbeat, self._backup_was_sent = protocol.Heartbeat(), False
        self.buffers = {name: make_buffer(config, name, layout) for name, layout in self._layouts.items()}
        queues = self._recording.queues[1:] if self._recording else ()
        teleop = [self.teleop_state] if self.teleop_state else []
        rings = [self._heartbeat.ring, *self.buffers.values(), *teleop, *queues]
        settings = {
            "config": config.as_plain(),
            "shared_topics": node.shared_topics,
            "targets": names.targets(config),
            "scopes": names.stop_scopes(self._config, config),
        }
        start = self._shared.join if self._shared else Child
        self._communicators = start(
            "rtrl_ros.communicators.main", settings, [ring.fileno() for ring in rings]
        )
        self._client = CommunicatorClient(self._communicators.socket, config)

    def _stop_in_their_place(self) -> None:
        status = self._heartbeat.read()
        if self._node and status.owns_robot and not self._backup_was_sent:
            self._backup_was_sent = True
            self._node.backup_stop.send(self._layouts, self.buffers, status)

    def _communicators_died(self) -> None:
        self._backup_was_sent = False  # they may have sent a command between a freeze and their death
        self._stop_in_their_place()

    def _communicators_froze(self, is_frozen: bool) -> None:
        """They may only be waiting for a CPU, so they are left to come back, and the step has stalled."""
        if is_frozen:
            if self._client and self._heartbeat.read().owns_robot:
                self._client.stall_if_possible()  # or a step could end after the stop, and not know of it
            self._stop_in_their_place()
            if self._client and self._backup_was_sent:
                self._client.stall()
        elif self._backup_was_sent and self._node and self._communicators and self._communicators.alive():
            self._node.backup_stop.cancel()
            self._backup_was_sent = False

    def _simulator_died(self) -> None:
        if self._client and self._simulator:
            self._client.fail(f"the simulated robot {self._simulator.how_it_ended()}")

    def _recorder_died(self) -> None:
        if self._client and self._recording:
            self._client.fail(self._recording.last_words())

    def begin(self, refresh: bool) -> Snapshot:
        snapshot = self._ask(protocol.BEGIN, bytes([refresh]))
        assert self._node
        self._node.set_status("running")
        self._in_episode = True
        return snapshot

    def send(self, values: Sequence[float]) -> None:
        if self._interrupted or not self._client:
            raise RobotFault(_INTERRUPTED)
        try:
            self._client.command(values)
        except Gone as gone:
            self._communicators_are_gone(gone)
        if not self._hurried_thread and self._in_episode:
            self._hurried_thread = threading.get_native_id()
            set_slice(self._hurried_thread, SHORT_SLICE_NS)

    def wait(self, prefetch: Prefetch) -> Snapshot:
        if not (client := self._client):
            raise RobotFault(_CLOSED)
        # A reset is reported with all its snapshots, or not at all.
        if self._in_episode and time.monotonic() >= self._listeners_due_s:
            self._note_listeners()
        try:
            snapshot = client.tick(prefetch)
        except Gone as gone:
            self._communicators_are_gone(gone)
        return self._ask(protocol.SETTLE) if snapshot.breach and not self._in_episode else snapshot

    def peek(self) -> Snapshot:
        return self._ask(protocol.PEEK)

    def stop(self) -> None:
        if self._guard:
            with contextlib.suppress(RobotFault):
                self._ask(protocol.STOP)
        if self._node:
            self._node.set_status("stopped")
        self._end_hurry()

    def end_episode(self) -> None:
        if self._client:
            self._client.end_episode()

    def _end_hurry(self) -> None:
        if self._hurried_thread:
            set_slice(self._hurried_thread, DEFAULT_SLICE_NS)
            self._hurried_thread = 0

    def interrupt(self) -> None:
        self._interrupted = True  # the communicators may not be there yet
        if client := self._client:
            client.interruption = _INTERRUPTED
            client.fail(_INTERRUPTED)

    def clear_interrupt(self) -> None:
        if client := self._client:
            client.interruption = ""
        self._interrupted = False

    def _raise_interruption(self) -> None:
        if self._interrupted:
            raise RobotFault(_INTERRUPTED)

    def report(self, step: bytes) -> None:
        if self._recording:
            self._recording.add_step(step)
        if self._node and self._has_listeners:
            self._node.unpublished.append(step)

    def flush(self) -> None:
        if self._recording:
            self._recording.flush()

    def _note_listeners(self) -> None:
        self._listeners_due_s = time.monotonic() + _LISTENERS_INTERVAL_S
        self._has_listeners = bool(self._node and self._node.listeners())
        self.wants_steps = self._has_listeners or self._recording is not None

    def _ask(self, kind: int, body: bytes = b"") -> Snapshot:
        if not self._client:
            raise RobotFault(_CLOSED)
        if kind != protocol.STOP:
            self._raise_interruption()
        try:
            return self._client.ask(kind, body)
        except Gone as gone:
            self._communicators_are_gone(gone)

    def _communicators_are_gone(self, gone: Gone) -> NoReturn:
        if not (child := self._communicators):  # by a signal handler, in mid-call
            raise RobotFault(_CLOSED) from None
        if isinstance(gone, Hung) or not wait_readable([child.pidfd], 2.0):
            child.kill()
        ending = child.how_it_ended()
        self._end_guard()
        self._stop_in_their_place()
        ending = "hung" if isinstance(gone, Hung) else ending
        outcome = f". {self._node.backup_stop.outcome()}" if self._node and self._backup_was_sent else ""
        raise RobotFault(f"the communicators' process {ending}{outcome}") from None

    def _end_guard(self) -> None:
        if self._guard:
            self._guard.close()
            self._guard = None

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # one failure must not skip the others
            stack.callback(self._forget)
            for part in (self._node, self._recording, self._simulator):
                if part:
                    stack.callback(part.close)
            stack.callback(self._close_communicators)
            stack.callback(self._end_guard)
            self.stop()

    def _close_communicators(self) -> None:
        """They end once the robot has its stop. If that takes long, they stay on without us."""
        if not (child := self._communicators):
            return
        child.socket.shutdown(socket.SHUT_RDWR)
        deadline = time.monotonic() + _CLOSING_S
        while not wait_readable([child.pidfd], 0.05) and time.monotonic() < deadline:
            if self._heartbeat.read().lingers:
                child.abandon()
                break
        else:
            child.close(0.0)
            if child.has_failed():
                self._stop_in_their_place()
        # They have said so themselves, and a fault that is on its way up names the cause.
        if self._heartbeat.read().stop_was_ignored and not isinstance(sys.exc_info()[1], RobotFault):
            raise RobotFault("the robot still moves after its stop. Is its controller active?")

    def _forget(self) -> None:
        self._node = self._recording = self._simulator = self._communicators = self._client = None
        self.buffers = {}


def _is_running(child: Child | Member | None) -> bool:
    """A child that is not is cleaned up."""
    if child and not child.alive():
        child.close()
        return False
    return child is not None
