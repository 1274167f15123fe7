"""What we ask of a middleware. The answers here are the careful ones, for one that we do not know."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from rclpy.subscription import Subscription

from rtrl_ros.ros.middleware import release


class Middleware:
    stamps_arrivals = False
    """A message's `received_timestamp` tells when it arrived, however late it is taken."""
    counts_arrivals = False
    """The callback for new messages is told of each one."""
    acknowledges = True
    """`wait_for_all_acked` tells the truth."""
    local_discovery: Mapping[str, str] = release.LOCAL_DISCOVERY
    """The variables that keep a node on this host."""

    def starting(self, local: bool, own_process: bool) -> AbstractContextManager[None]:
        """Start a context and its nodes within this. With `local` they stay on this host.

        In an `own_process` the user has no nodes, so settings that last as long as the process are ours.
        """
        return environment(self.local_discovery if local else {})

    def participant_of(self, gid: bytes) -> bytes:
        """What the GIDs of all endpoints of one context have in common."""
        return gid[:12]

    def graph_gid(self, subscription: Subscription, sender: bytes) -> bytes:
        """The GID under which the graph shows the publisher that a message names as its `sender`."""
        return sender

    def go_between(self) -> str:
        """The server without which no other node can be found, if there is one."""
        return ""


@contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables for a while; None unsets one. rclpy has no arguments for what they say."""
    before = {name: os.environ.get(name) for name in values}
    _update_environment(values)
    try:
        yield
    finally:
        _update_environment(before)


def _update_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
