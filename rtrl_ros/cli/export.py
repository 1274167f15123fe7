"""`rtrl export`."""

import argparse
from pathlib import Path

from rtrl_ros.cli.bags import add_bag_arguments, open_catalog
from rtrl_ros.cli.options import interrupt_on_sigterm
from rtrl_ros.record.export import Request, export, formats
from rtrl_ros.system.extras import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser)
    parser.add_argument(
        "--format",
        choices=[*formats(), "onnx"],
        default="minari",
        help="onnx writes a run's policy (default: minari)",
    )
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).expanduser(),
        metavar="DIR",
        help="the dataset's folder; for Minari, that of all datasets (default: MINARI_DATASETS_PATH); "
        "for ONNX, a folder or a .onnx file (default: RUN/policy.onnx)",
    )
    parser.add_argument(
        "--id", metavar="[NAMESPACE/]NAME-vN", help="of a Minari dataset (default: rtrl/<the bag's name>-v0)"
    )
    parser.add_argument("--instruction", metavar="TEXT", help="the task in words (default: the task file's)")


def run(args: argparse.Namespace) -> None:
    interrupt_on_sigterm()  # so that a half-written dataset is removed
    if args.format == "onnx":
        require_extra("onnx", "onnx", "onnxruntime")
        require_extra("train", "stable_baselines3")
        from rtrl_ros.learn.export import export_onnx

        return print(export_onnx(args.bag, args.out, args.task))
    catalog = open_catalog(args)
    print(*export(catalog, args.format, Request(catalog.name, args.out, args.id, args.instruction)), sep="\n")
