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
from rtrl_ros.config.urdf import parse_urdf
from rtrl_ros.config.values import absolute_namespace
from rtrl_ros.errors import ConfigError, RobotFault
from rtrl_ros.ros import activity, graph
from rtrl_ros.ros.clocks import CLOCK_TYPE, Clocks
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.controllers import Controller
from rtrl_ros.ros.preflight import RESET_TYPES
from rtrl_ros.ros.queries import ANSWER_S
from rtrl_ros.safety.latch import covers
from rtrl_ros.tools import DISCOVERY_S
from rtrl_ros.tools.controller import find_controller
from rtrl_ros.tools.init.urdf import Limits, read_limits
from rtrl_ros.tools.rates import clock_speed, period_s
from rtrl_ros.tools.watch import Heard, Watch

JOINT_STATE = "sensor_msgs/msg/JointState"
MAX_TOPICS = 128
_CLOCK = "/clock"
_PATIENCE_S = 2 * DISCOVERY_S
_PLUMBING = re.compile(
    r"(/rtrl/|/_action/|/controller_manager/|/(rosout|parameter_events|tf|tf_static|diagnostics\w*|transition_event)$)"
)
_COMMAND_NAME = re.compile(r"(^|_)(cmd|commands?|trajectory|target|setpoint)(_|$)")
_NO_SENSORS = (
    "sensor_msgs/msg/PointCloud2",
    "sensor_msgs/msg/CameraInfo",
    "nav_msgs/msg/OccupancyGrid",
    "control_msgs/msg/DynamicJointState",
    "control_msgs/msg/JointTrajectoryControllerState",
)


@dataclass
class Sensor:
    """A topic that spoke."""

    topic: str
    type_name: str
    messages: list[Any]
    period_s: float | None
    latched: bool
    stamps_stand_still: bool = False
    changes: bool = False
    rivals: list[str] = field(default_factory=list)
    """The nodes that send the same values, if there are several."""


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
    urdf: str = ""
    reset_services: list[str] = field(default_factory=list)
    has_clock: bool = False
    clock_speed: float | None = None
    """Of a /clock that runs and is the robot's. The sensors' periods are then in its time."""


def look_around(namespace: str, seconds: float) -> Scene:
    """Raises `RobotFault` if no robot is in sight."""
    scene = Scene(absolute_namespace(namespace))
    wall_clock = Clocks(TaskConfig.model_construct(use_sim_time=False))
    # A participant that is tuned as a run's is: by default, most of a camera's frames may be lost.
    with open_node("rtrl_init", participant="watch") as node, closing(Watch(node, wall_clock)) as watch:
        commands: dict[str, str] = {}
        began = time.monotonic()
        watch.run(_PATIENCE_S, lambda: _sort_topics(scene, watch, commands))
        if not _sort_topics(scene, watch, commands):
            raise RobotFault(_why_nothing_is_seen(node, scene))
        while time.monotonic() < began + DISCOVERY_S:  # other nodes may be discovered later
            watch.run(0)
            _sort_topics(scene, watch, commands)
        watch.run(seconds)
        _sort_topics(scene, watch, commands)

        clock = watch.topics.get((_CLOCK, CLOCK_TYPE))
        heard = [each for each in watch.topics.values() if each.topic not in (*commands, _CLOCK)]
        scene.has_clock, scene.clock_speed = bool(clock), clock_speed(clock, heard)
        sensors = [_read_sensor(node, each, scene.clock_speed) for each in heard]
        _ask_controllers(scene, watch, commands)
        scene.reset_services = [
            service
            for service, (type_name, *_) in node.get_service_names_and_types()
            if type_name in RESET_TYPES and covers(scene.namespace or "/", service) and "/rtrl" not in service
        ]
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
    _take_description(scene, descriptions)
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
        if (topic, type_name) == (_CLOCK, CLOCK_TYPE) and node.count_publishers(topic):
            watch.listen(topic, type_name)
        if topic == _CLOCK or _PLUMBING.search(topic) or not covers(scene.namespace or "/", topic):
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
    return bool(watch.topics.keys() - {(_CLOCK, CLOCK_TYPE)} or commands)


def _ask_controllers(scene: Scene, watch: Watch, commands: dict[str, str]) -> None:
    names = activity.find_managers(watch.node) if activity.is_installed() else []
    managers = [activity.ControllerManager(watch.node, name) for name in names]
    watch.run(2 * ANSWER_S, lambda: all(manager.catch_up() for manager in managers))
    for topic, type_name in sorted(commands.items()):
        if not (controller := find_controller(watch, topic, type_name)):
            continue
        if inactive := [why for each in managers for why in each.why_inactive([controller.name], topic)]:
            scene.left_out[topic] = inactive[0]
        else:
            scene.commands.append(Command(topic, type_name, controller))


def _read_sensor(node: Node, heard: Heard, speed: float | None) -> Sensor:
    cls, messages = interface_class(heard.type_name), []
    with suppress(RuntimeError):  # rclpy's error for a type that the publisher defines otherwise
        messages = [deserialize_message(payload, cls) for payload in heard.payloads]
    _, latched = graph.offered(graph.publishers(node, heard.topic, heard.type_name)[0])
    times_ns, stamps_ns = heard.of_busiest_sender()
    sensor = Sensor(heard.topic, heard.type_name, messages, period_s(times_ns, stamps_ns, speed), latched)
    sensor.stamps_stand_still = bool(sensor.period_s and stamps_ns[0]) and len(set(stamps_ns)) == 1
    sensor.changes = len(set(heard.payloads)) > 1
    # An arm and a gripper may share a topic.
    parts: dict[str, set[bytes]] = defaultdict(set)
    for sender, message in zip(heard.senders, messages, strict=False):
        for part in message.name if heard.type_name == JOINT_STATE else [""]:
            parts[part].add(sender)
    rivals = {sender for senders in parts.values() if len(senders) > 1 for sender in senders}
    sensor.rivals = sorted(map(heard.node_of, rivals))
    return sensor


def _take_description(scene: Scene, descriptions: list[Sensor]) -> None:
    for description in descriptions:
        if len(descriptions) > 1:
            scene.left_out[description.topic] = (
                "there are several, so none was used. Choose a robot with --namespace"
            )
            continue
        text = description.messages[-1].data
        try:
            scene.limits = read_limits(text)
            urdf = parse_urdf(text)
            for link in urdf.links:
                urdf.path_to(link)
            scene.urdf = text
        except ValueError as error:
            scene.left_out[description.topic] = f"it was not saved: {error}"
