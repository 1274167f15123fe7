"""Questions to the ROS graph, and the sentences that explain a missing topic."""

import difflib
from collections.abc import Mapping, Sequence
from itertools import islice

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from rtrl_ros.errors import Hopeless
from rtrl_ros.ros.middleware import RMW
from rtrl_ros.ros.middleware.release import UNKNOWN_NODE, Endpoint, is_foreign_humble

Endpoints = Sequence[Endpoint]

# Nodes that subscribe to look or to record. A command that only they hear moves nothing.
_BYSTANDERS = (
    "rosbag2_recorder",
    "_ros2cli",
    "rqt_",
    "rviz",
    "foxglove_bridge",
    "plotjuggler",
    "rtrl_check",
    "rtrl_init",
)
_EVERYBODYS = ("/rosout", "/parameter_events", "/diagnostics")


def qos(reliable: bool, latched: bool, depth: int) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def offered(publishers: Endpoints) -> tuple[bool, bool]:
    """The most that a subscription may ask and still match them all: `(reliable, latched)`."""
    profiles = [publisher.qos_profile for publisher in publishers]
    return (
        all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles),
        all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles),
    )


def publishers(node: Node, topic: str, type_name: str) -> tuple[Endpoints, str]:
    """The publishers of that topic and type, or else why there are none."""
    return _of_type(node, node.get_publishers_info_by_topic(topic), topic, type_name, "publishes")


def listeners(node: Node, topic: str, type_name: str) -> tuple[Endpoints, str]:
    """The subscribers that could be the robot, or else why there are none."""
    found = node.get_subscriptions_info_by_topic(topic)
    drivers = [endpoint for endpoint in found if not endpoint.node_name.startswith(_BYSTANDERS)]
    return _of_type(node, drivers, topic, type_name, "listens to")


def _of_type(
    node: Node, endpoints: Endpoints, topic: str, type_name: str, verb: str
) -> tuple[Endpoints, str]:
    if any(is_foreign_humble(node, endpoint) for endpoint in endpoints):
        return [], Hopeless(
            f"a node of ROS 2 Humble, or older, {verb} {topic}, and a newer release on its domain can "
            "make it abort. Build rtrl_ros with colcon in the robot's own ROS: see docs/install.md"
        )
    if matching := [endpoint for endpoint in endpoints if endpoint.topic_type == type_name]:
        return matching, ""
    if endpoints:
        other = endpoints[0]
        return [], Hopeless(
            f"{full_name(other)} {verb} {topic} as {other.topic_type}, but the task says {type_name}"
        )
    return [], f"nobody {verb} {topic}"


def with_nearest_topics(problem: str, node: Node, types_by_topic: Mapping[str, str]) -> str:
    """Where the problem is that nobody is at one of these topics, its name may be mistyped. This is slow."""
    topic = problem.rpartition(" ")[2]
    if not problem.startswith("nobody") or topic not in types_by_topic:
        return problem
    types = {name: kinds for name, kinds in node.get_topic_names_and_types() if name != topic}

    def likeness(name: str) -> float:
        same_end = name.rpartition("/")[2] == topic.rpartition("/")[2]
        return (
            difflib.SequenceMatcher(None, topic, name).ratio()
            + 0.3 * (types_by_topic[topic] in types[name])
            + 0.3 * same_end
        )

    def is_a_robots(name: str) -> bool:
        if "/rtrl/" in name or name in _EVERYBODYS:
            return False
        endpoints = node.get_publishers_info_by_topic(name) + node.get_subscriptions_info_by_topic(name)
        return any(not endpoint.node_name.startswith("rtrl_") for endpoint in endpoints)

    if nearest := list(islice(filter(is_a_robots, sorted(types, key=likeness, reverse=True)), 3)):
        return f"{problem}. The nearest topics are {', '.join(nearest)}."
    return f"{problem}. No other topic is in sight: is the driver running, with the same ROS_DOMAIN_ID?"


def full_name(endpoint: Endpoint) -> str:
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


class Peers:
    """The far ends of a topic as they were at the last reset, to tell when a driver has restarted."""

    def __init__(self, endpoints: Endpoints = ()) -> None:
        self._nodes = {bytes(endpoint.endpoint_gid): full_name(endpoint) for endpoint in endpoints}

    def have_left(self, endpoints: Endpoints) -> bool:
        return bool(self._nodes) and not any(bytes(now.endpoint_gid) in self._nodes for now in endpoints)

    def have_a_double(self, endpoints: Endpoints) -> bool:
        """A killed node stays in the graph for a while, beside its successor in another participant."""
        participants = set(map(RMW.participant_of, self._nodes))
        names = {name for name in self._nodes.values() if not name.endswith(UNKNOWN_NODE)}
        return any(
            full_name(now) in names and RMW.participant_of(bytes(now.endpoint_gid)) not in participants
            for now in endpoints
        )
