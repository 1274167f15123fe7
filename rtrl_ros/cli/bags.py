"""What the commands that read a bag have in common."""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_REDRAW_S = 0.2


def add_bag_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", metavar="BAG", help="a bag's folder")


def add_task_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--task",
        metavar="TASK",
        help="in place of the recorded one: a task file, a bundled name, or only a Task as file.py:Class",
    )


def counted(items: Iterable[_Item], what: str) -> Iterator[_Item]:
    """Shows on a terminal how many have passed."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console

    with Console(stderr=True).status(f"reading {what}") as status:
        drawn_at = time.monotonic()
        for count, item in enumerate(items):
            if time.monotonic() - drawn_at > _REDRAW_S:
                status.update(f"{count} {what}")
                drawn_at = time.monotonic()
            yield item
