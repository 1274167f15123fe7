"""The acting side's hold on a learner that runs beside it."""

import socket
import time
from typing import Any, NoReturn

from rtrl_ros.core.task import Task
from rtrl_ros.ipc import wire
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.learner.priority import set_session_nice
from rtrl_ros.learn.line import Line
from rtrl_ros.learn.segment import Segment, Weights
from rtrl_ros.system.process import Child

_MAX_SILENCE_S = 600.0
_SILENT = f"has not answered for {_MAX_SILENCE_S:g} s"


class LearnerProcess:
    """Runs a `Trainer` in a child. Only `wait_ready` and `finish` wait for it. Its errors surface here."""

    def __init__(self, folder: RunFolder, manifest: Manifest, task: Task) -> None:
        settings = {
            "folder": str(folder.path),
            "manifest": manifest.model_dump(),
            "config": task.config.as_plain(),
        }
        self._child = Child("rtrl_ros.learn.learner.main", settings, kind=socket.SOCK_STREAM)
        self._line = Line(self._child.socket)
        self._weights: Weights | None = None
        self._unanswered_since: float | None = None

    def wait_ready(self) -> int:
        """How many steps the run had taken before. The first weights are then there."""
        return self._await_answer(None)

    def take(self, segment: Segment) -> None:
        self._send("fresh", segment)

    def take_recorded(self, segment: Segment) -> None:
        """Steps of an earlier bag, which the run has counted already."""
        self._send("recorded", segment)

    def new_weights(self) -> Weights | None:
        while self._receive(0):
            pass
        if self._unanswered_since and time.monotonic() - self._unanswered_since > _MAX_SILENCE_S:
            self._fail(_SILENT)
        weights, self._weights = self._weights, None
        return weights

    def finish(self) -> str:
        """Have it save everything, and return its summary."""
        if self._child.alive():
            set_session_nice(self._child.pid, 0)  # the robots have stopped, and a person is waiting
        self._line.send("finish", None)
        return self._await_answer(_MAX_SILENCE_S)

    def close(self) -> None:
        self._child.kill()
        self._child.close()
        self._line.close()

    def _send(self, kind: str, segment: Segment) -> None:
        self._line.send(kind, vars(segment))
        self._unanswered_since = self._unanswered_since or time.monotonic()

    def _await_answer(self, timeout_s: float | None) -> Any:
        while message := self._receive(timeout_s):
            if message[0] != "weights":
                return message[1]
        self._fail(_SILENT)

    def _receive(self, timeout_s: float | None) -> tuple | None:
        try:
            message = self._line.receive(timeout_s)
        except EOFError:
            self._fail(self._child.how_it_ended())
        match message:
            case "weights", weights:
                self._weights, self._unanswered_since = weights or self._weights, None
            case "error", description:
                raise wire.rebuild_error(description)
        return message

    def _fail(self, what: str) -> NoReturn:
        self._child.kill()  # so that nothing waits for it again
        raise ChildProcessError(f"the learner {what}. --resume goes on from its last checkpoint") from None
