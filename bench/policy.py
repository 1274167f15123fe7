"""How much later a trained 64 × 64 policy reacts than a scripted agent, as the robot sees it.

python bench/policy.py [--rate 125] [--dt 0.04] [--seconds 3] [--rounds 1] [td3 sac ppo]

Each round runs `rtrl train`, with its learner at work and its recording, then `rtrl run --agent` and
`rtrl run --policy`. The reaction must be shorter than the sensor's period.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np

from rtrl_ros.ros.context import LOCAL_DISCOVERY
from rtrl_ros.system.process import Child
from rtrl_ros.tools.bench import Scenario

SCRIPTED = "import numpy as np\n\ndef act(observation):\n    return np.clip(0.5 - observation, -1, 1)\n"
WARM_UP_STEPS = 12
# So that each learner is at work from the warm-up on
EAGER = {"td3": "learning_starts=8", "sac": "learning_starts=8", "ppo": "n_steps=32"}
# Prints whether the command's own process has imported torch.
RTRL = (
    "import sys; from rtrl_ros.cli import main; code = main(); print('torch' in sys.modules); sys.exit(code)"
)


def reactions_us(scenario, folder, *arguments):
    """Of one command of `rtrl` on a robot of its own, and whether it imported torch."""
    namespace = f"/bench_{secrets.token_hex(4)}"
    task = scenario.task(namespace)
    task["actuators"]["arm"] |= {"low": [-1] * 6, "high": [2] * 6}  # so that no action is 0, like a stop
    (folder / "task.yaml").write_text(json.dumps(task))
    settings = {"scenario": asdict(scenario), "namespace": namespace, "rate_hz": scenario.rate_hz}
    with tempfile.TemporaryFile() as log:
        with closing(Child("rtrl_ros.tools.bench.robot", settings, [log.fileno()], env=LOCAL_DISCOVERY)):
            done = subprocess.run(
                [sys.executable, "-c", RTRL, arguments[0], "task.yaml", *map(str, arguments[1:])],
                cwd=folder,
                env=os.environ | LOCAL_DISCOVERY,
                capture_output=True,
                text=True,
            )
        if done.returncode:
            sys.exit(done.stderr)
        sent_ns, arrived_ns = np.array(json.loads(os.pread(log.fileno(), 1 << 28, 0))).T
    return list((arrived_ns - sent_ns)[WARM_UP_STEPS:] / 1e3), done.stdout.split()[-1] == "True"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=list(EAGER))
    parser.add_argument("--rate", type=float, default=125)
    parser.add_argument("--dt", type=float, default=0.04)
    parser.add_argument("--seconds", type=float, default=3, help="of each command")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    steps = WARM_UP_STEPS + round(args.seconds / args.dt)
    task = {"episode_steps": steps, "observation": [{"value": "state_0.position", "scale": 1e-4}]}
    scenario = Scenario(args.rate, args.dt, echoes=False, settings=task)
    reactions, imports_torch = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "scripted.py").write_text(SCRIPTED)
        for name in args.algorithms * args.rounds:
            run, hyper = secrets.token_hex(4), ("--hyper", "layers=[64, 64]", "--hyper", EAGER[name])
            for row, command in {
                f"rtrl train, {name}": ("train", "--algo", name, "--steps", steps, "--out", run, *hyper),
                "scripted": ("run", "--agent", "scripted.py:act"),
                f"rtrl run, {name}": ("run", "--policy", run),
            }.items():
                measured, imports_torch[row] = reactions_us(scenario, Path(scratch), *command)
                reactions[row] += measured
    print(f"{'':<17}{'median µs':>10}{'later':>7}{'p95 µs':>8}  torch")
    for row in sorted(reactions, key=lambda row: (row != "scripted", row)):
        median, p95 = np.percentile(reactions[row], [50, 95])
        later = median / np.median(reactions["scripted"]) - 1
        print(f"{row:<17}{median:>10.0f}{later:>+7.0%}{p95:>8.0f}  {'yes' if imports_torch[row] else 'no'}")


if __name__ == "__main__":
    main()
