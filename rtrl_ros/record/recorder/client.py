"""The environment's hold on a recording: the queues, and the process that empties them into a bag."""

import logging
import math
import os
from collections.abc import Mapping
from typing import Any

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.channel import Channel
from rtrl_ros.ipc.message_queue import MessageQueue
from rtrl_ros.system.process import Child, wait_readable

READY, WAKE, FINISH = "ready", "wake", "finish"

_log = logging.getLogger("rtrl_ros")
_MB = 1 << 20
_BUFFERED_S = 2.0  # of steps, if their observations are large
_START_S, _FINISH_S = 60.0, 120.0
# Or glibc gives each frame's copies back to the kernel, and page faults take half the recorder's time.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * _MB), "MALLOC_TRIM_THRESHOLD_": str(64 * _MB)}


class Recording:
    """`settings` has the `description`, the `step_topic`, the `task_topic` and the `sensor_topics`.

    The recorder is sent the queues: the steps', the messages', then one for each camera topic. It answers
    `READY` once the bag is open, and after each `WAKE`. At any time it may send an error, and end.

    A full queue drops, since a robot does not wait. In lock-step the robot does, and nothing is dropped.
    """

    def __init__(self, config: TaskConfig, layouts: Mapping[str, Layout], settings: dict[str, Any]) -> None:
        assert config.record
        self._path, self._waits = os.path.abspath(os.path.expanduser(config.record.path)), config.lockstep
        cameras = {settings["sensor_topics"][name] for name, layout in layouts.items() if layout.is_image}
        self._settings = settings | {
            "record": config.record.model_dump() | {"path": self._path},
            "cameras": sorted(cameras),
            "wall_clock": not (config.use_sim_time or config.lockstep),
        }
        sizes = [_step_queue_bytes(config, layouts), 16 * _MB, *[64 * _MB] * len(cameras)]
        self.queues = [MessageQueue(size) for size in sizes]
        self.queues[0].prefault()
        self.child: Child | None = None
        if self._waits:
            for queue in self.queues:
                queue.wait_for_room = self._wait_for_room

    def ensure_running(self, may_exist: bool) -> None:
        """Start the recorder, or start it again on the same bag. Raises `OSError` if it cannot begin one."""
        if self.child:
            if self.child.alive():
                return
            self.child.close()
            self.child = None
        fds = [queue.fileno() for queue in self.queues]
        settings = self._settings | {"resume": may_exist}
        self.child = Child("rtrl_ros.record.recorder.main", settings, fds, env=_KEEP_FREED_MEMORY)
        self._channel, self._last_words = Channel.to_child(self.child, "the recorder"), ""
        if not self._listen(_START_S):
            self.child.close()
            self.child = None
            raise (RobotFault if may_exist else OSError)(self._last_words or "the recorder did not start")

    def last_words(self) -> str:
        """Why the recorder has ended."""
        while self._listen(0):
            pass
        return self._last_words

    def add_step(self, step: bytes) -> None:
        """In lock-step this raises `RobotFault` if the recorder has ended."""
        self.queues[0].write(b"", 0, step)
        if self._waits and self.child and not self.child.alive():
            raise RobotFault(self.last_words())

    def flush(self) -> None:
        """Wait until all that is queued is in the file. Raises `RobotFault` if the recorder has ended."""
        for _ in range(1 + self._channel.awaits_answer):  # an answer that is owed may be of older messages
            if not self._wait_for_room():
                raise RobotFault(self._last_words or "the recorder has ended")

    def close(self) -> None:
        """Wait until the bag is finished, and say what it lacks."""
        if self.child:
            was_told = bool(self._last_words)
            self._channel.send(FINISH)
            if wait_readable([self.child.pidfd], _FINISH_S) and self.child.has_failed() and not was_told:
                _log.error(self.last_words())
            self.child.close(0)
            if left := sum(queue.discard() for queue in self.queues):
                _log.warning("%s lacks %d messages that came after its recorder had ended", self._path, left)
        if dropped := sum(queue.dropped for queue in self.queues):
            _log.warning("%s lacks %d messages that were dropped: the disk was too slow", self._path, dropped)
        for queue in self.queues:
            queue.close()

    def _wait_for_room(self) -> bool:
        if not self.child:
            return False
        if not self._channel.awaits_answer:
            self._channel.send(WAKE)
        self._listen(_FINISH_S)
        return not self._last_words

    def _listen(self, timeout_s: float) -> bool:
        """Whether it has answered."""
        try:
            return bool(self._channel.receive(timeout_s))
        except Exception as error:  # its own, or its end
            self._last_words = self._last_words or str(error)
            return False


def _step_queue_bytes(config: TaskConfig, layouts: Mapping[str, Layout]) -> int:
    values = sum(
        config.sensors[name].window * math.prod(layout.shape)
        for name, layout in layouts.items()
        if not layout.is_image
    )
    steps = max(4, int(_BUFFERED_S / config.dt))
    return min(max(8 * _MB, 8 * values * steps), 256 * _MB)
