"""Cyclone DDS. It stamps a message when it is taken, so a subscriber has to wake for each."""

from contextlib import AbstractContextManager, nullcontext

from rtrl_ros.ros.middleware import release
from rtrl_ros.ros.middleware.base import Middleware, environment


class Cyclone(Middleware):
    def starting(self, local: bool, own_process: bool) -> AbstractContextManager[None]:
        # A process has one set of discovery settings for a domain, and a node that asks for another fails.
        # So in the user's process they stay the user's, except on Humble, where those find no local node.
        if local and (own_process or release.IS_HUMBLE):
            return environment({**self.local_discovery, "CYCLONEDDS_URI": None})  # it may name remote peers
        return nullcontext()
