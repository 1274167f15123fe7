"""Where the trainer runs: in a process of its own beside a live robot, or in turn with a simulator."""

import os
import socket
import time
from typing import Any

from rtrl_ros import wire
from rtrl_ros.build import build_task
from rtrl_ros.config import load_config
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.line import Line
from rtrl_ros.learn.priority import set_session_nice, yield_the_cpu
from rtrl_ros.learn.segment import Segment, Weights
from rtrl_ros.process import Child, adopt
from rtrl_ros.task import Task

_MAX_SILENCE_S = 600.0


class LearnerInStep:
    """The simulator waits for every update, so a seed gives the same run on a machine of any speed."""

    def __init__(self, folder: RunFolder, manifest: Manifest, task: Task) -> None:
        from rtrl_ros.learn.trainer import (
            Trainer,  # late, so that a learner process can start before torch is in
        )

        self._trainer = Trainer(folder, manifest, task)
        self.new_weights, self.finish = self._trainer.new_weights, self._trainer.finish

    def wait_ready(self) -> int:
        return self._trainer.earlier_steps

    def take(self, segment: Segment) -> None:
        self._trainer.take(segment)
        while self._trainer.algorithm.due:
            self._trainer.update()

    def close(self) -> None:
        """It holds nothing."""


class LearnerProcess:
    """Only `wait_ready` and `finish` wait for it. What it dies of is raised here."""

    def __init__(self, folder: RunFolder, manifest: Manifest, task: Task) -> None:
        settings = {
            "folder": str(folder.path),
            "manifest": manifest.model_dump(),
            "config": task.config.as_plain(),
        }
        self._child = Child(__name__, settings, kind=socket.SOCK_STREAM)
        self._line = Line(self._child.socket)
        self._weights: Weights | None = None
        self._unanswered_since: float | None = None
        self._error: Exception | None = None

    def wait_ready(self) -> int:
        """How many steps the run had taken before. The first weights are then there."""
        return self._receive(awaited="ready", timeout_s=None)

    def take(self, segment: Segment, recorded: bool = False) -> None:
        self._line.send("recorded" if recorded else "fresh", vars(segment))
        self._unanswered_since = self._unanswered_since or time.monotonic()

    def new_weights(self) -> Weights | None:
        self._receive()
        weights, self._weights = self._weights, None
        return weights

    def finish(self) -> str:
        if self._child.alive():
            set_session_nice(self._child.pid, 0)  # the robots have stopped, and a person is waiting
        self._line.send("finish", None)
        return self._receive(awaited="summary", timeout_s=_MAX_SILENCE_S)

    def close(self) -> None:
        self._child.kill()
        self._child.close()
        self._line.close()

    def _receive(self, awaited: str = "", timeout_s: float | None = 0) -> Any:
        while not self._error:
            try:
                message = self._line.receive(timeout_s)
            except EOFError:
                message = "lost", f"the learner {self._child.how_it_ended()}"
            if not message and not awaited and not self._silent:
                return None
            match message or ("lost", f"the learner has not answered for {_MAX_SILENCE_S:g} s"):
                case "weights", weights:
                    self._weights, self._unanswered_since = weights or self._weights, None
                case "lost", reason:
                    self._error = ChildProcessError(f"{reason}. --resume goes on from its last checkpoint")
                case "error", description:
                    self._error = wire.rebuild_error(description)
                case _, answer:
                    return answer
        raise self._error

    @property
    def _silent(self) -> bool:
        return bool(self._unanswered_since and time.monotonic() - self._unanswered_since > _MAX_SILENCE_S)


def _learn(line: Line, settings: dict[str, Any]) -> None:
    from rtrl_ros.learn.trainer import Trainer

    task = build_task(load_config(settings["config"]))
    trainer = Trainer(RunFolder(settings["folder"]), Manifest(**settings["manifest"]), task)
    yield_the_cpu()  # only now: until here, the robot waits for us
    line.send("weights", trainer.new_weights())
    line.send("ready", trainer.earlier_steps)
    unanswered = False
    while True:
        match line.receive(0 if unanswered or trainer.algorithm.due else None):
            case "fresh", fields:
                trainer.take(Segment(**fields))
                unanswered = True
            case "recorded", fields:
                trainer.algorithm.add_recorded(Segment(**fields))
                unanswered = True
            case "finish", _:
                line.send("summary", trainer.finish())
                return
            case None if unanswered:  # only ever an answer, so weights cannot pile up at a resting robot
                line.send("weights", trainer.new_weights())
                unanswered = False
            case None:
                trainer.update()


def _main() -> None:
    parent = adopt()
    line = Line(parent.socket, parent.pidfds, on_death=lambda: os._exit(1))  # files are whole at any time
    try:
        _learn(line, parent.settings)
    except Exception as error:
        line.send("error", wire.describe_error(error))
    line.close()


if __name__ == "__main__":
    _main()
