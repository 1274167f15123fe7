"""Commands out: to a topic, or to a service or action when the value changes."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.node import Node

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros import graph
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.codec import DEVICE_TYPE, interface_class, make_encoder


class CommandPublisher:
    def __init__(
        self,
        node: Node,
        config: TaskConfig,
        name: str,
        topic: str,
        ros_time: Callable[[], int],
        capture: Capture | None,
    ) -> None:
        self.topic, self.type_name = topic, config.actuators[name].type or DEVICE_TYPE
        self._node, self._ros_time = node, ros_time
        self._encode = make_encoder(config, name).encode
        # Reliable suits every subscriber. Never latched: a driver that starts must not find an old command.
        # Only the newest is kept, or one lost packet would hold back all later commands, a stop included.
        self._publisher = node.create_publisher(
            interface_class(self.type_name), topic, graph.qos(True, False, 1)
        )
        self._publish = self._publisher.handle.publish_raw
        self._record = capture and capture.topic(topic, self.type_name, True, False)
        self._listeners: graph.Endpoints = ()
        self._peers = graph.Peers()

    def send(self, values: Sequence[float]) -> None:
        stamp_ns = self._ros_time()
        self._publish(payload := self._encode(values, stamp_ns))
        if self._record:
            self._record(payload, stamp_ns)

    def follow_graph(self) -> str:
        """Why a command would not arrive, if it would not."""
        self._listeners, problem = graph.listeners(self._node, self.topic, self.type_name)
        if problem or self.peer_count():
            return problem
        listener = graph.full_name(self._listeners[0])
        return f"{listener} subscribes to {self.topic}, but its QoS does not match reliable and volatile"

    def remember_peers(self) -> None:
        self._peers = graph.Peers(self._listeners)

    def trouble(self) -> str:
        self.follow_graph()
        if self._peers.have_left(self._listeners):
            return f"the driver that listens to {self.topic} has stopped or restarted"
        return ""

    def peer_count(self) -> int:
        return self._publisher.get_subscription_count()

    def is_heard(self) -> bool:
        """Whether every reliable subscriber has acknowledged the last command."""
        return bool(self._publisher.wait_for_all_acked(Duration(seconds=0)))

    def flush(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=0.1))


class CommandCaller:
    """Never waits for the answer. A refusal is the next `trouble`, where an executor spins the node."""

    def __init__(self, node: Node, config: TaskConfig, name: str, ros_time: Callable[[], int]) -> None:
        self._spec, self._ros_time = config.actuators[name], ros_time
        self._encoder = make_encoder(config, name)
        interface = interface_class(self._spec.type or "")
        self._client: Any
        if self._spec.service:
            self._client = node.create_client(interface, self._spec.service)
            self._call, self._is_ready = self._client.call_async, self._client.service_is_ready
        else:
            self._client = ActionClient(node, interface, self._spec.action)
            self._call, self._is_ready = self._client.send_goal_async, self._client.server_is_ready
        self._sent: Sequence[float] | None = None
        self._refusal = ""

    def send(self, values: Sequence[float]) -> None:
        if values != self._sent:
            self._sent = values
            self._call(self._encoder.message(values, self._ros_time())).add_done_callback(self._note_answer)

    def _note_answer(self, future: Any) -> None:
        answer = future.result()
        if not getattr(answer, "accepted", getattr(answer, "success", True)):
            self._refusal = f"{self._spec.target} refused a command. {getattr(answer, 'message', '')}".strip()

    def follow_graph(self) -> str:
        return "" if self._is_ready() else f"nobody serves {self._spec.target} as {self._spec.type}"

    def remember_peers(self) -> None:
        self._sent, self._refusal = None, ""  # a reset may have moved it

    def trouble(self) -> str:
        return self._refusal or self.follow_graph()

    def peer_count(self) -> int:
        return -1 if self._refusal else int(self._is_ready())

    def flush(self) -> None:
        pass
