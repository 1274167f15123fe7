"""Commands out to a service or an action, when the value changes."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rclpy.node import Node

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec import interface_class, make_encoder
from rtrl_ros.safety.actuator import Output

_LONGEST_CALL_S = 10.0


class CommandCaller(Output):
    """One call is under way at a time, and the newest value goes next. Only a stop waits for nothing.

    Answers come on the thread of the executor that spins `node`. With none, only stops are of use.
    """

    confirms_promptly = False

    def __init__(self, node: Node, config: TaskConfig, name: str, ros_time: Callable[[], int]) -> None:
        self._node, self._spec, self._ros_time = node, config.actuators[name], ros_time
        self.clock_offset_ns = 0
        self._encoder = make_encoder(config, name)
        interface = interface_class(self._spec.type or "")
        self._client: Any
        if self._spec.service:
            self._client = node.create_client(interface, self._spec.service)
            self._request, self._is_served = self._client.call_async, self._client.service_is_ready
        else:
            self._client = ActionClient(node, interface, self._spec.action)
            self._request, self._is_served = self._client.send_goal_async, self._client.server_is_ready
        self._lock = threading.RLock()
        self._sent: Sequence[float] | None = None
        self._next: Sequence[float] | None = None
        self._called_at: float | None = None
        """When the call that is under way was made, which also tells its answers from older ones."""
        self._is_answered = True
        self._failure = ""

    def send(self, values: Sequence[float]) -> None:
        with self._lock:
            self._next = values
            if self._called_at is None:
                self._call_next()

    def send_stop(self, values: Sequence[float] | None) -> None:
        with self._lock:
            self._next = values
            self._call_next()

    def _call_next(self) -> None:
        values, self._next = self._next, None
        if values is not None and values != self._sent:
            self._sent, self._called_at, self._is_answered = values, time.monotonic(), False
            future = self._request(self._encoder.message(values, self._ros_time() + self.clock_offset_ns))
            future.add_done_callback(partial(self._on_answer, self._called_at))

    def _on_answer(self, called_at: float, future: Any) -> None:
        answer = future.result()
        with self._lock:
            self._is_answered |= called_at == self._called_at
        if not getattr(answer, "accepted", getattr(answer, "success", True)):
            self._finish(called_at, f"refused a command. {getattr(answer, 'message', '')}")
        elif self._spec.action:
            answer.get_result_async().add_done_callback(partial(self._on_result, called_at))
        else:
            self._finish(called_at, "")

    def _on_result(self, called_at: float, future: Any) -> None:
        status, result = future.result().status, future.result().result
        # ros2_control's gripper aborts with `stalled` whenever it has closed on something.
        has_failed = status == GoalStatus.STATUS_ABORTED and not getattr(result, "stalled", False)
        self._finish(called_at, f"aborted a goal: {result!s:.200}" if has_failed else "")

    def _finish(self, called_at: float, failure: str) -> None:
        with self._lock:
            if called_at == self._called_at:
                self._called_at = None
                if failure:
                    self._failure, self._next = f"{self._spec.target} {failure}".strip(), None
                self._call_next()

    def heard_ns(self) -> int | None:
        if not self._node.executor:
            return None
        return time.monotonic_ns() if self._is_answered else 0

    def is_matched(self) -> bool:
        if self._is_served():
            return True
        with (
            self._lock
        ):  # a server that is matched anew will never answer the old call, and must get the stop
            self._sent = self._called_at = None
        return False

    def follow_graph(self) -> str:
        return "" if self.is_matched() else f"nobody serves {self._spec.target} as {self._spec.type}"

    def remember_peers(self) -> None:
        with self._lock:
            if self._hang():
                self._called_at = None
            self._sent, self._failure = None, ""  # a reset may have moved it

    def _hang(self) -> str:
        if (called_at := self._called_at) is None or time.monotonic() < called_at + _LONGEST_CALL_S:
            return ""
        return f"{self._spec.target} has not finished a command in {_LONGEST_CALL_S:g} s"

    def trouble(self) -> str:
        return self._failure or self._hang() or self.follow_graph()

    def peer_count(self) -> int:
        return -1 if self._failure else int(self.is_matched())

    def close(self) -> None:
        pass
