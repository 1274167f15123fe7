"""All that differs between ROS's releases and between its middlewares. The rest of the code asks here."""

from collections.abc import Sequence

import rclpy
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.qos import ReliabilityPolicy

from rtrl_ros.ros.middleware.base import Middleware
from rtrl_ros.ros.middleware.cyclone import Cyclone
from rtrl_ros.ros.middleware.fast_dds import FastDds
from rtrl_ros.ros.middleware.release import Endpoint
from rtrl_ros.ros.middleware.zenoh import Zenoh

_KINDS: dict[str, type[Middleware]] = {
    "rmw_fastrtps_cpp": FastDds,
    "rmw_fastrtps_dynamic_cpp": FastDds,
    "rmw_cyclonedds_cpp": Cyclone,
    "rmw_zenoh_cpp": Zenoh,
}
RMW = _KINDS.get(rclpy.get_rmw_implementation_identifier(), Middleware)()
"""The middleware of this process."""
_NO_WAIT = Duration()


def acknowledged(publisher: Publisher, listeners: Sequence[Endpoint], wait_s: float = 0) -> bool | None:
    """Whether `listeners` have the publisher's last message. None if they would never say.

    No profile is needed for a prompt answer: at a depth of 1, each message asks for one.
    A listener that matches anew counts as having all that was sent before.
    """
    all_acked = publisher.wait_for_all_acked(Duration(seconds=wait_s) if wait_s else _NO_WAIT)
    if not all_acked or not publisher.get_subscription_count():  # with nobody there, DDS says yes
        return False
    answer = (listener.qos_profile.reliability == ReliabilityPolicy.RELIABLE for listener in listeners)
    return True if RMW.acknowledges and all(answer) else None
