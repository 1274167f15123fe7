"""`rtrl train`: learn a policy on a robot, a simulator or a fleet."""

import argparse
import json
import logging
import re
import secrets
import shlex
import sys
import time
from pathlib import Path

from rtrl_ros.cli.options import (
    add_encoder_argument,
    add_task_arguments,
    interrupt_on_sigterm,
    task_overrides,
    yaml_settings,
)
from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.learn.algorithms import algorithm_names
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.resolved_task import ResolvedTask, task_of_bags
from rtrl_ros.learn.settings import DEFAULT_STEPS, MAX_SEED, MAX_STEPS
from rtrl_ros.system.extras import require_extra
from rtrl_ros.system.progress import ERASE_LINE

_RUNS = Path("runs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--algo", choices=algorithm_names(), help="default: td3, or ppo for discrete actions")
    parser.add_argument(
        "--steps",
        type=int,
        help=f"of the whole run, resumed ones included; 0 learns only --from (default: {DEFAULT_STEPS})",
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
        "--change-task", action="store_true", help="resume though the task differs from the run's own"
    )
    parser.add_argument(
        "--from",
        dest="sources",
        action="extend",
        nargs="+",
        default=[],
        metavar="BAG",
        help="demonstrations to learn from: bags, LeRobot datasets, or other runs",
    )
    parser.add_argument("--base", metavar="POLICY", help="learn a bounded correction to this fixed policy")
    add_encoder_argument(parser)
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
    if not 0 <= (args.steps or 0) <= MAX_STEPS:
        raise ValueError(f"--steps lies between 0 and {MAX_STEPS}")
    if args.base and args.fleet:
        raise ValueError("a fleet's hosts have no copy of a --base policy: leave out one of the two")
    if args.ray_address and not args.fleet:
        raise ValueError("--ray-address goes with --fleet")
    require_extra("train", "stable_baselines3", "tensorboard", "matplotlib")
    if args.fleet:
        require_extra("fleet", "ray")
    from rtrl_ros.learn.base import names_code
    from rtrl_ros.learn.fleet.coordinator import Fleet
    from rtrl_ros.learn.run import Plan, train

    interrupt_on_sigterm()
    logging.basicConfig(format=f"{ERASE_LINE if sys.stderr.isatty() else ''}%(message)s")
    if args.base and names_code(args.base):  # only a task may name code, never a run's folder
        args.set, args.base = [*args.set, f"agent={json.dumps(args.base)}"], "agent"
    name = Path(args.task).stem
    folder = _folder(args, name)
    config, resolved = _resolve_task(args, RunFolder(folder))
    rewarded_ends = [end for end in config.ends.values() if end.reward]
    if not (
        config.reward
        or config.task
        or rewarded_ends
        or any(map(config.penalty_of, config.all_bounds.values()))
    ):  # as `rtrl init` drafts it
        print(f"every reward will be 0: give {args.task} `reward` terms, or a `task`", file=sys.stderr)
    fleet = Fleet(args.fleet, args.ray_address, config) if args.fleet else None
    plan = Plan(
        name,
        config,
        resolved,
        RunFolder(folder),
        resume=args.resume is not None,
        steps=args.steps,
        algorithm=args.algo,
        hyper=yaml_settings("--hyper", args.hyper),
        seed=args.seed,
        sources=args.sources,
        base=args.base,
        encoder=args.encoder,
        retries=args.retries,
        on_halt=args.on_halt,
    )
    train(plan, fleet)
    if (best := RunFolder(folder).best()).policy_file.exists():
        print(f"best      {folder / best.path.name}")
    print(f"policy    {shlex.join(_command_to_run(args.task, resolved, folder))}")


def _resolve_task(args: argparse.Namespace, folder: RunFolder) -> tuple[TaskConfig, ResolvedTask]:
    """A resumed run keeps its options. Any change that this command line does not ask for is refused."""
    from rtrl_ros.config.ros_parameters import ros_arguments

    kept = folder.read_manifest().resolved if args.resume is not None else None
    earlier = kept or (task_of_bags(folder.bags()) if args.resume is not None and not args.fleet else None)
    asked = task_overrides(args)
    overrides = (earlier.kept_overrides() if earlier else {}) | asked
    config = load_config(args.task, **overrides | ({"lockstep": True} if args.lockstep else {}))
    robots = {
        flag: words for flag, words in [("--fleet", args.fleet), ("--ros-args", ros_arguments()[1:])] if words
    }
    resolved = ResolvedTask(config=config.as_plain(), overrides=overrides, robots=robots)
    if kept and not args.change_task and (unasked := kept.changes_to(resolved, leave_out=[*asked, *robots])):
        raise ValueError(
            f"{folder.path} was trained on another task:\n{unasked}\n"
            "Put that back, or give --change-task to go on with the change"
        )
    if earlier and (changes := earlier.changes_to(resolved)):
        print(f"the run goes on with a changed task:\n{changes}", file=sys.stderr)
    return config, resolved


def _command_to_run(task: str, resolved: ResolvedTask, folder: Path) -> list[str]:
    """With the options that chose the task. Without them, it might drive another robot."""
    words = ["rtrl", "run", task]
    for key, value in resolved.overrides.items():
        if key in ("dt", "namespace") and value is not None:
            words += [f"--{key}", str(value)]
        elif key in ("sim", "use_sim_time") and value is not None:
            words.append(f"--{'' if value else 'no-'}{key.replace('_', '-')}")
        else:
            words += ["--set", f"{key}={json.dumps(value)}"]
    ros_args = resolved.robots.get("--ros-args")
    return [*words, "--policy", str(folder), *(["--ros-args", *ros_args] if ros_args else [])]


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
