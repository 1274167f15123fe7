"""The learner's process, which `LearnerProcess` starts."""

import os
from typing import Any

from rtrl_ros.config import load_config
from rtrl_ros.env.build import build_task
from rtrl_ros.ipc import wire
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.learner.priority import yield_the_cpu
from rtrl_ros.learn.learner.trainer import Trainer
from rtrl_ros.learn.line import Line
from rtrl_ros.learn.segment import Segment
from rtrl_ros.system.process import adopt


def _learn(line: Line, settings: dict[str, Any]) -> None:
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
