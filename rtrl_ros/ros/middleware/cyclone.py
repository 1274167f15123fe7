"""Cyclone DDS. It stamps a message when it is taken, so a subscriber has to wake for each."""

import ctypes
import os
from contextlib import AbstractContextManager

from rclpy.subscription import Subscription

from rtrl_ros.ros.middleware import release
from rtrl_ros.ros.middleware.base import Middleware, environment
from rtrl_ros.ros.rcl import middleware_data

_URI = "CYCLONEDDS_URI"
# One thread: Cyclone ends the others by a packet to its own address, and hangs if that went with the link.
# The buffer has room for a few frames. The kernel grants at most net.core.rmem_max.
_SETTINGS = (
    "<Internal><MultipleReceiveThreads>false</MultipleReceiveThreads>"
    '<SocketReceiveBufferSize max="8MiB"/></Internal>'
)


class Cyclone(Middleware):
    def starting(self, local: bool, own_process: bool) -> AbstractContextManager[None]:
        # A process has one set of discovery settings for a domain, and a node that asks for another fails.
        # So in the user's process they stay the user's, except on Humble, where those find no local node.
        if local and (own_process or release.IS_HUMBLE):
            return environment({**self.local_discovery, _URI: _SETTINGS})  # the user's may name remote peers
        return environment({_URI: f"{_SETTINGS},{os.environ.get(_URI, '')}"})  # the later setting wins

    def graph_gid(self, subscription: Subscription, sender: bytes) -> bytes:
        """Its messages carry a handle of 8 bytes, which only their reader can look up."""
        if any(sender[8:]):
            return sender
        dds = ctypes.CDLL("librmw_cyclonedds_cpp.so")
        dds.dds_get_matched_publication_data.restype = ctypes.c_void_p
        reader = ctypes.c_int32.from_address(middleware_data(subscription))
        endpoint = dds.dds_get_matched_publication_data(reader, ctypes.c_uint64.from_buffer_copy(sender))
        if not endpoint:
            return sender
        gid = ctypes.string_at(endpoint, 16)
        dds.dds_builtintopic_free_endpoint(ctypes.c_void_p(endpoint))
        return gid
