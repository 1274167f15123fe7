"""Tells the outside how the robot is doing: `/diagnostics`, and each stop's reason on `rtrl/events`."""

from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import String

from rtrl_ros.ros import graph
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.codec import serialize
from rtrl_ros.ros.steps import EVENTS
from rtrl_ros.safety.stops import OwedStops
from rtrl_ros.safety.supervisor import State, Supervisor
from rtrl_ros.system.process import warn


class Diagnostics:
    def __init__(
        self, node: Node, diagnostics_topic: str, ros_time: Callable[[], int], capture: Capture | None
    ) -> None:
        self._namespace, self._ros_time = node.get_namespace(), ros_time
        self._diagnostics = node.create_publisher(DiagnosticArray, diagnostics_topic, 10)
        self._events = node.create_publisher(String, EVENTS, graph.qos(True, False, 100))
        self._record = capture and capture.topic(self._events.topic_name, "std_msgs/msg/String", True, False)

    def announce(self, kind: str, text: str) -> None:
        payload = serialize(String(data=f"{kind}: {text}"))
        self._events.publish(payload)
        if self._record:
            self._record(payload, self._ros_time())

    def tell(self, text: str) -> None:
        """What the user must know, although no call may be left to raise it."""
        self.announce("warning", text)
        warn(text)

    def publish(self, supervisor: Supervisor, stops: OwedStops, waits_for_person: bool, now_ns: int) -> None:
        if not self._diagnostics.get_subscription_count():
            return
        values = {"state": supervisor.state.value, "waits_for_person": str(waits_for_person).lower()}
        level, text = _robot_state(supervisor, stops)
        message = DiagnosticArray(status=[self._status("robot", level, text, **values)])
        message.header.stamp = Time(nanoseconds=self._ros_time()).to_msg()
        for monitor in supervisor.monitors:
            problem = (
                monitor.problem or monitor.silence(now_ns) or ("" if monitor.count else "no message yet")
            )
            period_ns = monitor.pace.period_ns
            status = self._status(
                f"sensor {monitor.name}",
                DiagnosticStatus.ERROR if problem else DiagnosticStatus.OK,
                problem or "ok",
                topic=monitor.spec.topic or monitor.spec.communicator or "",
                rate_hz=f"{1e9 / period_ns:.1f}" if period_ns else "",
                age_s=f"{(now_ns - monitor.latest_ns) / 1e9:.3f}" if monitor.count else "",
            )
            message.status.append(status)
        self._diagnostics.publish(message)

    def _status(self, name: str, level: bytes, text: str, **values: str) -> DiagnosticStatus:
        pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
        return DiagnosticStatus(
            level=level, name=f"rtrl_ros: {name}", message=text, hardware_id=self._namespace, values=pairs
        )


def _robot_state(supervisor: Supervisor, stops: OwedStops) -> tuple[bytes, str]:
    if supervisor.fault:
        return DiagnosticStatus.ERROR, "; ".join([str(supervisor.fault), *stops.problems()])
    if why := "; ".join(supervisor.suspensions.values()) or supervisor.breach:
        return DiagnosticStatus.WARN, f"stopped: {why}"
    if supervisor.state is State.CONNECTING:
        return DiagnosticStatus.WARN, State.CONNECTING.value
    return DiagnosticStatus.OK, "moving" if any(each.moving for each in supervisor.actuators) else "stopped"
