"""What is in the graph: topics that speak, topics that are listened to, and the robot's description."""

import re
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from rclpy.action import get_action_names_and_types
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.values import absolute_namespace
from rtrl_ros.errors import ConfigError, RobotFault
from rtrl_ros.ros import graph
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.controllers import Controller
from rtrl_ros.safety.latch import covers
from rtrl_ros.tools import DISCOVERY_S
from rtrl_ros.tools.controller import find_controller
from rtrl_ros.tools.init.urdf import Limits, read_limits
from rtrl_ros.tools.watch import Heard, Watch, period_s

JOINT_STATE = "sensor_msgs/msg/JointState"
MAX_TOPICS = 128
_PATIENCE_S = 2 * DISCOVERY_S
_PLUMBING = re.compile(
    r"(/rtrl/|/_action/|/(rosout|parameter_events|tf|tf_static|diagnostics\w*|transition_event)$)"
)
_COMMAND_NAME = re.compile(r"(^|_)(cmd|commands?|trajectory|target|setpoint)(_|$)")
_NO_SENSORS = ("sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/CameraInfo", "nav_msgs/msg/OccupancyGrid")


@dataclass
class Sensor:
    """A topic that spoke."""

    topic: str
    type_name: str
    messages: list[Any]
    period_s: float | None
    latched: bool


@dataclass
class Command:
    """A topic that is listened to."""

    topic: str
    type_name: str
    controller: Controller


@dataclass
class Scene:
    namespace: str
    sensors: list[Sensor] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by topic or action."""
    limits: Limits = field(default_factory=dict)
    has_clock: bool = False


def look_around(namespace: str, seconds: float) -> Scene:
    """Raises `RobotFault` if no robot is in sight."""
    scene = Scene(absolute_namespace(namespace))
    wall_clock = Clocks(TaskConfig.model_construct(use_sim_time=False))
    with open_node("rtrl_init") as node, closing(Watch(node, wall_clock)) as watch:
        commands: dict[str, str] = {}
        began = time.monotonic()
        watch.run(_PATIENCE_S, lambda: _sort_topics(scene, watch, commands))
        if not watch.topics and not commands:
            raise RobotFault(_why_nothing_is_seen(node, scene))
        while time.monotonic() < began + DISCOVERY_S:  # other nodes may be discovered later
            watch.run(0)
            _sort_topics(scene, watch, commands)
        watch.run(seconds)
        _sort_topics(scene, watch, commands)

        sensors = [
            _read_sensor(node, heard) for heard in watch.topics.values() if heard.topic not in commands
        ]
        for topic, type_name in sorted(commands.items()):
            if controller := find_controller(watch, topic, type_name):
                scene.commands.append(Command(topic, type_name, controller))
        for action, (type_name, *_) in get_action_names_and_types(node):
            if covers(scene.namespace or "/", action):
                scene.left_out[action] = f"a {type_name}. A gripper's goal can be an actuator, by `action`"

    descriptions = []
    for sensor in sensors:
        if not sensor.messages:
            scene.left_out[sensor.topic] = (
                f"no {sensor.type_name} came. If it reports events, add it with `event`"
            )
        elif sensor.topic.endswith("/robot_description") and sensor.type_name == "std_msgs/msg/String":
            descriptions.append(sensor)
        else:
            scene.sensors.append(sensor)
    _take_limits(scene, descriptions)
    return scene


def _why_nothing_is_seen(node: Node, scene: Scene) -> str:
    topics = (topic for topic, _ in node.get_topic_names_and_types() if not _PLUMBING.search(topic))
    namespaces = sorted({topic.rpartition("/")[0] or "/" for topic in topics})
    lines = [
        f"no topic is in sight below {scene.namespace or '/'}: is the driver running, "
        f"with ROS_DOMAIN_ID={node.context.get_domain_id()}?",
        *(f"{topic}: {why}" for topic, why in scene.left_out.items()),
    ]
    if scene.namespace and namespaces:
        lines.append(f"There are topics in {', '.join(namespaces[:10])}.")
    return "\n".join(lines)


def _sort_topics(scene: Scene, watch: Watch, commands: dict[str, str]) -> bool:
    """Listen to each sensor and note each command topic. Returns whether there is any.

    A topic is judged anew each time, since either of its ends may be discovered first.
    """
    node = watch.node
    for topic, (type_name, *_) in node.get_topic_names_and_types():
        scene.has_clock |= topic == "/clock" and node.count_publishers(topic) > 0
        if topic == "/clock" or _PLUMBING.search(topic) or not covers(scene.namespace or "/", topic):
            continue
        if topic in scene.left_out:
            continue
        try:
            interface_class(type_name)
        except ConfigError:
            scene.left_out[topic] = f"{type_name} is not installed here, or its workspace is not sourced"
            continue
        is_published = node.count_publishers(topic) > 0
        is_heard = bool(graph.listeners(node, topic, type_name)[0])
        if is_heard and (not is_published or _COMMAND_NAME.search(topic.rpartition("/")[2])):
            commands[topic] = type_name
        elif is_published:
            commands.pop(topic, None)
            if type_name in _NO_SENSORS:
                scene.left_out[topic] = f"a {type_name} is rarely an observation"
            elif len(watch.topics) >= MAX_TOPICS and (topic, type_name) not in watch.topics:
                scene.left_out[topic] = "there are too many topics: choose some with --namespace"
            else:
                watch.listen(topic, type_name)
    return bool(watch.topics or commands)


def _read_sensor(node: Node, heard: Heard) -> Sensor:
    cls, messages = interface_class(heard.type_name), []
    with suppress(RuntimeError):  # rclpy's error for a type that the publisher defines otherwise
        messages = [deserialize_message(payload, cls) for payload in heard.payloads]
    _, latched = graph.offered(graph.publishers(node, heard.topic, heard.type_name)[0])
    times_ns = heard.times_ns
    if heard.type_name == JOINT_STATE:
        times_ns = _of_busiest_publisher(times_ns, messages)
    return Sensor(heard.topic, heard.type_name, messages, period_s(times_ns), latched)


def _of_busiest_publisher(times_ns: list[int], joint_states: list[Any]) -> list[int]:
    """An arm and a gripper may share a topic, but not a rate."""
    by_joints = defaultdict(list)
    for time_ns, message in zip(times_ns, joint_states, strict=False):
        by_joints[frozenset(message.name)].append(time_ns)
    return max(by_joints.values(), key=len, default=[])


def _take_limits(scene: Scene, descriptions: list[Sensor]) -> None:
    for description in descriptions:
        if len(descriptions) > 1:
            scene.left_out[description.topic] = (
                "there are several, so none was used. Choose a robot with --namespace"
            )
            continue
        try:
            scene.limits = read_limits(description.messages[-1].data)
        except ValueError as error:
            scene.left_out[description.topic] = f"no limits were read from it: {error}"
