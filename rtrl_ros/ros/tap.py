"""The writing end of a recording."""

import json
from collections.abc import Callable

from rtrl_ros.journal import Journal

DECLARATION, STEP = "?topic", "?step"
"""In a journal, in place of a topic: JSON on a topic that follows, or a packed `StepRecord`."""


class Tap:
    """Copies one thread's messages into a journal, which the recorder's process empties."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def topic(self, name: str, type_name: str, reliable: bool, latched: bool) -> Callable[[bytes, int], None]:
        """Declare a topic. The result takes each of its messages, with the ROS time."""
        declaration = {"topic": name, "type": type_name, "reliable": reliable, "latched": latched}
        self.journal.write(DECLARATION.encode(), 0, json.dumps(declaration).encode())
        write, topic = self.journal.write, name.encode()
        return lambda payload, ros_time_ns: write(topic, ros_time_ns, payload)
