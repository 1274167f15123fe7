"""Break a recording agent again and again under CPU load, and see that the robot stops and nothing leaks.

python bench/soak.py [--seconds 3600] [--cycles 1000] [--seed 0] [--no-load]

It exits with status 1 at the first robot that is not stopped, bag that is not whole, or leak.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "test/support"))
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault("ROS_DOMAIN_ID", "58")

from rig import Arm
from std_srvs.srv import Trigger
from waiting import has_ended, wait_for

from rtrl_ros import RobotFault
from rtrl_ros.record import episodes
from rtrl_ros.system import dds_files

SURVIVABLE = ["driver restarted", "sensors silent", "emergency stop"]
KILLS = ["agent killed", "communicators killed"]


def drive(task, bag, counter):
    """The agent: it waits every fault out, and counts the steps that were returned to it."""
    env = gymnasium.make("rtrl_ros/Task-v0", config=task, record=bag)
    returned = np.memmap(counter, np.int64, "r+")
    while True:
        try:
            info = env.reset()[1]
            while not info["cause"]:
                info = env.step([1, 1])[4]
                returned[0] += 1
        except RobotFault:
            time.sleep(0.1)


def usage(processes):
    files = set().union(*(dds_files.held_by(process.pid) for process in processes))
    return {
        "MB": sum(process.memory_info().rss for process in processes) / 1e6,
        "descriptors": sum(process.num_fds() for process in processes),
        "threads": sum(process.num_threads() for process in processes),
        "shm files": len(files),
    }


def check_flat(name, samples):
    """The last third against the middle one: the first is the warm-up."""
    third = max(1, len(samples) // 3)
    for key, slack in (("MB", 10), ("descriptors", 2), ("threads", 2), ("shm files", 2)):
        early, late = (
            np.median([s[key] for s in part]) for part in (samples[-2 * third :][:third], samples[-third:])
        )
        print(f"{name}: {key} {early:.0f} → {late:.0f}")
        assert late <= early + slack, f"{name}: {key} grow"


class Agent:
    def __init__(self, task, folder):
        self.bag, self.counter = folder / "bag", folder / "counter"
        self.counter.write_bytes(bytes(8))
        self.process = psutil.Popen([sys.executable, __file__, "--drive", task, self.bag, self.counter])
        self.segments = set()

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def note_segments(self):
        held = set().union(*(dds_files.held_by(process.pid) for process in self.family()))
        self.segments |= {dds_files.SHM / name for name in held if "port" not in name}

    def kill(self):
        self.children = self.family()[1:]
        self.process.kill()
        self.process.wait()

    def check_remains(self):
        wait_for(lambda: all(map(has_ended, self.children)), 60)
        assert not any(file.exists() for file in self.segments), "shared memory was left behind"
        assert (self.bag / "metadata.yaml").exists(), "the bag was not closed"
        recorded, returned = (
            sum(len(e.rewards) for e in episodes(self.bag)),
            np.fromfile(self.counter, np.int64)[0],
        )
        assert returned <= recorded <= returned + 1, (
            f"{returned} steps were returned, and {recorded} recorded"
        )
        shutil.rmtree(self.bag)


def time_to_stop(arm, began, may_go_on):
    """To the stop that lasts: on a busy machine the watchdog may stop it first, and the agent go on."""
    while True:
        wait_for(lambda: not any(arm.velocity), 5)
        stopped = time.monotonic()
        arm.commands.clear()
        time.sleep(0.3)
        if may_go_on or not arm.moves():
            return stopped - began
        assert stopped - began < 5, "the robot goes on moving"


def soak(seconds, kinds, rng, folder):
    arm, task = Arm(), folder / "task.yaml"
    task.write_text(json.dumps(arm.task({"timeout": None}, {"timeout": None}, episode_steps=500)))
    agent, stops_ms, samples = Agent(task, folder), defaultdict(list), []
    end, faults, restarts = time.monotonic() + seconds, [], 0
    try:
        while time.monotonic() < end or faults:
            faults = faults or rng.sample(kinds, len(kinds))
            wait_for(lambda: any(arm.velocity), 60)
            time.sleep(rng.uniform(0.3, 3 if seconds > 60 else 0.5))
            wait_for(lambda: any(arm.velocity), 60)
            agent.note_segments()
            samples.append(usage(agent.family()))
            fault, began = faults.pop(), time.monotonic()
            if fault == "agent killed":
                agent.kill()
            elif fault == "communicators killed":
                next(p for p in agent.family() if "communicators" in p.cmdline()[-1]).kill()
            elif fault == "sensors silent":
                arm.joints.silent = True
            elif fault == "emergency stop":
                arm.call("rtrl/emergency_stop", Trigger)
            else:
                arm.close()
                arm = Arm(namespace=arm.namespace)
                wait_for(lambda: [0, 0] in arm.commands, 60)
                restarts += 1
                continue
            stops_ms[fault].append(1e3 * time_to_stop(arm, began, may_go_on=fault == "communicators killed"))
            arm.joints.silent = False
            if fault == "emergency stop":
                assert arm.call("rtrl/release", Trigger).success
            elif fault == "agent killed":
                agent.check_remains()
                agent = Agent(task, folder)
        wait_for(lambda: any(arm.velocity), 60)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            agent.kill()
        arm.close()
    agent.check_remains()
    for fault, times in stops_ms.items():
        median, worst = np.median(times), max(times)
        print(
            f"{fault}: {len(times)} times, seen stopped after a median {median:.0f} ms, at most {worst:.0f}"
        )
    print(f"driver restarted: {restarts} times, and sent a stop each time")
    check_flat("faults", samples)


def cycle(count):
    with contextlib.closing(Arm()) as arm:
        samples = []
        for _ in range(count):
            with gymnasium.make("rtrl_ros/Task-v0", config=arm.task()) as env:
                env.reset()
                env.step([1, 1])
            arm.wait_until_stopped()
            arm.commands.clear()
            samples.append(usage([psutil.Process(), *psutil.Process().children()]))
    check_flat(f"{count} cycles", samples)


def main():
    if sys.argv[1:2] == ["--drive"]:
        return drive(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-load", action="store_true", help="the machine is busy already")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ["XDG_STATE_HOME"] = folder
        for _ in range(0 if args.no_load else os.cpu_count()):
            spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
            stack.callback(subprocess.Popen([sys.executable, "-c", spin]).kill)
        if args.seconds:
            # A leak shows only in processes that live long.
            for kinds in (SURVIVABLE + KILLS, SURVIVABLE):
                soak(args.seconds / 2, kinds, random.Random(args.seed), Path(folder))
        if args.cycles:
            cycle(args.cycles)


if __name__ == "__main__":
    main()
