"""Functions of rcl, ROS's C library, that rclpy does not offer, or not in every release."""

import ctypes
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any

from rclpy.subscription import Subscription

_rcl, _rcutils = ctypes.CDLL("librcl.so"), ctypes.CDLL("librcutils.so")
_rcl_holding_gil = ctypes.PyDLL("librcl.so")
_TAKE_FAILED = 401


class _Allocator(ctypes.Structure):
    _fields_ = (("functions_and_state", c_void_p * 5),)


class _SerializedMessage(ctypes.Structure):
    _fields_ = (("buffer", c_void_p), ("length", c_size_t), ("capacity", c_size_t), ("allocator", _Allocator))


class _MessageInfo(ctypes.Structure):
    _fields_ = (
        ("source_ns", c_int64),
        ("received_ns", c_int64),
        ("number", c_int64),
        ("reception_number", c_int64),
        ("rmw_name", c_void_p),
        ("publisher", ctypes.c_ubyte * 16),
        ("rest", c_int64 * 25),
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
        self._message = _SerializedMessage(allocator=_rcutils.rcutils_get_default_allocator())
        self._address, self._buffer = 0, memoryview(b"")
        self._arguments: tuple[Any, ...] = ()
        self.info = _MessageInfo()
        """Of the last message."""

    def attach(self, subscription: Subscription) -> None:
        self._arguments = c_void_p(subscription.handle.pointer), byref(self._message), byref(self.info), None

    def take(self) -> memoryview | None:
        """The next message, which is valid until the next call."""
        if code := self._take(*self._arguments):
            if code == _TAKE_FAILED:
                return None
            raise RuntimeError(f"rcl_take_serialized_message failed with code {code}")
        message = self._message
        address, length = message.buffer, message.length
        if address != self._address or length > len(self._buffer):  # the RMW has resized it
            self._address = address
            self._buffer = memoryview((ctypes.c_ubyte * message.capacity).from_address(address)).cast("B")
        return self._buffer[:length]
