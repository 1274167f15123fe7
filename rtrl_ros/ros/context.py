"""Nodes on a private rclpy context, which leaves the user's own context and signals alone."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros import fast_dds

LOCAL_DISCOVERY = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
_ATTEMPTS, _ANSWER_S = 4, 0.2  # a node that was heard shows its topics after 0.11 s
_ANNOUNCEMENT_S = 3.0

_Key = tuple[int, int | None, bool, str | None]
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
    participant: str | None = None,
    ros_args: Sequence[str] = (),
) -> Iterator[Node]:
    """A bare node. With `local`, discovery stays on this host.

    Each context is a DDS participant, so the nodes of a process share one, unless they name different ones.
    A `participant` with a name gets `fast_dds.tuning`, which is for our own processes only.
    """
    key = (os.getpid(), domain_id, local, participant)
    variables = (LOCAL_DISCOVERY if local else {}) | (fast_dds.tuning(local) if participant else {})
    with ExitStack() as stack:
        with _lock, fast_dds.undisturbed(), _environment(variables):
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
def open_node_near_robot(name: str, namespace: str, config: TaskConfig, **options: Any) -> Iterator[Node]:
    """`open_node`, begun again a few times while the task's topics do not show.

    With a driver on this host, `fast_dds.undisturbed` loses its race about one time in five.
    """
    for attempts_left in reversed(range(1 if config.simulated else _ATTEMPTS)):
        with open_node(
            name, namespace, domain_id=config.domain_id, local=config.simulated, **options
        ) as node:
            if not attempts_left or _users[node.context] > 1 or not _needs_retry(node, config):
                yield node
                return


def _needs_retry(node: Node, config: TaskConfig) -> bool:
    """Only once the graph is still: Fast DDS may crash if a node goes in mid-discovery."""
    resolve = node.resolve_topic_name
    inputs = [resolve(spec.topic) for spec in config.sensors.values() if spec.topic and not spec.event]
    outputs = [resolve(spec.topic) for spec in config.actuators.values() if spec.topic]
    topics, deadline, began = -1, 0.0, time.monotonic()
    while not (all(map(node.count_publishers, inputs)) and all(map(node.count_subscribers, outputs))):
        if time.monotonic() > began + _ANNOUNCEMENT_S:  # any driver has been heard by now
            break
        if (count := len(node.get_topic_names_and_types())) != topics:
            topics, deadline = count, time.monotonic() + _ANSWER_S
        elif time.monotonic() > deadline:
            return True
        time.sleep(0.01)
    return False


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
