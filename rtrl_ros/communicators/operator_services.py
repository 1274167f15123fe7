"""What people and nodes reach while the agent may be hung: the emergency stop, confirmation and verdicts."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from rtrl_ros.config.teleop import VERDICTS
from rtrl_ros.errors import EmergencyStop
from rtrl_ros.ros import graph
from rtrl_ros.ros.middleware.release import no_qos_warnings
from rtrl_ros.ros.names import CONFIRM, EMERGENCY_STOP, RELEASE
from rtrl_ros.safety.latch import Latches
from rtrl_ros.safety.supervisor import Supervisor
from rtrl_ros.system.process import new_eventfd


class OperatorServices:
    """Its node is spun on a thread, which signals `fd` when the emergency stop is pressed or released."""

    def __init__(self, node: Node, scopes: Sequence[str], hears_all: bool, latches: Latches) -> None:
        self.fd = new_eventfd()
        self.confirmed = True
        self.verdict, self._in_episode = "", False
        self._scopes = scopes
        self._names = [*scopes, node.get_namespace()]
        self._latches = latches
        self._lock = threading.Lock()
        self._latched = self._unsaved = False

        for name, handler in (
            (EMERGENCY_STOP, self._press),
            (RELEASE, self._release),
            (CONFIRM, self._confirm),
        ):
            node.create_service(Trigger, name, _trigger(handler))
        for verdict in VERDICTS:
            node.create_service(Trigger, f"rtrl/{verdict}", _trigger(partial(self.judge, verdict)))
        topics = {node.resolve_topic_name(EMERGENCY_STOP), *([f"/{EMERGENCY_STOP}"] * hears_all)}
        for topic in topics:
            # One that matches every publisher, one that loses nothing, one that hears a latched press.
            # Only the first may warn of a publisher that it cannot hear.
            for reliable, latched in ((False, False), (True, False), (True, True)):
                qos, events = graph.qos(reliable, latched, 10), no_qos_warnings() if reliable else None
                node.create_subscription(Bool, topic, self._on_topic, qos, event_callbacks=events)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._thread = threading.Thread(target=self._executor.spin, name="rtrl operator", daemon=True)
        self._thread.start()

    def update(self, supervisor: Supervisor, now_ns: int) -> None:
        """Tell the supervisor whether the stop is latched."""
        with self._lock:
            latched = self._unsaved or bool(self._latches.covering(self._names))
            if latched and not self._latched:
                self._save()  # a wider stop may be released for another robot's sake
            self._latched = latched
        if not latched:
            return supervisor.release_emergency_stop(now_ns)
        text = f"the emergency stop is latched for {', '.join(self._scopes)}"
        supervisor.fail(
            EmergencyStop(f"{text}. When it is safe, release it with `rtrl stop --release`"), now_ns
        )

    def note_episode(self, is_running: bool) -> None:
        self._in_episode, self.verdict = is_running, ""

    def judge(self, verdict: str) -> tuple[bool, str]:
        """From any thread. Every snapshot has the verdict until the episode has ended."""
        if not self._in_episode:
            return False, "no episode is running"
        self.verdict = self.verdict or verdict
        return self.verdict == verdict, f"the episode ends as a {self.verdict}"

    def why_unsafe(self) -> str:
        """Why an emergency stop would not outlast a restart, if it would not."""
        return self._latches.why_unwritable()

    def _save(self) -> None:
        try:
            self._latches.engage(self._scopes)
        except OSError:  # a full or read-only disk must not undo a stop
            self._unsaved = True

    def _on_topic(self, message: Bool) -> None:
        if message.data:  # false releases nothing: a button that springs back is no decision
            self._press()

    def _press(self) -> tuple[bool, str]:
        with self._lock:
            self._save()
        os.eventfd_write(self.fd, 1)
        return True, "latched"

    def _release(self) -> tuple[bool, str]:
        with self._lock:
            try:
                self._latches.release_only([*self._scopes], self._names)
            except OSError as error:
                return False, str(error)
            self._latched = self._unsaved = False
        os.eventfd_write(self.fd, 1)
        return True, "released"

    def _confirm(self) -> tuple[bool, str]:
        waiting, self.confirmed = not self.confirmed, True
        return waiting, "confirmed" if waiting else "no reset is waiting"

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._executor.shutdown(1.0)
        self._thread.join(1.0)


def _trigger(handler: Callable[[], tuple[bool, str]]) -> Callable[[Any, Any], Any]:
    def serve(request: Any, response: Any) -> Any:
        response.success, response.message = handler()
        return response

    return serve
