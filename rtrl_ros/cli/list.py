"""`rtrl list`: the bundled tasks."""

import argparse

from rtrl_ros.registry import BUNDLED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--paths", action="store_true", help="show each task's file, to copy or read")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.config import bundled_tasks

    files = bundled_tasks()
    # Plain padding: a table that fits itself to the terminal would cut the names that users copy.
    name_width, id_width = max(map(len, BUNDLED.values())), max(map(len, BUNDLED))
    for gymnasium_id, name in BUNDLED.items():
        summary = files[name].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        detail = files[name] if args.paths else summary
        print(name.ljust(name_width), f"rtrl_ros/{gymnasium_id:{id_width}}", detail, sep="  ")
