"""The environment's hold on a recording: the journals, and the process that empties them into a bag."""

import math
from collections.abc import Mapping
from typing import Any

from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import RobotFault
from rtrl_ros.journal import Journal
from rtrl_ros.layout import Layout
from rtrl_ros.process import Child, wait_readable
from rtrl_ros.ros.tap import STEP

_MB = 1 << 20
_BUFFERED_S = 2.0
_START_S, _FINISH_S = 60.0, 120.0


class Recording:
    """The recorder is sent `fds`: the steps' journal, the messages' journal, then one for each camera topic.

    It answers `ready` once the bag is open. At any time it may send the text of an error, and end.
    """

    def __init__(self, config: TaskConfig, layouts: Mapping[str, Layout], settings: dict[str, Any]) -> None:
        self._settings = settings
        state = sum(
            config.sensors[name].window * math.prod(lay.shape)
            for name, lay in layouts.items()
            if not lay.is_image
        )
        step_bytes = 8 * state * max(4, int(_BUFFERED_S / config.dt))
        cameras = {config.sensors[name].topic for name, layout in layouts.items() if layout.is_image}
        sizes = [min(max(4 * _MB, step_bytes), 256 * _MB), 16 * _MB, *[64 * _MB] * len(cameras)]
        self.journals = [Journal(size) for size in sizes]
        self.child: Child | None = None
        self._step_topic = STEP.encode()

    def ensure_running(self, may_exist: bool) -> None:
        """Start the recorder, or start it again on the same bag. Raises `OSError` if it cannot write."""
        if self.child and self.child.alive():
            return
        if self.child:
            self.child.close()
        settings = self._settings | {"resume": may_exist}
        self.child = Child(
            "rtrl_ros.record.recorder", settings, [journal.fileno() for journal in self.journals]
        )
        answer = (
            self.child.socket.recv(4096) if wait_readable([self.child.socket.fileno()], _START_S) else b""
        )
        if answer != b"ready":
            self.child.close()
            self.child = None
            raise (RobotFault if may_exist else OSError)(answer.decode() or "the recorder did not start")

    def last_words(self) -> str:
        """Why the recorder has ended."""
        assert self.child
        said = self.child.socket.recv(4096) if wait_readable([self.child.socket.fileno()], 0) else b""
        return said.decode() or f"the recorder {self.child.how_it_ended()}"

    def add_step(self, step: bytes) -> None:
        self.journals[0].write(self._step_topic, 0, step)

    def close(self) -> None:
        if self.child:
            self.child.close(_FINISH_S)
        for journal in self.journals:
            journal.close()
