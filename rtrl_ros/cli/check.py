"""`rtrl check`: see whether a task can run, and move nothing."""

import argparse
from typing import TYPE_CHECKING

from rtrl_ros.cli.options import (
    add_listening_time,
    add_task_arguments,
    interrupt_on_sigterm,
    print_table,
    task_config,
)

if TYPE_CHECKING:
    from rtrl_ros.tools.check.report import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    add_listening_time(parser)


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    interrupt_on_sigterm()
    config = task_config(args)
    with Console(stderr=True).status("Listening to the robot"):
        from rtrl_ros.config.ros_parameters import ros_arguments
        from rtrl_ros.tools.check.checkup import check

        report = check(config, args.seconds, ros_arguments())

    print_table([["", "name", "type", "QoS", "rate", "jitter", "age"], *map(_cells, report.rows)])
    print()
    for kind, texts in (("ok", report.notes), ("warning", report.warnings), ("problem", report.problems)):
        for text in texts:
            print(f"{kind}: {text}")
    print(f"\nThe task {'cannot' if report.problems else 'can'} run.")
    return 1 if report.problems else 0


def _cells(row: "Row") -> list[str]:
    spans = ["" if span_s is None else f"{span_s * 1e3:.1f} ms" for span_s in (row.jitter_s, row.age_s)]
    rate = f"{1 / row.period_s:.1f} Hz" if row.period_s else ""
    return [row.role, row.name, row.type_name, row.qos, rate, *spans]
