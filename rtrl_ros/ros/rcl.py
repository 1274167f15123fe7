"""Two functions of rcl, ROS's C library, that rclpy does not offer."""

import ctypes
from ctypes import POINTER, byref, c_int64, c_size_t, c_void_p

from rclpy.subscription import Subscription

_rcl, _rcutils = ctypes.CDLL("librcl.so"), ctypes.CDLL("librcutils.so")
_TAKE_FAILED = 401


class _Allocator(ctypes.Structure):
    _fields_ = (("functions_and_state", c_void_p * 5),)


class _SerializedMessage(ctypes.Structure):
    _fields_ = (("buffer", c_void_p), ("length", c_size_t), ("capacity", c_size_t), ("allocator", _Allocator))


class _MessageInfo(ctypes.Structure):
    _fields_ = (("source_ns", c_int64), ("received_ns", c_int64), ("rest", c_int64 * 30))


_rcutils.rcutils_get_default_allocator.restype = _Allocator
_rcl.rcl_subscription_set_on_new_message_callback.argtypes = (c_void_p, c_void_p, c_void_p)
_rcl.rcl_take_serialized_message.argtypes = (
    c_void_p,
    POINTER(_SerializedMessage),
    POINTER(_MessageInfo),
    c_void_p,
)
_eventfd_write = ctypes.cast(ctypes.CDLL(None).eventfd_write, c_void_p)


def signal_messages(subscription: Subscription, eventfd: int | None) -> None:
    """Make `eventfd` readable whenever a message arrives; with None, no longer.

    rcl calls `callback(user_data, count)`, which is exactly `eventfd_write(fd, count)`. So one `select`
    waits for topics, the agent and its death alike, and DDS's threads never run Python.
    """
    callback = None if eventfd is None else _eventfd_write
    if _rcl.rcl_subscription_set_on_new_message_callback(subscription.handle.pointer, callback, eventfd):
        raise RuntimeError("this RMW has no new-message callback; Fast DDS, Cyclone DDS and Zenoh have")


class LargeTaker:
    """Takes into one reused buffer and without the GIL. rclpy would hold it for two copies of a frame."""

    def __init__(self) -> None:
        self._message = _SerializedMessage(allocator=_rcutils.rcutils_get_default_allocator())
        self._info = _MessageInfo()

    def take(self, subscription: Subscription) -> tuple[memoryview, int] | None:
        """The next message, valid until the next call, and the wall time at which it was received."""
        message = self._message
        code = _rcl.rcl_take_serialized_message(
            subscription.handle.pointer, byref(message), byref(self._info), None
        )
        if code == _TAKE_FAILED:
            return None
        if code:
            raise RuntimeError(f"rcl_take_serialized_message failed with code {code}")
        return memoryview((ctypes.c_ubyte * message.length).from_address(message.buffer)).cast(
            "B"
        ), self._info.received_ns
