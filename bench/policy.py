"""How much later a trained 64 × 64 policy reacts than a scripted agent, in `rtrl run` and `rtrl train`.

`rtrl train` records, as it always does, and its learner is at work. The ONNX file is the same run's.
"""

import subprocess
from contextlib import ExitStack

import turns
from turns import RTRL, SCRIPTED, Subject

EAGER = {"td3": "learning_starts=8", "sac": "learning_starts=8", "ppo": "n_steps=32"}
TASK = "task.yaml", "--set", "observation=[{value: state_0.position, scale: 0.0001}]"

if __name__ == "__main__":
    parser = turns.parser(__doc__, dt=0.04)
    parser.add_argument("algorithm", nargs="?", choices=EAGER, default="td3")
    args = parser.parse_args()
    name = args.algorithm
    with ExitStack() as stack:
        scripted, recorded, run, onnx, train = (
            stack.enter_context(Subject(args.rate, args.dt)) for _ in range(5)
        )
        hyper = "--hyper", "layers=[64, 64]", "--hyper", EAGER[name]
        train.start(*RTRL, "train", *TASK, "--algo", name, "--steps", 1_000_000, "--out", "run", *hyper)
        scripted.start(*SCRIPTED, *TASK[1:])
        recorded.start(*SCRIPTED, *TASK[1:], "--record", "bag")
        train.wait_until_driven()
        run.start(*RTRL, "run", *TASK, "--policy", train.folder / "run")
        subprocess.run([*RTRL, "export", "run", "--format", "onnx"], cwd=train.folder, check=True)
        onnx.start(*RTRL, "run", *TASK, "--policy", train.folder / "run/policy.onnx")
        subjects = {"scripted": scripted, "scripted, recording": recorded}
        subjects |= {f"rtrl run, {name}": run, "rtrl run, ONNX": onnx, f"rtrl train, {name}": train}
        turns.take_turns(subjects.values(), args.turns)
        for row, subject in subjects.items():
            has_torch = any("libtorch" in it.path for it in subject.commands[0].memory_maps())
            memory_mb = subject.commands[0].memory_info().rss / 1e6
            print(f"{row}: the agent's process has {memory_mb:.0f} MB, {'with' if has_torch else 'no'} torch")
        turns.print_reactions(subjects)
