"""arm_pick_camera in lock-step: the encoder, the success detector, and learning from both.

    python bench/cameras.py encoders FOLDER   cloning on the frozen encoder, and on a network from scratch
    python bench/cameras.py detector FOLDER   the detector on new near misses and new successes
    python bench/cameras.py learning FOLDER   `rtrl train`, rewarded by the detector

FOLDER keeps each seed's bags, detector and runs. The simulator's own cube judges every trial.
"""

import argparse
import json
import time
from collections import Counter
from functools import partial
from pathlib import Path

import near_misses
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rtrl_ros import RealTimeEnv
from rtrl_ros.cli import main as rtrl
from rtrl_ros.config import load_config
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.demonstrator import Demonstrator
from rtrl_ros.record import episodes
from rtrl_ros.vision.encoder import load_encoder

TASK, CAMERAS = "arm_pick_camera", ("wrist", "front")
DEMONSTRATIONS, NEAR_MISSES, STEPS = 20, 24, 3000
FIRST_TRIAL_SEED = 1_000_000
CONFIG = load_config(TASK).as_plain()
HEIGHT = "cube.pose.position[2]"
simulated = partial(RealTimeEnv, TASK, lockstep=True)


def play(env, agent, seed):
    """The observations of an episode, and whether it succeeded."""
    observation, info = env.reset(seed=seed)
    observations = [observation]
    while not info["cause"]:
        observation, *_, info = env.step(agent(observation))
        observations.append(observation)
    return observations, info["is_success"]


def try_out(env, agent, trials):
    played = (play(env, agent, FIRST_TRIAL_SEED + trial) for trial in range(trials))
    seconds = [(len(observations) - 1) * env.dt for observations, success in played if success]
    return f"{len(seconds)}/{trials} in a median of {np.median(seconds or [np.nan]):.1f} s"


def demonstrations(folder, seed):
    if not (bag := folder / "demos").exists():
        with simulated(record={"path": str(bag), "frames": "observed"}) as env:
            for number in range(1000 * seed, 1000 * seed + DEMONSTRATIONS):
                play(env, Demonstrator(env, seed=number), number)
    return bag


def signals(folder, seed):
    """The task's signals, and `done` from a detector of this seed's own."""
    if not (detector := folder / "detector").exists():
        near_misses.record(folder / "misses", NEAR_MISSES, 1000 * seed + 500)
        bags, began = [demonstrations(folder, seed), folder / "misses"], time.process_time()
        rtrl(["detector", *map(str, bags), "--out", str(detector)])
        print(f"the detector took {time.process_time() - began:.1f} s of CPU")
    return CONFIG["signals"] | {"done": {"detector": str(detector)}}


class FromScratch(nn.Module):
    """Three convolutions at half the size, and a spatial softmax. Training shifts the pictures a little."""

    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 16, 5, 2, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()
        self.layers = nn.Sequential(*layers, nn.Conv2d(32, 32, 3, 1, 1))

    def forward(self, pictures):
        if self.training:
            top, left = torch.randint(3, (2,))
            pictures = functional.pad(pictures, [1] * 4, "replicate")[..., top : top + 64, left : left + 64]
        weights = self.layers(pictures).flatten(2).softmax(2).unflatten(2, (16, 16))
        places = torch.linspace(-3, 3, 16)
        return torch.cat([weights.sum(2) @ places, weights.sum(3) @ places], 1)

    @staticmethod
    def prepare(frame):
        return functional.avg_pool2d(torch.tensor(frame).permute(2, 0, 1) / 64 - 2, 2).numpy()


def clone(shown, prepare, make_eye):
    """An agent after 1,000 updates. `prepare` runs once a frame, and each camera's eye is trained."""

    def inputs(observation):
        return [observation["state"], *(prepare(observation[name]) for name in CAMERAS)]

    def forward(*columns):
        columns = [(x - mean) * scale for x, (mean, scale) in zip(columns, units, strict=True)]
        return torch.cat([eye(x) for eye, x in zip(eyes, columns, strict=True)], 1).clamp(-5, 5)

    rows = [
        inputs({k: v[step] for k, v in it.observations.items()}) for it in shown for step in range(len(it))
    ]
    data = [torch.tensor(np.array(column)) for column in zip(*rows, strict=True)]
    actions = torch.tensor(np.concatenate([it.actions for it in shown]))
    units = [(x.mean(0), 1 / (x.std(0) + 1e-6)) if x.ndim == 2 else (0, 1) for x in data]
    eyes = nn.ModuleList([nn.Identity(), *(make_eye() for _ in CAMERAS)])
    size = forward(*(x[:1] for x in data)).shape[1]
    head = nn.Sequential(
        nn.Linear(size, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 4), nn.Tanh()
    )
    optimizer = torch.optim.Adam([*eyes.parameters(), *head.parameters()], 1e-3, fused=True)
    began = time.process_time()
    for batch in torch.randint(len(actions), (1000, 64)):
        optimizer.zero_grad()
        functional.mse_loss(head(forward(*(x[batch] for x in data))), actions[batch]).backward()
        optimizer.step()
    print(f"{time.process_time() - began:.1f} ms of CPU an update", end="; ")
    eyes.eval()
    return lambda it: head(forward(*(torch.tensor(x[None]) for x in inputs(it))))[0].detach().numpy()


def encoders(folder, seed, args):
    shown, encoder = list(episodes(demonstrations(folder, seed))), load_encoder()
    frames, began = np.concatenate([it.observations["wrist"] for it in shown]), time.process_time()
    encoder.of_cameras(frames)
    print(f"the encoder takes {1e3 * (time.process_time() - began) / len(frames):.2f} ms of CPU a frame")
    with simulated() as env:
        for name, *kind in (
            ("frozen", encoder, nn.Identity),
            ("from scratch", FromScratch.prepare, FromScratch),
        ):
            torch.manual_seed(seed)
            print(f"{name}: {try_out(env, clone(shown, *kind), args.trials)}", flush=True)


def detector(folder, seed, args):
    watched = {"signals": signals(folder, seed), "observation": [*CONFIG["observation"], HEIGHT, "done"]}
    failed, passed, first = Counter(), [], FIRST_TRIAL_SEED + 1000 * seed
    with simulated(episode_steps=near_misses.STEPS, **watched) as env:
        for number in range(first, first + args.trials):
            observations, *_, infos = zip(*near_misses.play(env, number), strict=True)
            if not infos[-1]["is_success"]:
                failed[kind := near_misses.kind_of(number)] += 1
                passed += [
                    f"{kind}, {100 * it['state'][-2]:.1f} cm" for it in observations if it["state"][-1] > 0.5
                ][:1]
    print(f"{len(passed)} of {failed.total()} failures passed: {passed}; {dict(failed)}", flush=True)
    with simulated(ends=detected(), **watched) as env:
        played = (play(env, Demonstrator(env, seed=it), it) for it in range(first, first + args.trials // 4))
        heights = [observations[-1]["state"][-2] for observations, success in played if success]
    print(f"{len(heights)} of {args.trials // 4} demonstrations were detected, {spread(heights)}", flush=True)


def rewarded_by_the_detector(folder, seed):
    keys = {"signals": signals(folder, seed), "ends": detected()}
    return [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]


def learning(folder, seed, args):
    common = [TASK, "--lockstep", "--seed", seed, "--from", demonstrations(folder, seed)]
    common += rewarded_by_the_detector(folder, seed)
    runs = {"cloning": ["--steps", 0, "--hyper", "reinforcement=0"], "learning": ["--steps", args.steps]}
    for name, options in runs.items():
        rtrl(list(map(str, ["train", *common, *options, "--out", folder / name])))
        with simulated() as env, load_policy(folder / name, env) as policy:
            print(f"{name}: {try_out(env, policy, args.trials)}", flush=True)
    sensors = {name: it for name, it in CONFIG["sensors"].items() if name not in CAMERAS}
    truth = CONFIG | {"sensors": sensors, "observation": [HEIGHT], "ends": {}}
    rewarded = [it.number for it in episodes(folder / "learning") if it.success]
    heights = [it.observations[-1, 0] for it in episodes(folder / "learning", truth, numbers=rewarded)]
    print(f"{len(heights)} training episodes were rewarded, {spread(heights)}", flush=True)


def detected():
    return {"detected": {"value": "done", "above": 0.5, "success": True, "reward": 1}}


def spread(heights_m):
    least, median, most = 100 * np.quantile(heights_m or [np.nan], [0, 0.5, 1])
    return f"with the cube from {least:.1f} to {most:.1f} cm high, in the median {median:.1f}"


def main():
    parts = {part.__name__: part for part in (encoders, detector, learning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[70, 71, 72])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--steps", type=int, default=STEPS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    for seed in args.seeds:
        print(f"seed {seed}")
        parts[args.part](args.folder.absolute() / str(seed), seed, args)


if __name__ == "__main__":
    main()
