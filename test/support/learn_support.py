"""What the tests of training and fleets share."""

import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
from record_support import children_called
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from waiting import wait_for

from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.learner.priority import set_session_nice
from rtrl_ros.learn.segment import Pace, Segment

PATIENCE_S = 90


def eventually(condition):
    return wait_for(condition, PATIENCE_S, poll_s=0.02)


def task_file(folder, task):
    (path := folder / "task.yaml").write_text(json.dumps(task))
    return path


def segment(positions, rewards=None, stalled=(), takeover=(), unknown=(), terminated=False):
    steps = np.arange(len(positions) - 1)
    return Segment(
        {"state": np.float32(positions)[:, None]},
        np.zeros((len(steps), 1), np.float32),
        np.ones(len(steps)) if rewards is None else np.array(rewards),
        np.isin(steps, stalled),
        np.isin(steps, takeover),
        ~np.isin(steps, unknown),
        terminated,
        log_probs=np.full(len(steps), -1.0),
    )


def idle_learner():
    calls = {"take": lambda *_: None, "report": lambda: None, "finish": lambda: 0}
    return SimpleNamespace(recorded_steps=0, pace=Pace(4, 100), **calls)


class Training:
    """`rtrl train` in a process, with `folder` as its working directory."""

    def __init__(self, folder, *arguments, env=None):
        self._log, self._halts = folder / "log", folder / "halts"
        self._halts.touch()
        self.run = RunFolder(folder / "run")
        on_halt = f"cat >> {shlex.quote(str(self._halts))}"
        command = [sys.executable, "-m", "rtrl_ros", "train", *map(str, arguments)]
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [*command, "--out", "run", "--on-halt", on_halt],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def halts(self):
        return self._halts.read_text()

    def wait_for(self, condition):
        def holds():
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, f"the run has ended:\n{self.log}"
            return result

        return eventually(holds)

    def wait_for_episodes(self, more):
        count = len(self.run.read_history()) + more
        self.wait_for(lambda: len(self.run.read_history()) >= count)

    def wait_for_an_update(self):
        """As logged at the end of an episode."""
        self.wait_for(self.run.tensorboard.exists)
        log = EventAccumulator(str(self.run.tensorboard))
        self.wait_for(
            lambda: (
                "train/updates" in log.Reload().Tags()["scalars"] and log.Scalars("train/updates")[-1].value
            )
        )

    def learner(self):
        (learner,) = children_called("rtrl_ros.learn.learner.main", self.process)
        return learner

    def hurry_learner(self):
        """Once a robot has moved. The learner gives way to all other work, which here is other tests."""
        set_session_nice(self.learner().pid, 0)

    def status(self):
        return self.process.wait(PATIENCE_S)

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        print(self.log)
