"""How much of the way from a random policy to the scripted one `rtrl train` gets, live.

    python bench/learn.py [--runs DIR] [--picture FILE]

It trains the seeds of a task side by side, unless DIR has their runs already: 25 minutes in all.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rtrl_ros import RealTimeEnv
from rtrl_ros.learn.curve import plot_returns, running_mean
from rtrl_ros.learn.folder import RECENT_EPISODES, RunFolder
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.agents import Random, load_agent

BUDGETS = {"dxl_reacher": 5000, "ur_reacher2": 15_000}
SEEDS = (0, 1, 2)
LEARNED = 0.9


def train(task, folders):
    command = [sys.executable, "-m", "rtrl_ros", "train", task, "--steps", str(BUDGETS[task])]
    runs = [
        subprocess.Popen([*command, "--seed", str(seed), "--out", folder], stdout=2)
        for seed, folder in zip(SEEDS, folders, strict=True)
        if not folder.exists()
    ]
    if any([run.wait() for run in runs]):  # noqa: C419 - wait for all
        sys.exit("a run failed")


def mean_return(env, agent, episodes=200):
    """Over the same targets for every agent."""
    total = 0.0
    for seed in range(episodes):
        observation, info = env.reset(seed=1000 + seed)
        while not info["cause"]:
            observation, reward, _, _, info = env.step(agent(observation))
            total += reward
    return total / episodes


def judge(task, folders, axes):
    with RealTimeEnv(task, lockstep=True) as env:
        env.action_space.seed(0)
        random, scripted = mean_return(env, Random(env)), mean_return(env, load_agent(env.config.agent, env))
        finals = [mean_return(env, load_policy(folder, env)) for folder in folders]
    goal = random + LEARNED * (scripted - random)
    print(f"{task}: random {random:.2f}, scripted {scripted:.2f}, learned from {goal:.2f}")
    print("  seed  learned at step  minutes  last live episodes  final policy, in lock-step")
    for seed, folder, final in zip(SEEDS, folders, finals, strict=True):
        history = RunFolder(folder).read_history()
        means = running_mean(history)
        reached = [history[i] for i in np.flatnonzero(means >= goal) if i + 1 >= RECENT_EPISODES]
        when = f"{'never':>15}{'':9}"
        if reached:
            when = f"{reached[0].step:15}  {(reached[0].unix_time - history[0].unix_time) / 60:7.1f}"
        live, last = (f"{x:.2f} ({(x - random) / (scripted - random):.0%})" for x in (means[-1], final))
        print(f"  {seed:4}  {when}  {live:>18}  {last:>26}")
        plot_returns(axes, history, f"seed {seed}")
    for name, level, style in ("scripted", scripted, "-"), ("learned", goal, "--"), ("random", random, ":"):
        axes.axhline(level, color="black", linestyle=style, linewidth=1, label=name)
    axes.set_title(f"{task}, simulated, in real time")
    axes.legend(loc="lower right", ncols=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/bench"))
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    figure = Figure((11, 4), layout="constrained")
    for task, axes in zip(BUDGETS, figure.subplots(1, len(BUDGETS)), strict=True):
        folders = [args.runs / f"{task}-{seed}" for seed in SEEDS]
        train(task, folders)
        judge(task, folders, axes)
    figure.savefig(args.picture or args.runs / "learning.png", dpi=110)


if __name__ == "__main__":
    main()
