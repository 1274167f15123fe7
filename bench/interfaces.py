"""Reaction, jitter and CPU through each way of running a task, beside bare DDS on the same robot.

python bench/interfaces.py [--seconds 5] [--rounds 3] [NAME ...]
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np

import rtrl_ros
from rtrl_ros.tools.bench import Figures, Scenario, measure, table


class Reach(rtrl_ros.Task):
    """Every hook is in use, and does about what a user's would."""

    def observe(self, sensors):
        return sensors["state_0"].position

    def evaluate(self, sensors):
        return -np.linalg.norm(sensors["state_0"].position - 0.5), False

    def actuate(self, action, sensors):
        return {"arm": action * 1.0}


USUAL, CAMERA = Scenario(), Scenario(dt=0.02, cameras=1)
SCENARIOS = {
    "500 Hz, 10 ms, 6 joints": USUAL,
    "multithread": replace(USUAL, settings={"run_mode": "multithread"}),
    "multiprocess": replace(USUAL, settings={"run_mode": "multiprocess"}),
    "busy_loop": replace(USUAL, settings={"busy_loop": True}),
    "on one CPU": replace(USUAL, settings={"cpus": [0]}),
    "a Python Task": replace(USUAL, settings={"task": f"{__file__}:Reach"}),
    "a Step listener": replace(USUAL, listener=True),
    "recording": replace(USUAL, settings={"record": None}),
    "60 joints": replace(USUAL, joints=60),
    "20 sensors": replace(USUAL, sensors=20),
    "window of 1,000": replace(USUAL, window=1000),
    "nested messages": replace(USUAL, odometry=True),
    "2 kHz, 1 ms": Scenario(2000, 0.001),
    "30 Hz, 40 ms": Scenario(30, 0.04),
    "640×480 camera, 20 ms": CAMERA,
    "the same, recording": replace(CAMERA, settings={"record": None}),
    "the same, multiprocess": replace(CAMERA, settings={"run_mode": "multiprocess"}),
    "two 1280×720 cameras": replace(CAMERA, cameras=2, frame=(720, 1280)),
    "the same, at 84×84": replace(CAMERA, cameras=2, frame=(720, 1280), observed_frame=(84, 84)),
}


def one_round(scenario, seconds):
    with tempfile.TemporaryDirectory() as folder:
        if "record" in scenario.settings:
            scenario = replace(scenario, settings={"record": f"{folder}/bag"})
        ours = measure(scenario, "rtrl_ros", seconds)
    return ours, measure(replace(scenario, odometry=False, listener=False), "bare DDS", seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="parts of the scenarios' names")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rows = {}
    for name, scenario in SCENARIOS.items():
        if any(part in name for part in args.names):
            ours, bare = np.median([one_round(scenario, args.seconds) for _ in range(args.rounds)], axis=0)
            rows |= {name: Figures(*ours), f"{name}: bare DDS": Figures(*bare)}
    print(table(rows))
