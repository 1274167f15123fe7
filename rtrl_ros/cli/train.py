"""`rtrl train`: learn a policy on a robot, a simulator or a fleet."""

import argparse
import logging
import re
import secrets
import shlex
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from rtrl_ros.cli.options import (
    add_task_arguments,
    interrupt_on_sigterm,
    positive,
    task_config,
    yaml_settings,
)
from rtrl_ros.learn.settings import DEFAULT_STEPS, MAX_SEED

_RUNS = Path("runs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--algo", choices=["sac", "ppo"], help="default: sac, or ppo for discrete actions")
    parser.add_argument(
        "--steps", type=positive, help=f"of the whole run, resumed ones included (default: {DEFAULT_STEPS})"
    )
    parser.add_argument("--out", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    parser.add_argument("--seed", type=int, help="of the weights, the exploration and the resets")
    parser.add_argument(
        "--hyper", action="append", default=[], metavar="KEY=VALUE", help="a hyperparameter, as YAML"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="",
        metavar="DIR",
        help="go on with this run, or that of --out, or the task's latest under runs/",
    )
    parser.add_argument(
        "--from",
        dest="sources",
        action="extend",
        nargs="+",
        default=[],
        metavar="BAG",
        help="also learn from these bags, or from the bags of these runs",
    )
    parser.add_argument(
        "--retries", type=int, default=10, help="how many faults in a row are waited out (default: 10)"
    )
    parser.add_argument(
        "--on-halt",
        metavar="COMMAND",
        help="a shell command to run when a person is needed; the reason is on its stdin and in RTRL_MESSAGE",
    )
    parser.add_argument(
        "--lockstep", action="store_true", default=None, help="train on the simulator as fast as it goes"
    )
    parser.add_argument(
        "--fleet",
        nargs="+",
        metavar="ROBOT",
        help="gather on Ray: a RESOURCE or RESOURCE/NAMESPACE for each robot, or a number of robots",
    )
    parser.add_argument("--ray-address", metavar="HOST:PORT", help="default: start Ray on this host alone")


def run(args: argparse.Namespace) -> None:
    if args.retries < 0 or not 0 <= (args.seed or 0) <= MAX_SEED:
        raise ValueError(f"--retries cannot be negative, and --seed lies between 0 and {MAX_SEED}")
    if args.ray_address and not args.fleet:
        raise ValueError("--ray-address goes with --fleet")
    _require("train", "stable_baselines3", "tensorboard", "matplotlib")
    if args.fleet:
        _require("fleet", "ray")
    from rtrl_ros.env.node import ros_arguments
    from rtrl_ros.learn.fleet.coordinator import Fleet
    from rtrl_ros.learn.folder import RunFolder
    from rtrl_ros.learn.run import Plan, train

    interrupt_on_sigterm()
    erase_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    logging.basicConfig(format=f"{erase_bar}%(message)s")
    config, name = task_config(args, lockstep=args.lockstep), Path(args.task).stem
    if not (config.reward or config.task or config.bounds_penalty):  # as `rtrl init` drafts it
        print(f"every reward will be 0: give {args.task} `reward` terms, or a `task`", file=sys.stderr)
    fleet = Fleet(args.fleet, args.ray_address, config) if args.fleet else None
    folder = _folder(args, name)
    plan = Plan(
        name,
        config,
        RunFolder(folder),
        resume=args.resume is not None,
        steps=args.steps,
        algorithm=args.algo,
        hyper=yaml_settings("--hyper", args.hyper),
        seed=args.seed,
        sources=args.sources,
        retries=args.retries,
        on_halt=args.on_halt,
    )
    train(plan, fleet)
    command = ["rtrl", "run", *_task_words(args), "--policy", str(folder), *ros_arguments()]
    print(f"policy    {shlex.join(command)}")


def _task_words(args: argparse.Namespace) -> list[str]:
    """The arguments that chose the task. Without them, a command might drive another robot."""
    words = [args.task]
    for flag, value in ("dt", args.dt), ("namespace", args.namespace):
        if value is not None:
            words += [f"--{flag}", str(value)]
    for flag, chosen in ("sim", args.sim), ("use-sim-time", args.use_sim_time):
        if chosen is not None:
            words.append(f"--{flag}" if chosen else f"--no-{flag}")
    for setting in args.set:
        words += ["--set", setting]
    return words


def _require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise ValueError(f"this needs {', '.join(missing)}: pip install 'rtrl_ros[{extra}]'")


def _folder(args: argparse.Namespace, name: str) -> Path:
    if args.resume and args.out and Path(args.resume).resolve() != Path(args.out).resolve():
        raise ValueError("a run is resumed in its own folder: leave out --out")
    if given := args.resume or args.out:
        return Path(given)
    if args.resume is None:
        # The tail keeps apart seeds that are started in the same second.
        return _RUNS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    pattern = re.compile(rf"{re.escape(name)}-\d{{8}}-\d{{6}}-\w{{4}}")
    runs = [file.parent for file in _RUNS.glob("*/run.json") if pattern.fullmatch(file.parent.name)]
    if not runs:
        raise ValueError(f"there is no run of {name} under {_RUNS}/ to resume: give --resume DIR")
    return max(runs)
