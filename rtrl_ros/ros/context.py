"""Nodes on a private rclpy context, which leaves the user's own context and signals alone."""

import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rclpy
from rclpy.context import Context
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

_Key = tuple[int, int | None, bool]
_contexts: dict[_Key, Context] = {}
_users: Counter[_Key] = Counter()
_lock = threading.Lock()


@contextmanager
def open_node(
    name: str,
    namespace: str = "",
    *,
    domain_id: int | None = None,
    local: bool = False,
    ros_args: Sequence[str] = (),
) -> Iterator[Node]:
    """A bare node. With `local`, discovery stays on this host.

    The nodes of a process share a context where they can, as each context is a DDS participant.
    """
    key = (os.getpid(), domain_id, local)
    with _lock:
        if key not in _contexts:
            _contexts[key] = _new_context(domain_id, local)
        _users[key] += 1
    try:
        node = Node(
            name,
            context=_contexts[key],
            namespace=namespace or None,
            cli_args=list(ros_args),
            enable_rosout=False,
            start_parameter_services=False,
        )
        try:
            yield node
        finally:
            node.destroy_node()
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                context = _contexts.pop(key)
                context.try_shutdown()
                context.destroy()


def _new_context(domain_id: int | None, local: bool) -> Context:
    context = Context()
    with (
        _environment(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS="")
        if local
        else _environment()
    ):
        rclpy.init(
            args=[], context=context, domain_id=domain_id, signal_handler_options=SignalHandlerOptions.NO
        )
    return context


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    # rclpy has no argument for discovery: rcl reads these variables as the context starts.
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
