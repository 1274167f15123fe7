"""What the commands that read a bag have in common."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rtrl_ros.record import Catalog


def add_bag_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "bag",
        nargs="?" if optional else None,
        metavar="BAG",
        help="a bag, a folder of bags, or a run of `rtrl train`",
    )
    parser.add_argument(
        "--task",
        metavar="TASK",
        help="for a plain bag, or in place of the recorded one: a task file, a bundled name, "
        "or only a Task as file.py:Class",
    )


def open_catalog(args: argparse.Namespace) -> "Catalog":
    from rtrl_ros.record import Catalog

    return Catalog(args.bag, args.task)


def episode_number(text: str) -> int:
    """An argument's type."""
    if not (text.isascii() and text.isdigit() and int(text[:12]) > 0):
        raise argparse.ArgumentTypeError(
            f"'{text}' is no episode: they count from 1, as `rtrl episodes` lists them"
        )
    return int(text[:12])
