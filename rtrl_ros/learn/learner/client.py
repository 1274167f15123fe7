"""The acting side's hold on a learner that runs beside it."""

import time
from typing import Any, NoReturn

from rtrl_ros.core.task import Task
from rtrl_ros.ipc.channel import Channel, PeerEnded
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.learner.priority import set_session_nice
from rtrl_ros.learn.segment import Pace, Report, Segment
from rtrl_ros.system.process import Child

_MAX_SILENCE_S = 600.0
_SILENT = f"the learner has not answered for {_MAX_SILENCE_S:g} s"


class LearnerProcess:
    """Runs a `Trainer` in a child. Only `start` and `finish` wait for it. Its errors surface here."""

    def __init__(self) -> None:
        self._child = Child("rtrl_ros.learn.learner.main", {})
        self._channel = Channel.to_child(self._child, "the learner")
        self._report: Report | None = None
        self._unanswered_since: float | None = None

    def start(self, folder: RunFolder, manifest: Manifest, task: Task) -> "LearnerProcess":
        """Once it returns, the first report is there."""
        self._channel.send(str(folder.path), manifest.model_dump(), task.config.as_plain())
        recorded_steps, pace = self._await_answer(None)
        self.recorded_steps: int = recorded_steps
        self.pace = Pace(*pace)
        return self

    def take(self, segment: Segment, origin: str) -> None:
        self._channel.send("steps", vars(segment), origin)
        self._unanswered_since = self._unanswered_since or time.monotonic()

    def report(self) -> Report | None:
        while self._receive(0):
            pass
        if self._unanswered_since and time.monotonic() - self._unanswered_since > _MAX_SILENCE_S:
            self._fail(_SILENT)
        report, self._report = self._report, None
        return report

    def finish(self) -> int:
        if self._child.alive():
            set_session_nice(self._child.pid, 0)  # the robots have stopped, and a person is waiting
        self._channel.send("finish")
        return self._await_answer(_MAX_SILENCE_S)

    def close(self) -> None:
        self._child.kill()
        self._child.close()

    def _await_answer(self, timeout_s: float | None) -> Any:
        while message := self._receive(timeout_s):
            if message[0] == "answer":
                return message[1]
        self._fail(_SILENT)

    def _receive(self, timeout_s: float | None) -> tuple | None:
        try:
            message = self._channel.receive(timeout_s)
        except PeerEnded as ending:
            self._fail(str(ending))
        if message and message[0] == "report":
            self._report, self._unanswered_since = Report(*message[1]) if message[1] else self._report, None
        return message

    def _fail(self, what: str) -> NoReturn:
        self._child.kill()  # so that nothing waits for it again
        raise ChildProcessError(f"{what}. --resume goes on from its last checkpoint") from None
