"""`rtrl repair`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", metavar="BAG", help="a bag's folder")


def run(args: argparse.Namespace) -> None:
    from rtrl_ros.record.bag.repair import repair

    print("\n".join(repair(args.bag)) or f"{args.bag} is whole: nothing was changed")
