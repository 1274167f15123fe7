"""`rtrl export`."""

import argparse
from pathlib import Path

from rtrl_ros.cli.bags import add_bag_arguments, open_catalog
from rtrl_ros.cli.options import interrupt_on_sigterm
from rtrl_ros.record.export import Request, export, formats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser)
    parser.add_argument("--format", choices=formats(), default="minari", help="default: minari")
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).expanduser(),
        metavar="DIR",
        help="the dataset's folder; for Minari, that of all datasets (default: MINARI_DATASETS_PATH)",
    )
    parser.add_argument(
        "--id", metavar="[NAMESPACE/]NAME-vN", help="of a Minari dataset (default: rtrl/<the bag's name>-v0)"
    )
    parser.add_argument("--instruction", metavar="TEXT", help="the task in words (default: the task file's)")


def run(args: argparse.Namespace) -> None:
    interrupt_on_sigterm()  # so that a half-written dataset is removed
    catalog = open_catalog(args)
    print(*export(catalog, args.format, Request(catalog.name, args.out, args.id, args.instruction)), sep="\n")
