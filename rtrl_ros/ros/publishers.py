"""Commands out to a topic, and what is known of their arrival."""

import time
from collections.abc import Callable, Sequence

from rclpy.node import Node

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import ns
from rtrl_ros.ros import graph, middleware
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.codec import DEVICE_TYPE, command_encoders, interface_class
from rtrl_ros.ros.ping import Ping
from rtrl_ros.safety.actuator import Output

_PROMPT_NS = ns(0.15)
_PROMPT_IN_A_ROW = 3


class CommandPublisher(Output):
    """Publishes serialized commands.

    DDS only says whether all subscribers have the newest command. They never do if commands follow quickly,
    or if one that merely watches has hung, so then the driver is pinged instead.
    """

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
        self.clock_offset_ns = 0
        """The robot's clock minus ours. It reads a command's stamp on its own."""
        self._encode, self._encode_stop = command_encoders(config, name)
        self._has_own_code = bool(config.actuators[name].finish)
        # Reliable suits every subscriber. Never latched: a driver that starts must not find an old command.
        # Only the newest is kept, or one lost packet would hold back all later commands, a stop included.
        self._publisher = node.create_publisher(
            interface_class(self.type_name), topic, graph.qos(True, False, 1)
        )
        self._publish = self._publisher.handle.publish_raw
        self._record = capture and capture.topic(topic, self.type_name, True, False)
        self._sensor_topics = [spec.topic for spec in config.sensors.values() if spec.topic]
        self._listeners: graph.Endpoints = ()
        self._listed_count = 0
        self._peers = graph.Peers()
        self._pings: dict[str, Ping] = {}
        self._acknowledged_ns = self._prompt_in_a_row = 0
        self._sent = self._sent_when_acknowledged = b""

    def send(self, values: Sequence[float], is_stop: bool = False) -> None:
        time_ns, encode = self._ros_time(), self._encode_stop if is_stop else self._encode
        self._sent = payload = encode(values, time_ns + self.clock_offset_ns)
        self._publish(payload)
        if self._record:
            self._record(payload, time_ns)

    def send_stop(self, values: Sequence[float] | None) -> None:
        if values is not None:
            self.send(values, is_stop=True)

    def warm_up(self, values: Sequence[float]) -> None:
        if not self._has_own_code:
            self._encode(values, self._ros_time())

    def follow_graph(self) -> str:
        """Why a command would not arrive, if it would not."""
        self._listed_count = self.peer_count()
        self._listeners, problem = graph.listeners(self._node, self.topic, self.type_name)
        if problem or self._listed_count:
            return problem
        listener = graph.full_name(self._listeners[0])
        return f"{listener} subscribes to {self.topic}, but its QoS does not match reliable and volatile"

    def remember_peers(self) -> None:
        self._peers = graph.Peers(self._listeners)
        drivers = {graph.full_name(listener) for listener in self._listeners}
        if len(drivers) > 1:  # the one that also measures is the robot
            sources = map(self._node.get_publishers_info_by_topic, self._sensor_topics)
            drivers = drivers & {graph.full_name(each) for found in sources for each in found} or drivers
        for name in self._pings.keys() - drivers:
            self._pings.pop(name).close()
        self._pings |= {name: Ping(self._node, name) for name in drivers - self._pings.keys()}

    def trouble(self) -> str:
        self.follow_graph()
        if self._peers.have_left(self._listeners):
            return f"the driver that listens to {self.topic} has stopped or restarted"
        return ""

    def peer_count(self) -> int:
        return self._publisher.get_subscription_count()

    def is_matched(self) -> bool:
        if not self._listeners or self.peer_count() != self._listed_count:
            self.follow_graph()
        return bool(self._listeners and self._listed_count)

    @property
    def confirms_promptly(self) -> bool:
        return self._prompt_in_a_row >= _PROMPT_IN_A_ROW or bool(self._pinged_ns())

    def heard_ns(self) -> int | None:
        now_ns, acknowledged = time.monotonic_ns(), middleware.acknowledged(self._publisher, self._listeners)
        if acknowledged:
            if now_ns - self._acknowledged_ns > _PROMPT_NS:
                self._prompt_in_a_row = 0
            elif self._sent is not self._sent_when_acknowledged:
                self._prompt_in_a_row += 1
            self._acknowledged_ns, self._sent_when_acknowledged = now_ns, self._sent
        elif now_ns - self._acknowledged_ns > _PROMPT_NS // 2:
            for ping in self._pings.values():
                ping.poll(now_ns)
        heard_ns = max(self._acknowledged_ns, self._pinged_ns())
        return None if acknowledged is None and not heard_ns else heard_ns

    def _pinged_ns(self) -> int:
        return min((ping.answered_ns for ping in self._pings.values()), default=0)

    def close(self) -> None:
        pass
