"""The rows of `learn_targets.py` and `cameras.py` once more, live and through the commands that users type.

    python bench/learn.py FOLDER [ROW ...] [--seed 80]

Demonstrations and training run in real time, and nobody takes over. The 100 trials run in lock-step.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import cameras
from learn_targets import FIRST_TRIAL_SEED, ROWS, Drifting, Row

from rtrl_ros.learn.folder import RunFolder

LIVE_ROWS = {name: ROWS[name] for name in ("pick", "insert", "base", "navigate", "servo", "arm")}
LIVE_ROWS["camera"] = Row(cameras.TASK, (cameras.STEPS,), cameras.DEMONSTRATIONS)
base = Drifting(ROWS["base"].base_drift)


def rtrl(*arguments):
    command = [sys.executable, "-m", "rtrl_ros", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(name, row, folder, seed):
    run, demos, options, trial_options = folder / "run", folder / "demos", [], []
    if row.demonstrations:
        rtrl("collect", row.task, "--agent", "scripted", "--episodes", row.demonstrations, "--out", demos)
        options += ["--from", demos]
    if row.base_drift:
        options += ["--base", f"{__file__}:base"]
        trial_options += ["--set", f"agent={__file__}:base"]
    if name == "camera":
        options += cameras.rewarded_by_the_detector(folder, seed)
    print(rtrl("train", row.task, "--steps", row.steps[-1], "--seed", seed, "--out", run, *options))
    first, *_, last = RunFolder(run).read_history()
    minutes = (last.unix_time - first.unix_time) / 60 * last.step / (last.step - first.step)
    trial_options += ["--lockstep", "--json", "--episodes", 100, "--seed", FIRST_TRIAL_SEED]
    result = json.loads(rtrl("eval", row.task, "--policy", run, *trial_options))
    del result["trials"]
    print(f"{name}: after {minutes:.1f} minutes, with resets: {result}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps the demonstrations and the runs")
    parser.add_argument("rows", nargs="*", default=list(LIVE_ROWS), help=", ".join(LIVE_ROWS))
    parser.add_argument("--seed", type=int, default=80)
    args = parser.parse_args()
    for name in args.rows:
        measure(name, LIVE_ROWS[name], args.folder.absolute() / f"{name}-{args.seed}", args.seed)


if __name__ == "__main__":
    main()
