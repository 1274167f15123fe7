"""Nodes on a private rclpy context, which leaves the user's own context and signals alone."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.middleware import RMW
from rtrl_ros.ros.middleware.release import refuse_to_join_humble
from rtrl_ros.safety.latch import Latches
from rtrl_ros.system.process import ENVIRONMENT_LOCK

LOCAL_DISCOVERY = dict(RMW.local_discovery)
_ANSWER_S = 0.2  # a node that was heard shows its topics after 0.11 s
# Short, since a peer announces itself every 3 s anyway, and on a busy machine retries only add to the load.
_RETRYING_S = 1.2

_Key = tuple[int, int | None, bool, str | None]
_contexts: dict[_Key, Context] = {}
_users: Counter[Context] = Counter()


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
    A `participant` with a name is for our own processes only: it tunes the middleware of the whole process.
    """
    key = (os.getpid(), domain_id, local, participant)
    with ExitStack() as stack:
        with ENVIRONMENT_LOCK, RMW.starting(local, own_process=bool(participant)):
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


def open_node_near_robot(
    name: str, namespace: str, config: TaskConfig, **options: Any
) -> AbstractContextManager[Node]:
    """`open_node_near` the task's topics."""
    inputs = [spec.topic for spec in config.sensors.values() if spec.topic and not spec.event]
    outputs = [spec.topic for spec in config.actuators.values() if spec.topic]

    def sees_robot(node: Node) -> bool:
        # Our simulator may not be there yet, and announces itself often once it is.
        return config.simulated or (
            all(node.count_publishers(node.resolve_topic_name(topic)) for topic in inputs)
            and all(node.count_subscribers(node.resolve_topic_name(topic)) for topic in outputs)
        )

    return open_node_near(
        sees_robot, name, namespace, domain_id=config.domain_id, local=config.simulated, **options
    )


def latches_of(config: TaskConfig, node: Node) -> Latches:
    """The emergency stops that hold the task's robot. A real one has those of its own domain."""
    if config.simulated and config.stop_domain_id is not None:
        return Latches(config.stop_domain_id)
    return Latches(node.context.get_domain_id())


@contextmanager
def open_node_near(sees_peer: Callable[[Node], bool], *arguments: Any, **options: Any) -> Iterator[Node]:
    """`open_node`, begun again for a moment while a peer that was there before it does not show.

    With a peer on this host, Fast DDS drops the peer's first answer up to every other time.
    """
    until_s = time.monotonic() + _RETRYING_S
    while True:
        with open_node(*arguments, **options) as node:
            if _users[node.context] > 1 or not _needs_retry(node, sees_peer, until_s):
                yield node
                return


def _needs_retry(node: Node, sees_peer: Callable[[Node], bool], until_s: float) -> bool:
    """Only once the graph is still: Fast DDS may crash if a node goes in mid-discovery."""
    topics, still_at_s = -1, 0.0
    while not sees_peer(node) and (now_s := time.monotonic()) < until_s:
        if (count := len(node.get_topic_names_and_types())) != topics:
            topics, still_at_s = count, now_s + _ANSWER_S
        elif now_s > still_at_s:
            return True
        time.sleep(0.01)
    return False


def _new_context(domain_id: int | None) -> Context:
    context = Context()
    rclpy.init(args=[], context=context, domain_id=domain_id, signal_handler_options=SignalHandlerOptions.NO)
    try:
        refuse_to_join_humble(context.get_domain_id())  # it is the first node that joins
    except ConfigError:
        context.shutdown()
        raise
    return context


def _release(context: Context) -> None:
    with ENVIRONMENT_LOCK:
        _users[context] -= 1
        if not _users[context]:
            del _users[context]
            for key in [key for key, known in _contexts.items() if known is context]:
                del _contexts[key]
            context.try_shutdown()
            context.destroy()
