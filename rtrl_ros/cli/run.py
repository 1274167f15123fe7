"""`rtrl run`: let an agent play episodes of a task, and sum them up."""

import argparse
import contextlib
import itertools
import json
import sys
import time
from typing import TYPE_CHECKING

from rtrl_ros.cli.options import add_task_arguments, interrupt_on_sigterm, require_extra, task_config
from rtrl_ros.core.run_stats import RunStats
from rtrl_ros.errors import ConfigError
from rtrl_ros.system.progress import ProgressLine

if TYPE_CHECKING:
    from rtrl_ros.env import RealTimeEnv
    from rtrl_ros.policies.agents import Agent


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--episodes", type=int, default=1, help="how many; 0 runs until Ctrl-C (default: 1)")
    agent = parser.add_mutually_exclusive_group()
    agent.add_argument(
        "--agent",
        metavar="MODULE:CALLABLE",
        help="a function from observation to action, also as FILE.py:CALLABLE; `random`; or `ros` "
        "for another ROS node (default: the task's own agent)",
    )
    agent.add_argument("--policy", metavar="DIR", help="a folder that `rtrl train` wrote")
    parser.add_argument("--seed", type=int, help="of the first reset")
    parser.add_argument("--record", metavar="DIR", help="write a rosbag to this new folder")
    parser.add_argument(
        "--lockstep", action="store_true", default=None, help="run the simulator inside each step"
    )
    parser.add_argument("--json", action="store_true", help="print only the episodes' figures, as a list")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.env import RealTimeEnv

    if args.episodes < 0 or (args.seed or 0) < 0:
        raise ValueError("--episodes and --seed cannot be negative")
    interrupt_on_sigterm()
    stats = RunStats()
    try:
        # What an agent prints must not spoil the JSON.
        with (
            contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout),
            RealTimeEnv(task_config(args, record=args.record, lockstep=args.lockstep)) as env,
        ):
            env.action_space.seed(args.seed)
            if args.agent == "ros":
                _serve_ros_agent(env, args, stats)
            else:
                _play(env, _choose_agent(args, env), args, stats)
    finally:
        if args.json:
            print(json.dumps(stats.as_plain()))
        elif stats.episodes:
            print(stats.summary())


def _choose_agent(args: argparse.Namespace, env: "RealTimeEnv") -> "Agent":
    from rtrl_ros.policies.agents import Random, load_agent

    if args.policy:
        require_extra("train", "stable_baselines3")
        from rtrl_ros.learn.policy import load_policy

        return load_policy(args.policy, env)
    reference = args.agent or env.config.agent
    if reference == "random" or (not reference and env.config.simulated):
        return Random(env)
    if not reference:
        raise ConfigError(
            "this task has no agent of its own. Give --agent module:callable, or `--agent random` if the "
            "robot may move anywhere within its limits"
        )
    return load_agent(reference, env)


def _play(env: "RealTimeEnv", agent: "Agent", args: argparse.Namespace, stats: RunStats) -> None:
    for episode in range(args.episodes) if args.episodes else itertools.count():
        observation, info = env.reset(seed=None if episode else args.seed)
        stats.begin_episode()
        stepped_at = time.monotonic()
        with contextlib.closing(ProgressLine()) as line:
            while not info["cause"]:
                env.act(agent(observation))
                if line.due:  # here it delays no command
                    line.show(stats.progress())
                observation, reward, _, _, info = env.sense_wait()
                began_at, stepped_at = stepped_at, time.monotonic()
                stats.add_step(reward, info, stepped_at - began_at)
        if not args.json:
            print(f"{stats.progress()}  ended by: {info['cause']}", flush=True)


def _serve_ros_agent(env: "RealTimeEnv", args: argparse.Namespace, stats: RunStats) -> None:
    from rtrl_ros.policies.ros_agent import RosAgentBridge

    with contextlib.closing(RosAgentBridge(env, args.seed)) as bridge:
        print(f"Waiting for a node to call {bridge.reset_service}.", file=sys.stderr, flush=True)
        for _ in range(args.episodes) if args.episodes else itertools.count():
            bridge.wait_for_reset()
            stats.begin_episode()
            stepped_at, cause = time.monotonic(), ""
            for _, reward, _, _, info in bridge.play():
                began_at, stepped_at, cause = stepped_at, time.monotonic(), info["cause"]
                stats.add_step(reward, info, stepped_at - began_at)
            if not args.json:
                print(f"{stats.progress()}  ended by: {cause or 'a fault or a reset'}", flush=True)
