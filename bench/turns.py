"""Compares the reaction of commands, as their robots see it. Other benchmarks use it.

A shared machine's speed drifts by more than the differences in question. So the commands take short turns,
and meanwhile the others are suspended, each with its robot. A reaction must be shorter than a sensor period.
"""

import argparse
import json
import os
import secrets
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil

from rtrl_ros.ros.context import LOCAL_DISCOVERY
from rtrl_ros.system.process import Child
from rtrl_ros.tools.bench import Scenario

TURN_S, SETTLING_S = 0.6, 0.15
RTRL = sys.executable, "-m", "rtrl_ros"
SCRIPTED = *RTRL, "run", "task.yaml", "--agent", "scripted.py:act"
AGENT = """def act(observation):
    return 0.5 - (observation["state"] if type(observation) is dict else observation)
"""


def parser(description, dt):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rate", type=float, default=125, help="of the robot's samples, in Hz")
    parser.add_argument("--dt", type=float, default=dt)
    parser.add_argument("--turns", type=int, default=8, help=f"of {TURN_S} s, for each command")
    return parser


class Subject(ExitStack):
    """A robot, and a folder with its `task.yaml` in which commands are started."""

    def __init__(self, rate_hz, dt, cameras=0, images=False):
        super().__init__()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that nothing is left suspended
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        namespace = self.namespace = f"/bench_{secrets.token_hex(4)}"
        scenario = Scenario(rate_hz, dt, cameras=cameras, images=images, echoes=False)
        task = scenario.task(namespace) | {"episode_steps": 1_000_000}
        task["actuators"]["arm"] |= {"low": [-1] * 6, "high": [2] * 6}  # so that no action is 0, like a stop
        for sensor in task["sensors"].values():
            sensor["timeout"] = 60  # it is silent while the others have their turns
        (self.folder / "task.yaml").write_text(json.dumps(task))
        (self.folder / "scripted.py").write_text(AGENT)

        settings = {"scenario": asdict(scenario), "namespace": namespace, "rate_hz": rate_hz}
        self._answers = self.enter_context((self.folder / "answers").open("wb"))
        self._log = self.enter_context((self.folder / "log").open("wb"))
        parts = ["robot", "cameras"] if cameras else ["robot"]
        self._robot = [
            Child(f"rtrl_ros.tools.bench.{part}", settings, [self._answers.fileno()], env=LOCAL_DISCOVERY)
            for part in parts
        ]
        self.commands, self._processes, self._turns_ns = [], [], []
        self.callback(self.end)

    def start(self, *words):
        options = {"cwd": self.folder, "stdout": self._log, "stderr": self._log}
        self.commands.append(psutil.Popen(list(map(str, words)), env=os.environ | LOCAL_DISCOVERY, **options))
        return self

    def wait_until_driven(self):
        while not (self.folder / "answers").stat().st_size:
            self._check()
            time.sleep(0.1)
        children = [child for command in self.commands for child in command.children(recursive=True)]
        self._processes = [*self.commands, *children, *(psutil.Process(child.pid) for child in self._robot)]

    def _check(self):
        if any(command.poll() is not None for command in self.commands):
            sys.exit((self.folder / "log").read_text())

    def suspend(self):
        for process in self._processes:
            process.suspend()

    def resume(self):
        for process in reversed(self._processes):
            with suppress(psutil.NoSuchProcess):
                process.resume()

    def take_turn(self, duration_s=TURN_S):
        self.resume()
        began_ns = time.time_ns() + SETTLING_S * 1e9
        time.sleep(duration_s)
        self._turns_ns.append((began_ns, time.time_ns()))
        self._check()
        self.suspend()

    def end(self):
        self.resume()
        while self.commands:
            if (command := self.commands.pop()).poll() is None:
                command.terminate()
            command.wait()
        for child in self._robot:
            child.close()

    def reactions_us(self):
        """For each turn. The robot gives them only as it ends."""
        self.end()
        sent_ns, arrived_ns = np.array(json.loads((self.folder / "answers").read_text())).T
        reactions = (arrived_ns - sent_ns) / 1e3
        return [reactions[(sent_ns > began) & (arrived_ns < ended)] for began, ended in self._turns_ns]


def take_turns(subjects, turns):
    for subject in subjects:
        subject.wait_until_driven()
    time.sleep(TURN_S)
    for subject in subjects:
        subject.suspend()
    for subject in list(subjects) * turns:
        subject.take_turn()
    for subject in subjects:
        subject.resume()


def print_reactions(subjects):
    """By name. What a subject adds to the first is the median of the differences between their turns."""
    reactions = {name: subject.reactions_us() for name, subject in subjects.items()}
    medians = {
        name: np.array([np.median(turn) if len(turn) else np.nan for turn in turns])
        for name, turns in reactions.items()
    }
    first = next(iter(medians.values()))
    print(f"{'':<24}{'median µs':>10}{'p95 µs':>8}{'adds µs':>9}{'adds':>6}")
    for name, turns in reactions.items():
        median, p95 = np.percentile(np.concatenate(turns), [50, 95])
        added, share = np.nanmedian([medians[name] - first, medians[name] / first - 1], axis=1)
        print(f"{name:<24}{median:>10.0f}{p95:>8.0f}{added:>+9.0f}{share:>+6.0%}")
