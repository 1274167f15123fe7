"""Break a recording agent again and again under CPU load, and see that the robot stops and nothing leaks.

python bench/soak.py [--seconds 3600] [--cycles 1000] [--seed 0] [--faults NAME ...] [--no-load]

It runs in a network namespace of its own, whose loopback is the link that it cuts. It exits with status 1 at
the first robot that is not stopped, bag that is not whole, or leak. However it ends, it prints its table.
"""

import argparse
import contextlib
import gc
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

from own_network import ANY_NETWORK, UNSHARE
from rig import Arm, Rig
from std_srvs.srv import Trigger
from waiting import has_ended, wait_for

from rtrl_ros import RobotFault
from rtrl_ros.record import episodes
from rtrl_ros.system import dds_files

NAMESPACE = "/soak"
STOP_LIMIT_S = 5
SHORT_S = 100  # a soak up to this long has one round, and short pauses
LEAST_SAMPLES = 30  # with fewer, a warm-up looks like a leak
OUTAGE_S, LONG_OUTAGE_S = (2.5, 5), (22, 28)  # the long one outlasts DDS's patience with a silent peer
SHARED = np.dtype(
    [
        (name, np.float64)
        for name in ("steps", "hold", "silent", "commands", "moving", "moved_at", "stopped_at")
    ]
)


def shared(folder):
    """What the three processes tell each other. It is a file, since the link may be cut."""
    return np.memmap(Path(folder, "shared"), SHARED, "r+")[0]


def play_driver(folder):
    state = shared(folder)
    os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"  # as on another host: shared memory needs no link

    class WatchedArm(Arm):
        def on_command(self, message):
            super().on_command(message)
            self.commands.clear()
            if any(self.velocity):
                state["moved_at"] = time.monotonic()
            elif state["moving"] or not state["commands"]:
                state["stopped_at"] = time.monotonic()
            state["moving"] = any(self.velocity)
            state["commands"] += 1

    with contextlib.closing(WatchedArm(namespace=NAMESPACE)) as arm:
        arm.edit = lambda message: None if state["silent"] else message
        task = arm.task({"timeout": None}, {"timeout": None}, episode_steps=500)
        print(json.dumps(task), flush=True)
        sys.stdin.read()


def play_agent(folder):
    """It waits every fault out. It begins no episode during a `hold`, so that a stop is seen to last."""
    state, parent = shared(folder), os.getppid()
    env = gymnasium.make("rtrl_ros/Task-v0", config=f"{folder}/task.yaml", record=f"{folder}/bag")
    while os.getppid() == parent:
        with contextlib.suppress(RobotFault):
            info = env.reset()[1]
            wait_for(lambda: not state["hold"], 600)
            while not info["cause"]:
                info = env.step([1, 1])[4]
                state["steps"] += 1
        time.sleep(0.1)
        wait_for(lambda: not state["hold"], 600)


def start(role, folder, **options):
    """In a session of its own, so that Ctrl-C reaches only this script."""
    command = [sys.executable, __file__, "--role", role, "--folder", folder]
    return psutil.Popen(command, start_new_session=True, **options)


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
    if len(samples) < LEAST_SAMPLES:
        return print(f"{name}: too few samples to show a leak")
    third = len(samples) // 3
    for key, slack in (("MB", 10), ("descriptors", 2), ("threads", 2), ("shm files", 2)):
        early, late = (
            np.median([s[key] for s in part]) for part in (samples[-2 * third :][:third], samples[-third:])
        )
        print(f"{name}: {key} {early:.0f} → {late:.0f}")
        assert late <= early + slack, f"{name}: {key} grow"


class Agent:
    def __init__(self, folder):
        self.bag, self.state = folder / "bag", shared(folder)
        self.state["steps"] = 0
        self.process, self.segments = start("agent", folder), set()

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def communicators(self):
        return next(p for p in self.family() if "rtrl_ros.communicators.main" in p.cmdline())

    def note_segments(self):
        held = set().union(*(dds_files.held_by(process.pid) for process in self.family()))
        self.segments |= {dds_files.SHM / name for name in held if "port" not in name}

    def kill(self):
        if self.process.poll() is None:
            self.children = self.family()[1:]
            self.process.kill()
            self.process.wait()

    def await_end(self):
        wait_for(lambda: all(map(has_ended, self.children)), 70)

    def check_remains(self):
        self.await_end()
        assert not any(file.exists() for file in self.segments), "shared memory was left behind"
        assert (self.bag / "metadata.yaml").exists(), "the bag was not closed"
        recorded, returned = sum(len(e.rewards) for e in episodes(self.bag)), int(self.state["steps"])
        assert returned <= recorded <= returned + 1, (
            f"{returned} steps were returned, and {recorded} recorded"
        )
        shutil.rmtree(self.bag)


def set_link(state):
    subprocess.run(["ip", "link", "set", "lo", state, "multicast", "on"], check=True)


@contextlib.contextmanager
def link_down():
    set_link("down")
    try:
        yield
    finally:
        set_link("up")


@contextlib.contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):  # one that hangs for long is replaced
            process.resume()


class Faults:
    """Each method causes one, and returns the seconds to the stop.

    While the link is cut or the driver frozen no stop can arrive, so those count from the end of that.
    """

    def __init__(self, folder, rng):
        self.folder, self.rng, self.state = folder, rng, shared(folder)
        self.start_driver()
        self.operator, self.agent = Rig(NAMESPACE + "_operator"), Agent(folder)

    def start_driver(self):
        self.state["commands"] = self.state["moving"] = 0
        self.driver = start("driver", self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        (self.folder / "task.yaml").write_bytes(self.driver.stdout.readline())

    def close(self):
        self.agent.kill()
        self.operator.close()
        with contextlib.suppress(AssertionError):  # without the driver, its communicators would wait a minute
            self.agent.await_end()
        self.driver.communicate()

    def await_motion(self):
        commands = self.state["commands"]
        wait_for(lambda: self.state["moving"] and self.state["commands"] > commands + 5, 90)

    def await_stop(self, since, limit_s=STOP_LIMIT_S):
        """The one that lasts: on a busy machine the watchdog may stop it first, and the agent go on."""
        state = self.state
        while state["moving"] or time.monotonic() - max(since, state["moved_at"]) < 0.3:
            assert time.monotonic() - since < limit_s + 0.3, "THE ROBOT WAS NOT STOPPED"
            time.sleep(0.01)
        return state["stopped_at"] - since

    def outage(self, span_s, meanwhile=lambda: None):
        assert not dds_files.held_by(self.driver.pid), "commands would pass the cut, through shared memory"
        with link_down():
            time.sleep(0.1)
            meanwhile()
            time.sleep(self.rng.uniform(*span_s))
            ended = time.monotonic()
        return self.await_stop(ended)

    def call(self, service):
        """Returns when it was called. DDS drops a request until each side has found the other."""
        client = self.operator.node.create_client(Trigger, f"{NAMESPACE}/rtrl/{service}")
        assert client.wait_for_service(60)
        time.sleep(0.5)
        began, answer = time.monotonic(), client.call_async(Trigger.Request())
        assert wait_for(answer.result).success
        self.operator.node.destroy_client(client)
        return began

    def freeze(self, process):
        began = time.monotonic()
        with frozen(process):
            stop_s = self.await_stop(began)
            time.sleep(self.rng.uniform(0, 2.5))
            assert not self.state["moving"], "THE ROBOT MOVES AGAIN"
        return stop_s

    def agent_killed(self):
        began = time.monotonic()
        self.agent.kill()
        return self.await_stop(began)

    def communicators_killed(self):
        communicators, began = self.agent.communicators(), time.monotonic()
        communicators.kill()
        return self.await_stop(began)

    def agent_frozen(self):
        return self.freeze(self.agent.process)

    def communicators_frozen(self):
        return self.freeze(self.agent.communicators())

    def driver_frozen(self):
        with frozen(self.driver):
            time.sleep(self.rng.uniform(*OUTAGE_S))
            ended = time.monotonic()
        return self.await_stop(ended)

    def driver_restarted(self):
        self.driver.communicate()
        self.start_driver()
        began, self.state["hold"] = time.monotonic(), False  # it is the next reset that stops a new driver
        wait_for(lambda: self.state["commands"], 60)
        assert self.state["stopped_at"] > began - 1, "the new driver was sent no stop"
        return self.state["stopped_at"] - began

    def sensors_silent(self):
        self.state["silent"] = True
        stop_s = self.await_stop(time.monotonic())
        self.state["silent"] = False
        return stop_s

    def emergency_stop(self):
        stop_s = self.await_stop(self.call("emergency_stop"))
        self.call("release")
        return stop_s

    def link_flickers(self):
        """Too briefly for a stop to be sure. The run must go on."""
        with link_down():
            time.sleep(self.rng.uniform(0.02, 0.7))
        return np.nan

    def link_cut(self):
        return self.outage(LONG_OUTAGE_S if self.rng.random() < 0.15 else OUTAGE_S)

    def link_cut_and_agent_killed(self):
        return self.outage(OUTAGE_S, self.agent.kill)

    def link_cut_and_communicators_killed(self):
        return self.outage(OUTAGE_S, self.agent.communicators().kill)


SURVIVABLE = [
    Faults.agent_frozen,
    Faults.driver_frozen,
    Faults.driver_restarted,
    Faults.sensors_silent,
    Faults.emergency_stop,
    Faults.link_flickers,
    Faults.link_cut,
]
DEADLY = [
    Faults.agent_killed,
    Faults.communicators_killed,
    Faults.communicators_frozen,
    Faults.link_cut_and_agent_killed,
    Faults.link_cut_and_communicators_killed,
]


def soak(seconds, kinds, rng, folder, stops_s):
    end, due, samples = time.monotonic() + seconds, [], []
    with contextlib.closing(Faults(folder, rng)) as faults:
        while time.monotonic() < end or due or not samples:
            due = due or rng.sample(kinds, len(kinds))
            faults.await_motion()
            time.sleep(rng.uniform(0.3, 3 if seconds > SHORT_S else 0.5))
            faults.agent.note_segments()
            samples.append(usage(faults.agent.family()))
            faults.await_motion()
            fault, faults.state["hold"] = due.pop(), True
            print(time.strftime("%X"), fault.__name__, f"at {samples[-1]['MB']:.0f} MB", file=sys.stderr)
            stop_s = fault(faults)
            stops_s[fault.__name__].append(stop_s)
            faults.state["hold"] = False
            if faults.agent.process.returncode:
                faults.agent.check_remains()
                faults.agent = Agent(folder)
        faults.await_motion()
    faults.agent.check_remains()
    check_flat("faults", samples)


def print_table(stops_s):
    print("| Fault | Times | Median to the stop, ms | Worst, ms |\n|---|---:|---:|---:|")
    for name, times in sorted(stops_s.items()):
        after_ms = [1e3 * seconds for seconds in times if seconds > 0]  # or it stood already
        figures = f"{np.median(after_ms):.0f} | {max(after_ms):.0f}" if after_ms else " | "
        print(f"| {name.replace('_', ' ').capitalize()} | {len(times)} | {figures} |", flush=True)


def cycle(count):
    with contextlib.closing(Arm()) as arm:
        samples = []
        for _ in range(count):
            with gymnasium.make("rtrl_ros/Task-v0", config=arm.task()) as env:
                env.reset()
                env.step([1, 1])
            arm.wait_until_stopped()
            arm.commands.clear()
            gc.collect()  # an environment keeps its rings until it is collected
            samples.append(usage([psutil.Process(), *psutil.Process().children()]))
    check_flat(f"{count} cycles", samples)


def run(args):
    set_link("up")
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell has its background jobs ignore the first
        signal.signal(number, signal.default_int_handler)
    stops_s = defaultdict(list)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.ExitStack() as stack:
        os.environ["XDG_STATE_HOME"] = folder
        Path(folder, "shared").write_bytes(bytes(SHARED.itemsize))
        for _ in range(0 if args.no_load else os.cpu_count()):
            spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
            stack.callback(subprocess.Popen([sys.executable, "-c", spin]).kill)
        try:
            # A leak shows only in processes that live long.
            rounds = [SURVIVABLE + DEADLY, SURVIVABLE] if args.seconds > SHORT_S else [SURVIVABLE + DEADLY]
            for kinds in rounds if args.seconds else ():
                if kinds := [kind for kind in kinds if kind.__name__ in args.faults]:
                    soak(args.seconds / len(rounds), kinds, random.Random(args.seed), Path(folder), stops_s)
        finally:
            print_table(stops_s)
        if args.cycles:
            cycle(args.cycles)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600, help="of faults")
    parser.add_argument("--cycles", type=int, default=1000, help="of opening and closing an environment")
    parser.add_argument("--seed", type=int, default=0)
    names = [kind.__name__ for kind in SURVIVABLE + DEADLY]
    parser.add_argument(
        "--faults", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names)
    )
    parser.add_argument("--no-load", action="store_true", help="start no busy processes")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.role:
        command = [*UNSHARE, sys.executable, *sys.argv, "--role", "soak"]
        os.execvpe(command[0], command, os.environ | ANY_NETWORK)
    if args.role != "soak":
        return {"agent": play_agent, "driver": play_driver}[args.role](args.folder)
    try:
        run(args)
    except KeyboardInterrupt:
        sys.exit("interrupted")


if __name__ == "__main__":
    main()
