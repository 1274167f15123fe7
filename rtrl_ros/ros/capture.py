"""The writing end of a recording."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from rtrl_ros.ipc.message_queue import MessageQueue

LOST = b"lost"
"""In place of a `Label`. The payload is a count and a topic, as text."""


class Label(NamedTuple):
    """It goes with every message, so that neither a drop nor a new recorder can lose it."""

    topic: str
    type_name: str
    reliable: bool = True
    latched: bool = False

    def pack(self) -> bytes:
        return f"{self.topic} {self.type_name} {self.reliable:d} {self.latched:d}".encode()

    @classmethod
    def unpack(cls, data: bytes) -> "Label":
        topic, type_name, reliable, latched = data.decode().split()
        return cls(topic, type_name, reliable == "1", latched == "1")


class Capture:
    """Copies messages into a queue, which the recorder's process empties."""

    def __init__(self, queue: MessageQueue) -> None:
        self._queue, self._lock = queue, threading.Lock()
        queue.prefault()

    def topic(self, name: str, type_name: str, reliable: bool, latched: bool) -> Callable[[bytes, int], None]:
        """A function that takes each message of a topic, with its ROS time."""
        write, lock, label = self._queue.write, self._lock, Label(name, type_name, reliable, latched).pack()

        def record(payload: bytes, ros_time_ns: int) -> None:
            with lock:
                write(label, ros_time_ns, payload)

        return record

    def note_lost(self, topic: str, count: int, ros_time_ns: int) -> None:
        with self._lock:
            self._queue.write(LOST, ros_time_ns, f"{count} {topic}".encode())


class Gaps:
    """Tells a capture of the messages that DDS lost, by the numbers that their publisher gave them.

    Nothing is counted while a topic has several publishers.
    """

    def __init__(self, capture: Capture, topic: str, publisher_count: Callable[[], int]) -> None:
        self._capture, self._topic, self._publisher_count = capture, topic, publisher_count
        self._highest = 0

    def see(self, number: int | None, ros_time_ns: int) -> None:
        """`number` is None, or negative, where the RMW has no such numbers."""
        highest = self._highest
        if number and number > highest:
            self._highest = number
            if highest and number > highest + 1 and self._publisher_count() == 1:
                self._capture.note_lost(self._topic, number - highest - 1, ros_time_ns)

    def forget(self) -> None:
        """The publisher may be a new one, which counts from 1 again."""
        self._highest = 0
