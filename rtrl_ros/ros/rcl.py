"""Functions of rcl, ROS's C library, that rclpy does not offer, or not in every release."""

import ctypes
import struct
from ctypes import byref, c_int64, c_size_t, c_void_p
from functools import partial
from typing import Any

from rclpy.subscription import Subscription

_rcl, _rcutils = ctypes.CDLL("librcl.so"), ctypes.CDLL("librcutils.so")
_rcl_holding_gil = ctypes.PyDLL("librcl.so")
_TAKE_FAILED = 401


class _Allocator(ctypes.Structure):
    _fields_ = (("functions_and_state", c_void_p * 5),)


class _SerializedMessage(ctypes.Structure):
    _fields_ = (("buffer", c_void_p), ("length", c_size_t), ("capacity", c_size_t), ("allocator", _Allocator))


class _Taken(ctypes.Structure):
    """A message and its `rmw_message_info_t` side by side, so that one call reads all that is needed."""

    _fields_ = (("message", _SerializedMessage), ("info", c_int64 * 32))


# The buffer's address and length. Then the time of receipt, the publisher's number for it, and its GID.
_TAKEN = struct.Struct(
    f"PN{_Taken.info.offset - _SerializedMessage.capacity.offset}x8xqq8x{ctypes.sizeof(c_void_p)}x16s"
)

_rcutils.rcutils_get_default_allocator.restype = _Allocator
_rcl.rcl_subscription_set_on_new_message_callback.argtypes = (c_void_p, c_void_p, c_void_p)
_eventfd_write = ctypes.cast(ctypes.CDLL(None).eventfd_write, c_void_p)


def signal_messages(subscription: Subscription, eventfd: int | None) -> None:
    """Make `eventfd` readable whenever a message arrives; with None, no longer.

    rcl calls `callback(user_data, count)`, which is exactly `eventfd_write(fd, count)`. So one `select`
    waits for topics, the agent and its death alike, and DDS's threads never run Python.
    """
    callback = None if eventfd is None else _eventfd_write
    if _rcl.rcl_subscription_set_on_new_message_callback(subscription.handle.pointer, callback, eventfd):
        raise RuntimeError("this RMW has no new-message callback; Fast DDS, Cyclone DDS and Zenoh have")


def publisher_count(subscription: Subscription) -> int:
    """How many publishers it has matched."""
    count = c_size_t()
    with subscription.handle:
        pointer = c_void_p(subscription.handle.pointer)
        if code := _rcl_holding_gil.rcl_subscription_get_publisher_count(pointer, byref(count)):
            raise RuntimeError(f"rcl_subscription_get_publisher_count failed with code {code}")
    return count.value


def middleware_data(subscription: Subscription) -> int:
    """The address of the middleware's own record of it: `rmw_subscription_t.data`."""
    get_handle = _rcl.rcl_subscription_get_rmw_handle
    get_handle.restype = ctypes.POINTER(c_void_p)
    return int(get_handle(c_void_p(subscription.handle.pointer))[1])


class Taker:
    """Takes serialized messages into one reused buffer, which is quicker than rclpy's way.

    For `large` ones it releases the GIL, which rclpy would hold for two copies of a frame.
    """

    def __init__(self, large: bool) -> None:
        self._take = (_rcl if large else _rcl_holding_gil).rcl_take_serialized_message
        self._taken = taken = _Taken(_SerializedMessage(allocator=_rcutils.rcutils_get_default_allocator()))
        self._read = partial(_TAKEN.unpack_from, memoryview(taken).cast("B"))
        self._address = self._length = 0
        self._buffer = self._payload = memoryview(b"")
        self._arguments: tuple[Any, ...] = ()
        self.received_ns, self.number, self.sender = 0, 0, b""
        """Of the last message."""

    def attach(self, subscription: Subscription) -> None:
        message, info = byref(self._taken), byref(self._taken, _Taken.info.offset)
        self._arguments = c_void_p(subscription.handle.pointer), message, info, None

    def take(self) -> memoryview | None:
        """The next message, which is valid until the next call."""
        if code := self._take(*self._arguments):
            if code == _TAKE_FAILED:
                return None
            raise RuntimeError(f"rcl_take_serialized_message failed with code {code}")
        address, length, self.received_ns, self.number, self.sender = self._read()
        if length != self._length or address != self._address:
            if address != self._address or length > len(self._buffer):  # the RMW has resized it
                whole = (ctypes.c_ubyte * self._taken.message.capacity).from_address(address)
                self._buffer = memoryview(whole).cast("B")
            self._address, self._length, self._payload = address, length, self._buffer[:length]
        return self._payload
