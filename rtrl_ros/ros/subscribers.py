"""Topics in: a raw subscription whose QoS follows the publishers, and a descriptor to wait on."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.subscription import Subscription

from rtrl_ros.errors import Hopeless
from rtrl_ros.ros import graph
from rtrl_ros.ros.capture import Capture, Gaps
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.middleware import RMW
from rtrl_ros.ros.rcl import Taker, publisher_count, signal_messages
from rtrl_ros.ros.senders import Senders, picked, why_absent
from rtrl_ros.safety.requirement import Requirement
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.system.process import clear_eventfd, new_eventfd, wait_readable

Sink = Callable[[Any, int], None]

_LONGEST_DRAIN_NS = 20_000_000  # messages may come faster than they are read, and the watchdog needs its turn
_LONGEST_JOIN_S = 1.0  # a user's function may hang


class Subscriber:
    """Hands each message of a topic, with its time of arrival, to its monitors and `sinks`, when drained."""

    depth = 2000  # a quarter of a second at 8 kHz; it is drained five times as often
    _is_large = False

    def __init__(
        self, node: Node, topic: str, type_name: str, clocks: Clocks, capture: Capture | None
    ) -> None:
        self.topic, self.type_name = topic, type_name
        self._node, self._clocks, self._capture = node, clocks, capture
        self._class = interface_class(type_name)
        self.sinks: list[Sink] = []
        self.monitors: list[SensorMonitor] = []
        self._requirements: list[Requirement] = []
        self.urgent = not RMW.stamps_arrivals
        """Its messages cannot wait for the next tick, if only because waking is what dates them."""
        self.fd = self._arrivals = new_eventfd()
        """Readable when there is something to drain."""
        self._subscription: Subscription | None = None
        self._lock = threading.RLock()
        """Around the subscription, where a thread of its own takes from it."""
        self._taker = Taker(self._is_large)
        self._qos: tuple[bool, bool] | None = None
        self._record: Sink | None = None
        self._gaps = capture and Gaps(capture, topic, self.peer_count)
        self._last_ns, self._may_have_more = 0, False
        self._publishers: graph.Endpoints = ()
        self._peers = graph.Peers()
        self._was_matched = False
        self._senders, self._picks_senders = Senders(node, topic, self._graph_gid), False

    def feed(self, monitor: SensorMonitor) -> None:
        self.monitors.append(monitor)
        monitor.name_publisher = self._senders.name
        self._picks_senders |= bool(monitor.spec.publisher)

    def require(self, requirement: Requirement) -> None:
        self._requirements.append(requirement)
        self.sinks.append(lambda payload, time_ns: requirement.receive(payload, time_ns, self._taker.number))
        self.urgent = True

    def subscribe(self, reliable: bool, latched: bool) -> None:
        self.unsubscribe()
        self._qos = reliable, latched
        for monitor in self.monitors:
            monitor.subscribed(latched)
        for requirement in self._requirements:
            requirement.subscribed(latched)
        if self._capture:
            self._record = self._capture.topic(self.topic, self.type_name, reliable, latched)
        profile = graph.qos(reliable, latched, self.depth)
        self._subscription = self._node.create_subscription(
            self._class, self.topic, _unused, profile, raw=True
        )
        self._taker.attach(self._subscription)
        signal_messages(self._subscription, self._arrivals)

    def unsubscribe(self) -> None:
        if self._subscription:
            signal_messages(self._subscription, None)
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def on_arrival(self) -> None:
        """When `fd` is readable. A take that finds nothing costs as much as one that finds a message.

        So where only one was signalled, the look for another is left to the next `drain`.
        """
        self._may_have_more = True
        if clear_eventfd(self.fd) != 1 or not RMW.counts_arrivals or not self._subscription:
            self.drain()
        elif (payload := self._taker.take()) is not None:
            self._deliver(payload)

    def drain(self) -> None:
        if (clear_eventfd(self.fd) or self._may_have_more) and self._subscription:
            self._may_have_more = False
            until_ns = time.monotonic_ns() + _LONGEST_DRAIN_NS
            while (payload := self._taker.take()) is not None:
                self._deliver(payload)
                if time.monotonic_ns() > until_ns:
                    return os.eventfd_write(self.fd, 1)

    def _graph_gid(self, sender: bytes) -> bytes:
        with self._lock:
            return RMW.graph_gid(self._subscription, sender) if self._subscription else sender

    def _deliver(self, payload: memoryview) -> None:
        taker, monitors = self._taker, self.monitors
        self._last_ns, ros_ns = self._clocks.arrival(taker.received_ns, self._last_ns)
        sender = taker.sender
        if self._picks_senders:
            monitors = [each for each in monitors if self._senders.is_among(sender, each.spec.publisher)]
            if not (monitors or self.sinks):
                return
        if self._record and self._gaps:  # first: no Step may name a message that the bag has not been given
            self._gaps.see(taker.number, ros_ns)
            self._record(payload, ros_ns)
        for monitor in monitors:
            monitor.receive(payload, self._last_ns, ros_ns, sender)
        for sink in self.sinks:
            sink(payload, self._last_ns)

    def follow_graph(self) -> str:
        """Subscribe as the publishers need it. Returns why no message can arrive, if none can."""
        self._publishers, problem = graph.publishers(self._node, self.topic, self.type_name)
        if self._publishers and self._picks_senders:
            wanted = [name for monitor in self.monitors for name in monitor.spec.publisher]
            absence = why_absent(wanted, self._publishers, self.topic)
            if all(monitor.spec.publisher for monitor in self.monitors) and not self._requirements:
                self._publishers = picked(wanted, self._publishers)  # the others may come and go
            if absence and (self._needs_publisher or not self._was_matched):
                return absence
        if self._publishers and (offer := graph.offered(self._publishers)) != self._qos:
            self.subscribe(*offer)
        if self._subscription and publisher_count(self._subscription):
            self._was_matched = True
            return ""
        if self._was_matched and not self._needs_publisher:
            return ""
        return problem or f"the publisher of {self.topic} does not answer"

    @property
    def _needs_publisher(self) -> bool:
        """That of a stream, a requirement or the clock must stay. A state outlives its own."""
        is_state = self.monitors and all(monitor.never_stale for monitor in self.monitors)
        return bool(self._requirements) or not is_state

    def remember_peers(self) -> None:
        if self._gaps and self._peers.have_left(self._publishers):
            self._gaps.forget()
        self._peers = graph.Peers(self._publishers if self._needs_publisher else ())

    def trouble(self) -> str:
        """What has gone wrong in the graph since `remember_peers`."""
        self.follow_graph()
        if self._peers.have_left(self._publishers) or self._peers.have_a_double(self._publishers):
            return f"the driver that publishes {self.topic} has stopped or restarted"
        return ""

    def peer_count(self) -> int:
        return publisher_count(self._subscription) if self._subscription else 0

    def close(self) -> None:
        self.unsubscribe()


class TakeoverSubscriber(Subscriber):
    """Nobody need publish it. It matches anybody who comes, and hears nothing that is old."""

    def follow_graph(self) -> str:
        if not self._subscription:
            self.subscribe(reliable=False, latched=False)
        problem = graph.publishers(self._node, self.topic, self.type_name)[1]
        return problem if isinstance(problem, Hopeless) else ""

    def trouble(self) -> str:
        return self.follow_graph()


class ThreadedSubscriber(Subscriber):
    """Drains itself on a thread, so that neither slow work nor a user's code holds up a command or a stop.

    `fd` tells of each finished message.
    """

    def __init__(
        self, node: Node, topic: str, type_name: str, clocks: Clocks, capture: Capture | None
    ) -> None:
        super().__init__(node, topic, type_name, clocks, capture)
        self.fd = new_eventfd()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=f"rtrl {topic}", daemon=True)
        self._thread.start()

    def subscribe(self, reliable: bool, latched: bool) -> None:
        with self._lock:
            super().subscribe(reliable, latched)

    def drain(self) -> None:
        clear_eventfd(self.fd)

    def on_arrival(self) -> None:
        self.drain()

    def _run(self) -> None:
        while wait_readable([self._arrivals], None) and not self._closed:
            os.eventfd_read(self._arrivals)
            while not self._closed and self._take_one():
                os.eventfd_write(self.fd, 1)

    def _take_one(self) -> bool:
        with self._lock:
            payload = self._taker.take() if self._subscription else None
        if payload is not None:
            self._deliver(payload)
        return payload is not None

    def close(self) -> None:
        self._closed = True
        os.eventfd_write(self._arrivals, 1)
        self._thread.join(_LONGEST_JOIN_S)
        with self._lock:
            super().close()


class CameraSubscriber(ThreadedSubscriber):
    depth = 30  # a second
    _is_large = True


def _unused(message: bytes) -> None:
    """rclpy wants a callback, but no executor ever spins this node."""
