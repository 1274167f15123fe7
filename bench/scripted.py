"""How often the scripted controller and the scripted demonstrator succeed, and how long they take.

python bench/scripted.py [TASK ...] [--episodes 100] [--live]
"""

import argparse
import time
from collections import Counter

import numpy as np

from rtrl_ros import RealTimeEnv
from rtrl_ros.policies.agents import load_agent
from rtrl_ros.policies.demonstrator import Demonstrator


def measure(env, agent, episodes):
    causes, seconds, resets, steps, began = Counter(), [], [], 0, time.process_time()
    for seed in range(episodes):
        reset_at = time.monotonic()
        observation, info = env.reset(seed=seed)
        resets.append(time.monotonic() - reset_at)
        if isinstance(agent, Demonstrator):
            agent.reset()
        first_step = steps
        while not info["cause"]:
            observation, *_, info = env.step(agent(observation))
            steps += 1
        causes[info["cause"]] += 1
        if info["is_success"]:
            seconds.append((steps - first_step) * env.dt)
    cpu_ms = (time.process_time() - began) / steps * 1e3
    return (
        f"{len(seconds)}/{episodes} in a median of {np.median(seconds or [np.nan]):.1f} s; "
        f"{cpu_ms:.1f} ms of CPU a step; resets of {np.median(resets):.1f} s; {dict(causes)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="*", default=["arm_pick", "arm_pick_camera", "arm_insert", "base_navigate"]
    )
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--live", action="store_true")
    args = parser.parse_args()
    for task in args.tasks:
        with RealTimeEnv(task, lockstep=not args.live) as env:
            agents = {
                "controller": load_agent(env.config.agent, env),
                "demonstrator": Demonstrator(env, seed=0),
            }
            for name, agent in agents.items():
                print(f"{task}, {name}: {measure(env, agent, args.episodes)}", flush=True)


if __name__ == "__main__":
    main()
