"""The arguments of every command that runs a task."""

import argparse
import signal
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtrl_ros.config import TaskConfig


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a task file, or a name from `rtrl list`")
    parser.add_argument("--dt", type=float, help="seconds a step")
    parser.add_argument("--namespace", help="of relative topic names")
    parser.add_argument(
        "--sim", action=argparse.BooleanOptionalAction, help="start the task's simulated robot"
    )
    parser.add_argument("--use-sim-time", action=argparse.BooleanOptionalAction, help="follow /clock")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any other top-level key, as YAML"
    )


def task_config(args: argparse.Namespace, **more: Any) -> "TaskConfig":
    """The task that the arguments describe, with those of `more` that are not None."""
    from rtrl_ros.config import load_config

    overrides = {key: getattr(args, key) for key in ("dt", "namespace", "sim", "use_sim_time")} | more
    given = {key: value for key, value in overrides.items() if value is not None}
    return load_config(args.task, **given | yaml_settings("--set", args.set))


def yaml_settings(flag: str, settings: list[str]) -> dict[str, Any]:
    """The values of a repeated `flag KEY=VALUE`."""
    from ruamel.yaml import YAML, YAMLError

    values = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"{flag} needs KEY=VALUE, not '{setting}'")
        try:
            values[key] = YAML(typ="safe", pure=True).load(text)
        except YAMLError:
            raise ValueError(f"{flag} {key}: '{text}' is not valid YAML") from None
    return values


def positive(text: str) -> int:
    """An argument's type: a whole number from 1."""
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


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
