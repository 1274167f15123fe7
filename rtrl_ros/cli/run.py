"""`rtrl run`: let an agent play episodes of a task, and sum them up."""

import argparse
import contextlib
import itertools
import json
import sys
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from rtrl_ros.cli.options import add_task_arguments, interrupt_on_sigterm, task_config
from rtrl_ros.core.run_stats import RunStats
from rtrl_ros.errors import ConfigError
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.agents import agent_policy
from rtrl_ros.policies.episode import count_steps, play_episode
from rtrl_ros.policies.policy import Policy

if TYPE_CHECKING:
    from rtrl_ros.env import RealTimeEnv

POLICY_HELP = (
    "a folder that `rtrl train` wrote, a kept checkpoint, a .onnx file, ws://HOST:PORT for an openpi server, "
    "MODULE:CALLABLE, `agent` for the task's own, or `random`"
)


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
    agent.add_argument("--policy", metavar="P", help=POLICY_HELP)
    parser.add_argument("--seed", type=int, help="of the first reset")
    add_play_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print only the episodes' figures, as a list")


def add_play_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--record", metavar="DIR", help="write a rosbag to this new folder")
    parser.add_argument(
        "--lockstep", action="store_true", default=None, help="run the simulator inside each step"
    )


@contextlib.contextmanager
def open_env(args: argparse.Namespace) -> Iterator["RealTimeEnv"]:
    from rtrl_ros.env import RealTimeEnv

    interrupt_on_sigterm()
    # What an agent prints must not spoil the JSON.
    with (
        contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout),
        RealTimeEnv(task_config(args, record=args.record, lockstep=args.lockstep)) as env,
    ):
        yield env


def run(args: argparse.Namespace) -> None:
    if args.episodes < 0 or (args.seed or 0) < 0:
        raise ValueError("--episodes and --seed cannot be negative")
    stats = RunStats()
    play = _serve_ros_agent if args.agent == "ros" else _play
    try:
        with open_env(args) as env, contextlib.closing(play(env, args, stats)) as causes:
            env.action_space.seed(args.seed)
            for cause in itertools.islice(causes, args.episodes or None):
                if not args.json:
                    print(f"{stats.progress()}  ended by: {cause}", flush=True)
    finally:
        if args.json:
            print(json.dumps(stats.as_plain()))
        elif stats.episodes:
            print(stats.summary())


def _choose_policy(args: argparse.Namespace, env: "RealTimeEnv") -> Policy:
    if args.policy is not None:
        return load_policy(args.policy, env)
    reference = args.agent or env.config.agent
    if not (reference or env.config.simulated):
        raise ConfigError(
            "this task has no agent of its own. Give --agent module:callable, or `--agent random` if the "
            "robot may move anywhere within its limits"
        )
    return agent_policy(reference or "random", env)


def _play(env: "RealTimeEnv", args: argparse.Namespace, stats: RunStats) -> Generator[str, None, None]:
    """Episodes without end, each as its cause."""
    with _choose_policy(args, env) as policy:
        for seed in itertools.chain([args.seed], itertools.repeat(None)):
            yield play_episode(env, policy, seed, stats)


def _serve_ros_agent(
    env: "RealTimeEnv", args: argparse.Namespace, stats: RunStats
) -> Generator[str, None, None]:
    from rtrl_ros.policies.ros_agent import RosAgentBridge

    with contextlib.closing(RosAgentBridge(env, args.seed)) as bridge:
        print(f"Waiting for a node to call {bridge.reset_service}.", file=sys.stderr, flush=True)
        while True:
            bridge.wait_for_reset()
            yield count_steps(bridge.play(), stats) or "a fault or a reset"
