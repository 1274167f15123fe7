"""What differs between Humble, Jazzy, Kilted and Lyrical."""

import ctypes
import os
import re
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from rclpy.node import Node
from rclpy.qos import QoSProfile

from rtrl_ros.errors import ConfigError
from rtrl_ros.system.ros_wheels import HUMBLE_AND_OLDER

IS_HUMBLE = find_spec("rclpy.type_hash") is None  # ROS_DISTRO is not set with the wheels
RANGE, PEERS, LOCALHOST_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"
LOCAL_DISCOVERY = {LOCALHOST_ONLY: "1"} if IS_HUMBLE else {RANGE: "LOCALHOST", PEERS: ""}
_KNOWS_LOCALHOST_ONLY = hasattr(ctypes.CDLL("librcl.so"), "rcl_get_localhost_only")  # until Jazzy
UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"
_NAMELESS = (UNKNOWN_NODE, "_CREATED_BY_BARE_DDS_APP_")


class Endpoint(Protocol):
    """rclpy's `TopicEndpointInfo`, which Lyrical keeps in another module."""

    node_name: str
    node_namespace: str
    topic_type: str
    topic_type_hash: Any
    endpoint_gid: list[int]
    qos_profile: QoSProfile


def no_qos_warnings() -> Any:
    """The `event_callbacks` of a subscription that is not meant to match every publisher."""
    events = import_module("rclpy.qos_event" if IS_HUMBLE else "rclpy.event_handler")
    return events.SubscriptionEventCallbacks(use_default_callbacks=False)


def discovery_is_local() -> bool:
    """Whether the user has told ROS to stay on this host."""
    setting = os.environ.get
    by_range = not IS_HUMBLE and setting(RANGE) == "LOCALHOST" and not setting(PEERS)
    return by_range or (setting(LOCALHOST_ONLY) == "1" and _KNOWS_LOCALHOST_ONLY)


def why_other_hosts_are_unseen() -> str:
    """The setting that keeps ROS from looking for them, if there is one."""
    if not IS_HUMBLE and os.environ.get(RANGE) == "OFF":
        return f"{RANGE} is OFF"
    if discovery_is_local():
        return f"{LOCALHOST_ONLY} is 1" if os.environ.get(LOCALHOST_ONLY) == "1" else f"{RANGE} is LOCALHOST"
    return ""


def is_foreign_humble(node: Node, endpoint: Endpoint) -> bool:
    """Whether a node of Humble, or older, owns the endpoint, while we are newer.

    We cannot read such a node's name, and it gives no type hashes. Nor do some programs that imitate
    ROS, but they lack the two topics that every ROS node has.
    """
    if IS_HUMBLE or endpoint.node_name not in _NAMELESS or endpoint.topic_type_hash.version > 0:
        return False
    return all(
        any(other.endpoint_gid[:12] == endpoint.endpoint_gid[:12] for other in publishers)
        for publishers in map(node.get_publishers_info_by_topic, ("/rosout", "/parameter_events"))
    )


def refuse_to_join_humble(domain_id: int, installations: Path = Path("/opt/ros")) -> None:
    """A newer release can make Humble's nodes abort merely by joining their domain.

    Before joining, only this host can be asked: a sourced Humble, or a node of it that runs.
    """
    if IS_HUMBLE:
        return
    if (sourced := os.environ.get("ROS_DISTRO")) in HUMBLE_AND_OLDER:
        sign = f"ROS 2 {sourced} is sourced"
    elif pid := _node_of(installations / "humble", domain_id):
        sign = f"process {pid} is a node of ROS 2 humble in domain {domain_id}"
    else:
        return
    raise ConfigError(
        f"{sign}, and the newer ROS that rtrl_ros has here can make such nodes abort. Build it with colcon "
        "in that ROS, as docs/install.md says. For a simulated robot, a shell without that ROS and with "
        "another ROS_DOMAIN_ID will do"
    )


def _node_of(installation: Path, domain_id: int) -> str:
    """The id of a process that has loaded its rcl, and was started for that domain."""
    library = os.fsencode(installation / "lib/librcl.so")
    for process in Path("/proc").glob("[0-9]*") if installation.is_dir() else ():
        with suppress(OSError):
            if library in (process / "maps").read_bytes():
                setting = re.search(rb"\0ROS_DOMAIN_ID=(\d+)", b"\0" + (process / "environ").read_bytes())
                if int(setting[1] if setting else 0) == domain_id:
                    return process.name
    return ""
