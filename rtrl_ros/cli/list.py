"""`rtrl list`: the bundled tasks."""

import argparse

from rtrl_ros.cli.options import print_table
from rtrl_ros.registry import BUNDLED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--paths", action="store_true", help="show each task's file, to copy or read")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.config import bundled_tasks

    files = bundled_tasks()
    rows = []
    for gymnasium_id, name in BUNDLED.items():
        summary = files[name].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        rows.append([name, f"rtrl_ros/{gymnasium_id}", str(files[name]) if args.paths else summary])
    print_table(rows)
