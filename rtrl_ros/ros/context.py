"""Nodes on a private rclpy context, which leaves the user's own context and signals alone."""

import os
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from rtrl_ros.realtime import thread_ids

_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_LOCAL = {_RANGE: "LOCALHOST", "ROS_STATIC_PEERS": ""}
_FAST_DDS_SETTINGS = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS", "ROS_DISCOVERY_SERVER")
_ATTEMPTS, _ANSWER_S = 3, 0.2

_Key = tuple[int, int | None, bool, bool]
_contexts: dict[_Key, Context] = {}
_users: Counter[Context] = Counter()
_lock = threading.RLock()  # a collected environment may close inside another's start


@contextmanager
def open_node(
    name: str,
    namespace: str = "",
    *,
    domain_id: int | None = None,
    local: bool = False,
    udp_only: bool = False,
    ros_args: Sequence[str] = (),
) -> Iterator[Node]:
    """A bare node. With `local`, discovery stays on this host.

    `udp_only` is for the first node of a process of our own: see `_without_shared_memory`.
    The nodes of a process share a context where they can, as each context is a DDS participant.
    """
    key = (os.getpid(), domain_id, local, udp_only)
    variables = (_LOCAL if local else {}) | (_without_shared_memory(local) if udp_only else {})
    with ExitStack() as stack:
        with _lock, _undisturbed(), _environment(variables):
            # If the user has called rclpy.init, its signal handler shuts down every context, ours too.
            if not (context := _contexts.get(key)) or not context.ok():
                context = _contexts[key] = _new_context(domain_id)
            _users[context] += 1
            stack.callback(_release, context)
            node = Node(
                name,
                context=context,
                namespace=namespace or None,
                cli_args=list(ros_args),
                enable_rosout=False,
                start_parameter_services=False,
            )
        stack.callback(node.destroy_node)
        yield node


@contextmanager
def open_node_near_robot(name: str, namespace: str = "", **options: Any) -> Iterator[Node]:
    """`open_node`, begun again a few times while no other node answers. See `_undisturbed` for why."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        with open_node(name, namespace, **options) as node:
            if not attempts_left or options.get("local") or _users[node.context] > 1 or _hears_others(node):
                yield node
                return


def _hears_others(node: Node) -> bool:
    deadline = time.monotonic() + _ANSWER_S
    while all(other.startswith("rtrl_") for other in node.get_node_names()):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _without_shared_memory(local: bool) -> dict[str, str]:
    """The variables that make Fast DDS use UDP, unless the user has set it up.

    When a node starts on this host, Fast DDS 2.14 often sleeps for a third of a second over the newcomer's
    shared-memory port, and every publish of the participant waits meanwhile, a stop included.
    """
    if (
        any(map(os.environ.get, _FAST_DDS_SETTINGS))
        or "fastrtps" not in rclpy.get_rmw_implementation_identifier()
    ):
        return {}
    if local or (os.environ.get(_RANGE) == "LOCALHOST" and not os.environ.get("ROS_STATIC_PEERS")):
        # That range always adds shared memory, so a profile has to say the same without.
        profile = Path(__file__).with_name("loopback_udp.xml")
        return {"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile), _RANGE: "SYSTEM_DEFAULT"}
    return {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}


def _new_context(domain_id: int | None) -> Context:
    context = Context()
    rclpy.init(args=[], context=context, domain_id=domain_id, signal_handler_options=SignalHandlerOptions.NO)
    return context


def _release(context: Context) -> None:
    with _lock:
        _users[context] -= 1
        if not _users[context]:
            del _users[context]
            for key in [key for key, known in _contexts.items() if known is context]:
                del _contexts[key]
            context.try_shutdown()
            context.destroy()


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep the threads that start meanwhile from running before this one is done.

    Fast DDS 2.14 announces a new participant before it listens. On one host the robot's only answer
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


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    # rclpy has no argument for these: they are read as a context and its first node start.
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
