"""`rtrl collect`: record demonstrations into a folder, with one bag for each start."""

import argparse
import itertools
import secrets
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rtrl_ros.cli.options import add_task_arguments, interrupt_on_sigterm, positive, task_config
from rtrl_ros.core.run_stats import RunStats
from rtrl_ros.errors import ConfigError
from rtrl_ros.policies.agents import Agent, agent_policy
from rtrl_ros.policies.demonstrator import Demonstrator
from rtrl_ros.policies.episode import play_episode
from rtrl_ros.policies.verdict_keys import KEYS_HELP

if TYPE_CHECKING:
    from rtrl_ros.config import TaskConfig
    from rtrl_ros.env import RealTimeEnv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder of the demonstrations")
    parser.add_argument(
        "--episodes", type=positive, default=20, help="how many DIR is to hold in the end (default: 20)"
    )
    parser.add_argument("--resume", action="store_true", help="add to those that DIR holds already")
    parser.add_argument(
        "--agent",
        metavar="A",
        help="who demonstrates in place of a person: `scripted` for the task's own agent with a person's "
        "delays and noise, or MODULE:CALLABLE",
    )
    parser.add_argument(
        "--lockstep", action="store_true", default=None, help="with --agent: simulate as fast as it goes"
    )
    parser.add_argument("--seed", type=int, help="episode n is reset with this seed + n")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.env import RealTimeEnv
    from rtrl_ros.record.demonstrations import Demonstrations

    if (args.seed or 0) < 0:
        raise ValueError("--seed cannot be negative")
    config = task_config(args, lockstep=args.lockstep)
    _check_who_drives(config, args)
    folder = Demonstrations(Path(args.out).expanduser())
    if not (args.resume or folder.is_empty):
        raise ValueError(f"{args.out} is not empty: add to it with --resume, or name a new folder")
    record = (config.record.model_dump() if config.record else {}) | {"path": folder.new_bag}
    env = RealTimeEnv(config, record=record)
    interrupt_on_sigterm()
    folder.take_stock()
    folder.check_fit(env.task)
    try:
        with env:
            _collect(env, args, len(folder.kept), len(folder.summaries))
    finally:
        folder.finish()
        if folder.summaries:
            kept, successes = len(folder.kept), sum(bool(episode.success) for episode in folder.kept)
            print(f"{args.out} holds {kept} of {args.episodes} demonstrations, and {successes} succeeded.")
            if kept < args.episodes:
                print("To go on, give the same command with --resume.")
            else:
                print(f"See them with: rtrl episodes {shlex.quote(args.out)}")


def _check_who_drives(config: "TaskConfig", args: argparse.Namespace) -> None:
    if args.agent:
        return
    scripted = "`--agent scripted`" if config.agent else "an --agent"
    if config.lockstep:
        raise ConfigError(f"a person cannot drive in lock-step: give {scripted}, or run in real time")
    if not (config.teleop and config.teleop.controls):
        raise ConfigError(
            f"{args.task} has no `teleop` with an `action`: add one (see docs/demonstrations.md), "
            f"or give {scripted}"
        )


def _collect(env: "RealTimeEnv", args: argparse.Namespace, kept: int, recorded: int) -> None:
    first_seed = secrets.randbits(32) if args.seed is None else args.seed
    agent_for, stats = _agents(env, args.agent), RunStats()
    if kept < args.episodes and not args.agent:
        assert env.config.teleop
        buttons = [f"{key} is {field}" for key, field in env.config.teleop.buttons.items()]
        _say(f"Listening on {env.config.teleop.topic}" + (f": {', '.join(buttons)}." if buttons else "."))
        _say(f"Keys: {KEYS_HELP}, Ctrl-C to stop.")
    for number in itertools.count(recorded + 1):
        if kept >= args.episodes:
            return
        seed = first_seed + number
        if not args.agent:
            _say(f"Episode {number} begins when the robot has been reset and you move.")
        options = {} if args.agent else {"demonstration": True}
        cause = play_episode(env, agent_for(seed), seed, stats, options, keys=True)
        env.flush()  # what is counted on the screen outlives a kill
        kept += cause != "discard"
        steps = stats.episodes[-1].steps
        print(f"{kept}/{args.episodes} kept  episode {number}  steps {steps}  ended by: {cause}", flush=True)


def _agents(env: "RealTimeEnv", name: str | None) -> Callable[[int], Agent]:
    """A function from an episode's seed to its agent. A person's action needs no agent's."""
    if name == "scripted":
        return lambda seed: Demonstrator(env, seed=seed)
    agent = agent_policy(name, env) if name else lambda observation: None
    return lambda seed: agent


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
