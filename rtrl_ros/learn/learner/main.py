"""The learner's process, which `LearnerProcess` starts."""

import os
import signal
import threading

from rtrl_ros.config import load_config
from rtrl_ros.env.build import build_task
from rtrl_ros.ipc.channel import Channel, channel_to_parent
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.learner.priority import yield_the_cpu
from rtrl_ros.learn.learner.trainer import Trainer
from rtrl_ros.learn.segment import Segment
from rtrl_ros.system.process import wait_readable


def _learn(channel: Channel) -> None:
    folder, manifest, config = channel.receive(None) or ()
    trainer = Trainer(RunFolder(folder), Manifest(**manifest), build_task(load_config(config)))
    yield_the_cpu()  # only now: until here, the robot waits for us
    channel.send("report", trainer.report())
    channel.send("answer", (trainer.recorded_steps, tuple(trainer.pace)))
    unanswered = False
    while True:
        match channel.receive(0 if unanswered or trainer.algorithm.due else None):
            case "steps", fields, origin:
                trainer.take(Segment(**fields), origin)
                unanswered = True
            case ("finish",):
                if trainer.algorithm.due:  # however little CPU it was left, the last steps count
                    trainer.update()
                return channel.send("answer", trainer.finish())
            case None if unanswered:  # only ever an answer, so weights cannot pile up at a resting robot
                channel.send("report", trainer.report())
                unanswered = False
            case None:
                trainer.update()


def _die_with(pidfds: list[int]) -> None:
    """Even within an update, since a resumed run may want the folder. Its files are whole at any time."""
    wait_readable(pidfds, None)
    os._exit(1)


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGINT):  # sent to the whole tree: the parent then has us save
        signal.signal(number, signal.SIG_IGN)
    with channel_to_parent() as (parent, channel):
        threading.Thread(target=_die_with, args=(parent.pidfds,), daemon=True).start()
        _learn(channel)
