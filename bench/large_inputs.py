"""The commands that read recordings, on large inputs: CPU time and peak memory, start-up included.

    python bench/large_inputs.py [--scale 0.1] [--keep DIR] [CASE ...]

It records a few episodes of `arm_pick_camera` in lock-step, and repeats them to make an hour with two cameras
(3.8 GB), the same as a plain bag, and a night's run of `rtrl train` (12 hours).
"""

import argparse
import json
import multiprocessing
import os
import struct
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from functools import partial
from pathlib import Path

import numpy as np

from rtrl_ros import RealTimeEnv
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.step_file import row_type
from rtrl_ros.policies.demonstrator import Demonstrator
from rtrl_ros.record.bag.metadata import write_metadata
from rtrl_ros.record.bag.reader import STEP_TYPE, Bag
from rtrl_ros.record.bag.step_heads import step_heads
from rtrl_ros.record.bag.writer import BagWriter

TASK, HOUR_STEPS = "arm_pick_camera", 36_000
SEED_STEPS = 1500  # their frames are more than the encoder remembers
NO_UPDATES = "--hyper", "pretraining=0", "--hyper", "updates_per_step=0.001"
RTRL = sys.executable, "-m", "rtrl_ros"


def record_demonstrations(bag):
    """In every third, the gripper never closes."""
    with RealTimeEnv(
        TASK, lockstep=True, episode_steps=50, record={"path": str(bag), "frames": "observed"}
    ) as env:
        steps, seed = 0, 10**12  # so that its bytes are found in a Step
        while steps < SEED_STEPS:
            seed += 1
            (observation, info), agent = env.reset(seed=seed), Demonstrator(env, seed=seed)
            while not info["cause"]:
                action = agent(observation)
                observation, *_, info = env.step([*action[:3], action[3] if seed % 3 else -1])
                steps += 1


def repeat(source, bag, steps, keeps=lambda topic, episode: True, compression="none"):
    """Each round has later times, later episodes and other seeds. Returns the number of rounds."""
    source = Bag(source)
    messages = [(source.topics[name], at, data) for name, _, at, data in source.messages(source.topics)]
    heads = [head for head, _ in step_heads(source)]
    episodes, period_s = heads[-1].episode + 1, source.files[0].contents.end_ns // 10**9 + 2
    rounds = round(steps / (len(heads) - episodes)) or 1
    bag.mkdir(parents=True)
    writer, episode = BagWriter(bag, 0, compression, 1e9), 0
    for number in range(rounds):
        remaining = iter(heads)
        for topic, time_ns, data in messages:
            if topic.type_name == STEP_TYPE:
                head, (seconds,) = next(remaining), struct.unpack_from("<i", data, 4)
                episode, at = head.episode + number * episodes, 24 + len(head.run) + 1  # after the run's id
                data = bytearray(data)
                struct.pack_into("<i", data, 4, seconds + number * period_s)
                struct.pack_into("<Q", data, at := at + (4 - at) % 8, episode)
                at = data.index(struct.pack("<Q", head.seed), at + 16)
                struct.pack_into("<Q", data, at, head.seed + (number << 32))
            if keeps(topic, episode) and not (number and topic.name.endswith("rtrl/task")):
                writer.write(topic, time_ns + number * period_s * 10**9, bytes(data))
    writer.finish()
    write_metadata(bag)
    return rounds


def make_night(run, steps):
    """As `rtrl train` leaves it: after half an hour, one episode in 100 has frames."""
    measure("train", TASK, "--lockstep", "--steps", 1000, "--out", run.path, "--seed", 10**9, *NO_UPDATES)
    (seed,), bag = run.bags(), run.new_bag()

    def keeps(topic, episode):
        return not topic.type_name.endswith("Image") or episode < steps / 2400 or not episode % 100

    rounds = repeat(seed, bag, steps, keeps, "zstd")
    (file,) = seed.glob("steps-*")
    sizes = run.read_manifest().interface
    rows = np.fromfile(file, row_type(*sizes["observations"]["state"], len(sizes["actions"]["low"])))
    with (bag / file.name).open("wb") as copy:
        for _ in range(rounds):
            copy.write(rows.tobytes())
            rows["seed"] += 1 << 32


def measure(*arguments, use=lambda process: None):
    """The CPU seconds of the command and its children, and the peak MB of the largest."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [*RTRL, *map(str, arguments)], stdout=subprocess.PIPE, stderr=log, text=True
        )
        use(process)
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        if status:
            sys.exit(log.read())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def browse(console):
    """List the episodes, look at the last one, and label it."""
    address = urllib.parse.urlsplit(console.stdout.readline().split()[1])

    def ask(path, data=None, **query):
        url, began_s = f"http://{address.netloc}/api/{path}?{address.query}", time.monotonic()
        with urllib.request.urlopen(f"{url}&{urllib.parse.urlencode(query)}", data) as answer:
            print(f"  {path}: {1e3 * (time.monotonic() - began_s):.0f} ms")
            return json.load(answer)

    try:
        last = ask("episodes")[-1]["id"]
        ask("episode", id=last), ask("frames", id=last), ask("episode/success", b"", id=last)
    finally:
        console.terminate()


def cases(folder, scale, out):
    """By name: what makes its input, and the command."""
    seed, hour, plain, dataset = (folder / name for name in ("seed", "hour", "plain", "dataset"))
    night, steps = RunFolder(folder / "night"), HOUR_STEPS * scale
    makers = {
        seed: partial(record_demonstrations, seed),
        hour: lambda: repeat(made(seed), hour, steps),
        plain: lambda: repeat(made(seed), plain, steps, lambda topic, _: "/rtrl/" not in topic.name),
        dataset: lambda: measure("export", made(hour), "--format", "lerobot", "--out", dataset),
        night.path: partial(make_night, night, 12 * steps),
    }

    def made(path):
        if not path.exists():
            maker = multiprocessing.get_context("fork").Process(target=makers[path])
            maker.start()  # a command's peak memory would include this process's
            maker.join()
        return path

    def learn(source):
        return measure(
            "train", TASK, "--lockstep", "--steps", 0, "--from", made(source), "--out", out(), *NO_UPDATES
        )

    return {
        "episodes": lambda: measure("episodes", made(hour)),
        "console": lambda: measure("console", made(hour), "--port", 0, use=browse),
        "episodes-night": lambda: measure("episodes", made(night.path)),
        "console-night": lambda: measure("console", made(night.path), "--port", 0, "--sim", use=browse),
        "export": makers[dataset],
        "from-dataset": partial(learn, dataset),
        "from-bag": partial(learn, hour),
        "from-plain-bag": partial(learn, plain),
        "detector": lambda: measure("detector", made(hour), "--out", out()),
        "resume-night": lambda: measure("train", TASK, "--lockstep", "--resume", made(night.path)),
        "from-night": partial(learn, night.path),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases(Path(), 1, None)))
    parser.add_argument("--scale", type=float, default=1, help="of the inputs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the inputs, to use them again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        known = cases(args.keep or Path(scratch), args.scale, partial(tempfile.mkdtemp, dir=scratch))
        for name in args.cases or known:
            print("{}: {:.1f} s of CPU, {:.0f} MB".format(name, *known[name]()), flush=True)


if __name__ == "__main__":
    main()
