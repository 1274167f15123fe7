"""`rtrl exec`: be a container's main process for a script that drives a robot."""

import argparse

from rtrl_ros.system.container import run_and_outlive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="with its arguments")


def run(args: argparse.Namespace) -> int:
    if not (command := args.command[args.command[:1] == ["--"] :]):
        raise ValueError("give a command, as in: rtrl exec python agent.py")
    return run_and_outlive(command)
