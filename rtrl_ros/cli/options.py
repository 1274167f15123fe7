"""What the commands share: arguments, the task that they describe, tables and signals."""

import argparse
import os
import signal
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rtrl_ros.vision import DEFAULT_ENCODER

if TYPE_CHECKING:
    from rtrl_ros.config import TaskConfig

_LONGEST_LISTENING_S = 600


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a task file, or a name from `rtrl list`")
    parser.add_argument("--dt", type=float, help="seconds a step")
    parser.add_argument("--namespace", help="of relative topic names")
    parser.add_argument(
        "--sim", action=argparse.BooleanOptionalAction, help="start the task's simulated robot"
    )
    parser.add_argument("--use-sim-time", action=argparse.BooleanOptionalAction, help="follow /clock")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="replace a top-level key, as YAML"
    )


def task_config(args: argparse.Namespace, **more: Any) -> "TaskConfig":
    """The task that the arguments describe, with those of `more` that are not None."""
    from rtrl_ros.config import load_config
    from rtrl_ros.config.ros_parameters import ros_arguments, with_ros_parameters

    return with_ros_parameters(load_config(args.task, **task_overrides(args, **more)), ros_arguments())


def task_overrides(args: argparse.Namespace, **more: Any) -> dict[str, Any]:
    """The top-level keys that the arguments replace, and those of `more` that are not None."""
    overrides = {key: getattr(args, key) for key in ("dt", "namespace", "sim", "use_sim_time")} | more
    given = {key: value for key, value in overrides.items() if value is not None}
    return given | yaml_settings("--set", args.set)


def yaml_settings(flag: str, settings: list[str]) -> dict[str, Any]:
    """The values of a repeated `flag KEY=VALUE`, read as in a task file."""
    from rtrl_ros.config.document import read_yaml
    from rtrl_ros.config.source import Source

    values = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not key or not equals:
            raise ValueError(f"{flag} needs KEY=VALUE, not '{setting}'")
        if "." in key:
            raise ValueError(f"{flag} replaces a whole top-level key, so it cannot reach '{key}' alone")
        values[key] = read_yaml(os.fsencode(text), Source(f"{flag} {key}"), (key,))
    return values


def positive(text: str) -> int:
    """An argument's type: a whole number from 1."""
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def add_listening_time(parser: argparse.ArgumentParser) -> None:
    def seconds(text: str) -> float:
        if not 0 < float(text) <= _LONGEST_LISTENING_S:
            raise argparse.ArgumentTypeError(f"'{text}' is not above 0 and up to {_LONGEST_LISTENING_S}")
        return float(text)

    parser.add_argument("--seconds", type=seconds, default=3.0, help="how long to listen (default: 3)")


def add_encoder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        metavar="MODEL",
        help=f"a ResNet for the cameras: a folder, or its name on the hub (default: {DEFAULT_ENCODER})",
    )


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """With plain padding: a table that fits itself to the terminal would cut the names that users copy."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())


def interrupt_on_sigterm() -> None:
    """End as on Ctrl-C, with a summary and a closed environment. `ros2 launch` sends both signals."""
    last_at = -1.0

    def interrupt(*_: object) -> None:
        nonlocal last_at
        if time.monotonic() - last_at > 1.0:  # a launch repeats Ctrl-C, which would cut close() short
            last_at = time.monotonic()
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
