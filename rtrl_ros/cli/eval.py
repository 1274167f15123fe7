"""`rtrl eval`: the success rates of policies, from the same seeds."""

import argparse
import contextlib
import json
import sys
from typing import Any

from rtrl_ros.cli.options import add_task_arguments, positive, print_table
from rtrl_ros.cli.run import POLICY_HELP, add_play_arguments, open_env
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.evaluation import Trials, in_turn

_FIRST_SEED = 1_000_000  # far from those that people train and demonstrate with


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument(
        "--policy",
        action="append",
        metavar="P",
        help=f"{POLICY_HELP}. Repeat it to compare several (default: agent)",
    )
    parser.add_argument("--episodes", type=positive, default=20, help="of each policy (default: 20)")
    parser.add_argument(
        "--seed", type=int, default=_FIRST_SEED, help="of the first trial; the others count up from it"
    )
    add_play_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print only the results, as one object")


def run(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise ValueError("--seed cannot be negative")
    policies: list[Trials] = []
    try:
        with open_env(args) as env, contextlib.ExitStack() as stack:
            policies = [
                Trials(name, stack.enter_context(load_policy(name, env))) for name in args.policy or ["agent"]
            ]
            for trials, seed in in_turn(policies, range(args.seed, args.seed + args.episodes)):
                cause = trials.play(env, seed)
                if not args.json:
                    print(f"{trials.name}  {trials.stats.progress()}  ended by: {cause}", file=sys.stderr)
    finally:
        results = [trials.as_plain() for trials in policies]
        if results and args.json:
            print(json.dumps(results[0] if len(results) == 1 else {"policies": results}))
        elif played := [result for result in results if result["episodes"]]:
            print_table([_COLUMNS, *map(_row, played)])


_COLUMNS = "policy", "trials", "success", "95% interval", "mean return", "mean steps", "takeovers", "ended by"


def _row(result: dict[str, Any]) -> list[str]:
    rate, interval = result["success_rate"], result["interval"]
    return [
        result["policy"],
        str(result["episodes"]),
        *((f"{rate:.1%}", f"{interval[0]:.1%} to {interval[1]:.1%}") if interval else ("not known", "")),
        f"{result['mean_return']:.2f}",
        f"{result['mean_steps']:.1f}",
        str(result["takeovers"]),
        ", ".join(f"{cause} {count}" for cause, count in result["causes"].items()),
    ]
