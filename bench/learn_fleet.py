"""Steps a second that one servo and four gather, on a Ray cluster of two nodes on this host."""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test/support"))

from learn_support import Training
from two_hosts import TwoHosts

STEPS_A_ROBOT = 1000


def steps_a_second(hosts, robots):
    """Over the last three quarters of a run, by when all robots have joined."""
    with tempfile.TemporaryDirectory() as folder:
        options = ("--fleet", robots, "--ray-address", hosts.address, "--steps", robots * STEPS_A_ROBOT)
        training = Training(Path(folder), "dxl_reacher", *options, "--seed", 0, env=hosts.env)
        if training.process.wait():
            sys.exit(training.log)
        history = training.run.read_history()
        steps, times = np.array([(row.step, row.unix_time) for row in history[len(history) // 4 :]]).T
        late = re.search(r"^late +(.*)", training.log, re.MULTILINE)[1]
        return np.polyfit(times - times[0], steps, 1)[0], late  # a slope, since episodes end in bursts


if __name__ == "__main__":
    with contextlib.closing(TwoHosts({"robot": 2}, {"robot": 2})) as hosts:
        results = {robots: steps_a_second(hosts, robots) for robots in (1, 4)}
    print("servos  steps/s  against one  late")
    for robots, (rate, late) in results.items():
        print(f"{robots:6}  {rate:7.1f}  {rate / results[1][0]:11.2f}  {late}")
