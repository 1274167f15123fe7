"""`rtrl bench`."""

import argparse
import json
import os
import sys

from rtrl_ros.cli.options import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rate", type=positive, default=500, help="of the joint states, in Hz (default: 500)"
    )
    parser.add_argument("--dt", type=float, default=0.01, help="seconds a step (default: 0.01)")
    parser.add_argument("--joints", type=positive, default=6, help="how many (default: 6)")
    parser.add_argument("--camera", action="store_true", help="add a 640×480 camera at 30 Hz")
    parser.add_argument("--learner", action="store_true", help="add a busy Python thread beside the agent")
    parser.add_argument("--seconds", type=positive, default=5, help="for each environment (default: 5)")
    parser.add_argument("--priority", type=int, help="a real-time priority for rtrl_ros, from 1 to 99")
    parser.add_argument("--cpus", type=int, nargs="+", help="CPUs to pin rtrl_ros to")
    parser.add_argument("--json", action="store_true", help="print only the figures")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.config import load_config
    from rtrl_ros.tools.bench import Scenario, measure, table
    from rtrl_ros.tools.bench.advice import advise

    settings = {key: value for key in ("priority", "cpus") if (value := getattr(args, key)) is not None}
    scenario = Scenario(
        args.rate, args.dt, args.joints, cameras=int(args.camera), busy_thread=args.learner, settings=settings
    )
    load_config(scenario.task("/bench"))
    if args.rate > 10_000 or args.rate * args.seconds > 5e6 or args.seconds < 10 * args.dt:
        raise ValueError("a benchmark takes at most 10,000 Hz and 5 million samples, and at least 10 steps")

    load, rows = os.getloadavg()[0], {}
    for subject in ("rtrl_ros", "plain rclpy", *["bare DDS"] * (not args.learner)):
        print(f"timing {subject} for {args.seconds} s", file=sys.stderr)
        rows[subject] = measure(scenario, subject, args.seconds)
    if args.json:
        figures = {name: {k: v for k, v in row._asdict().items() if v == v} for name, row in rows.items()}
        print(json.dumps(figures, indent=1))
        return
    ours, plain = rows["rtrl_ros"], rows["plain rclpy"]
    print(
        f"\n{table(rows)}\n",
        "Reaction is from a sample's sending to the arrival of the command chosen from it.",
        sep="\n",
    )
    print(f"Plain rclpy's is {plain.reaction_us / ours.reaction_us:.1f} times that of rtrl_ros.\n")
    print("\n".join(advise(scenario, ours, load)))
