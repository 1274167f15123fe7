"""`rtrl report`."""

import argparse
from pathlib import Path

from rtrl_ros.cli.bags import add_bag_argument, counted
from rtrl_ros.cli.options import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_argument(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: report.html in the bag's folder")
    parser.add_argument(
        "--episode", type=positive, metavar="N", help="whose signals to show, from 1 (default: the best)"
    )


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.record.bag.reader import Bag
    from rtrl_ros.record.bag.runs import read_runs, read_steps
    from rtrl_ros.record.report.overview import Overview
    from rtrl_ros.record.report.page import render

    bag = Bag(args.bag)
    runs = read_runs(bag)
    overview = Overview(bag, counted(read_steps(bag, runs), "steps"), args.episode)
    output = Path(args.output) if args.output else bag.folder / "report.html"
    output.write_text(render(bag, overview), "utf-8", errors="replace")
    print(output.absolute())
