"""What differs between Humble, Jazzy, Kilted and Lyrical."""

import ctypes
import os
from importlib.util import find_spec
from typing import Any, Protocol

from rclpy.node import Node
from rclpy.qos import QoSProfile

IS_HUMBLE = find_spec("rclpy.type_hash") is None  # ROS_DISTRO is not set with the wheels
RANGE, PEERS, LOCALHOST_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"
LOCAL_DISCOVERY = {LOCALHOST_ONLY: "1"} if IS_HUMBLE else {RANGE: "LOCALHOST", PEERS: ""}
_KNOWS_LOCALHOST_ONLY = hasattr(ctypes.CDLL("librcl.so"), "rcl_get_localhost_only")  # until Jazzy
UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"


class Endpoint(Protocol):
    """rclpy's `TopicEndpointInfo`, which Lyrical keeps in another module."""

    node_name: str
    node_namespace: str
    topic_type: str
    topic_type_hash: Any
    endpoint_gid: list[int]
    qos_profile: QoSProfile


def discovery_is_local() -> bool:
    """Whether the user has told ROS to stay on this host."""
    setting = os.environ.get
    by_range = not IS_HUMBLE and setting(RANGE) == "LOCALHOST" and not setting(PEERS)
    return by_range or (setting(LOCALHOST_ONLY) == "1" and _KNOWS_LOCALHOST_ONLY)


def is_foreign_humble(node: Node, endpoint: Endpoint) -> bool:
    """Whether a node of Humble, or older, owns the endpoint, while we are newer.

    We cannot read such a node's name, and it gives no type hashes. Nor does a program on plain DDS,
    but that lacks the two topics that every ROS node has.
    """
    if IS_HUMBLE or endpoint.node_name != UNKNOWN_NODE or endpoint.topic_type_hash.version > 0:
        return False
    return all(
        any(other.endpoint_gid[:12] == endpoint.endpoint_gid[:12] for other in publishers)
        for publishers in map(node.get_publishers_info_by_topic, ("/rosout", "/parameter_events"))
    )
