"""Remedies for habits of Fast DDS 2.14, ROS's default middleware, that a robot cannot afford."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import rclpy

from rtrl_ros.system.scheduling import thread_ids

_RANGE, _PEERS = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS"
_PROFILES, _TRANSPORTS = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS"
_ANY_NETWORK = str(Path(__file__).with_name("any_network.xml"))
_LOOPBACK_UDP = str(Path(__file__).with_name("loopback_udp.xml"))


def tuning(local: bool) -> dict[str, str]:
    """The variables for a participant in a process of our own. What the user has set up is left alone.

    It gets no shared memory. When a node starts on this host, Fast DDS often sleeps for a third of a second
    over the newcomer's port, and every publish of the participant waits meanwhile, a stop included. And a
    publisher's segment is smaller than a frame, so that a best-effort camera overwrites many unread.
    """
    setting = os.environ.get
    if setting(_PROFILES) or "fastrtps" not in rclpy.get_rmw_implementation_identifier():
        return {}
    if setting(_TRANSPORTS) or setting("ROS_DISCOVERY_SERVER"):
        return {_PROFILES: _ANY_NETWORK}
    if local or (setting(_RANGE) == "LOCALHOST" and not setting(_PEERS)):
        # That range always adds shared memory, so a profile has to say the same without.
        return {_PROFILES: _LOOPBACK_UDP, _RANGE: "SYSTEM_DEFAULT"}
    return {_PROFILES: _ANY_NETWORK, _TRANSPORTS: "UDPv4"}


@contextmanager
def undisturbed() -> Iterator[None]:
    """Keep the threads that start meanwhile from running before this one is done.

    Fast DDS announces a new participant before it listens. On one host the robot's only answer
    mostly comes in between and is dropped, and discovery then waits up to 3 s for the next.
    """
    cpus, policy, priority = os.sched_getaffinity(0), os.sched_getscheduler(0), os.sched_getparam(0)
    older = thread_ids()
    with suppress(PermissionError):
        os.sched_setaffinity(0, {random.SystemRandom().choice(list(cpus))})
        # Not a real-time policy, which would be surer: Fast DDS spins on its threads, and would never end.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        for thread in (*thread_ids() - older, 0):
            with suppress(ProcessLookupError, PermissionError):
                os.sched_setaffinity(thread, cpus)
                os.sched_setscheduler(thread, policy, priority)
