"""The writing end of a recording."""

from collections.abc import Callable
from typing import NamedTuple

from rtrl_ros.journal import Journal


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


class Tap:
    """Copies one thread's messages into a journal, which the recorder's process empties."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def topic(self, name: str, type_name: str, reliable: bool, latched: bool) -> Callable[[bytes, int], None]:
        """A function that takes each message of a topic, with its ROS time."""
        write, label = self.journal.write, Label(name, type_name, reliable, latched).pack()
        return lambda payload, ros_time_ns: write(label, ros_time_ns, payload)
