"""`rtrl repair`."""

import argparse

from rtrl_ros.cli.bags import add_bag_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_argument(parser)


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.record.bag.repair import repair

    print("\n".join(repair(args.bag)) or f"{args.bag} is whole: nothing was changed")
