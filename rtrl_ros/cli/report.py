"""`rtrl report`."""

import argparse
from pathlib import Path

from rtrl_ros.cli.bags import add_bag_arguments, episode_number, open_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="default: <the bag's name>.html, in this folder"
    )
    parser.add_argument(
        "--episode", type=episode_number, metavar="N", help="whose signals to show (default: the best)"
    )


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.record.report.page import render

    catalog = open_catalog(args)
    page = render(catalog, args.episode)
    output = Path(args.output or f"{catalog.name}.html").absolute()
    try:
        output.write_text(page, "utf-8", errors="replace")
    except OSError as error:
        raise OSError(f"{output} cannot be written: {error.strerror}. Name another file with -o") from None
    print(output)
