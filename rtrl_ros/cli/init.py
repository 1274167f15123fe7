"""`rtrl init`: write a task file from the live ROS graph."""

import argparse
import os
import shlex
from pathlib import Path

from rtrl_ros.cli.options import add_listening_time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="task.yaml", metavar="FILE", help="a new file (default: %(default)s)"
    )
    parser.add_argument("--namespace", default="", help="only the topics below it, with relative names")
    add_listening_time(parser)


def run(args: argparse.Namespace) -> None:
    from rich.console import Console

    path = Path(args.file)
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists, and is never overwritten: name another file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    with Console(stderr=True).status("Listening to the robot"):
        from rtrl_ros.config.document import FILL_IN
        from rtrl_ros.tools.init.draft import draft_task
        from rtrl_ros.tools.init.scene import look_around

        text = draft_task(look_around(args.namespace, args.seconds))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    print(
        f"Wrote {path}. Delete what the task does not need, replace each {FILL_IN}, and then run:\n"
        f"  rtrl check {shlex.quote(str(path))}"
    )
