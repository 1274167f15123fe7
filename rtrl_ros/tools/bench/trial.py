"""One robot, one subject, and the figures that come of it."""

import json
import os
import secrets
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np

from rtrl_ros.errors import RobotFault
from rtrl_ros.ros.context import LOCAL_DISCOVERY
from rtrl_ros.system.process import Child, wait_readable
from rtrl_ros.tools.bench.scenario import Scenario

_START_AND_END_S = 60


class Figures(NamedTuple):
    reaction_us: float
    reaction_p99_us: float
    jitter_p99_us: float
    drift_percent: float
    late_percent: float
    lost_percent: float
    cpu_percent: float
    memory_mb: float


_HEADINGS = ("reaction µs", "p99 µs", "jitter p99 µs", "drift %", "late %", "lost %", "CPU %", "RSS MB")


def measure(scenario: Scenario, subject: str, seconds: float) -> Figures:
    """`subject` is a key of `SUBJECTS`, or `module:function` for another such context manager."""
    settings: dict[str, Any] = {"scenario": asdict(scenario), "namespace": f"/bench_{secrets.token_hex(4)}"}
    settings |= {"subject": subject, "seconds": seconds}
    # No two clocks agree. One sample more a run lets a subject on its own clock meet every phase.
    settings["rate_hz"] = scenario.rate_hz + 1 / seconds
    with TemporaryFile() as log, TemporaryFile() as report:
        with ExitStack() as stack:

            def start(part: str, *files: IO[bytes]) -> Child:
                fds = [file.fileno() for file in files]
                return stack.enter_context(
                    closing(Child(f"rtrl_ros.tools.bench.{part}", settings, fds, env=LOCAL_DISCOVERY))
                )

            start("robot", log)
            if scenario.cameras:
                start("cameras")
            agent = start("subjects", report)
            wait_readable([agent.pidfd], seconds + _START_AND_END_S)
        answers, usage = (
            json.loads(os.pread(file.fileno(), 1 << 28, 0).strip() or "[]") for file in (log, report)
        )
    if len(answers) < 3 or not usage:
        raise RobotFault(f"the benchmark of {subject} did not run to its end")

    sent_ns, arrived_ns = np.array(answers).T
    reaction_us, interval_us, dt_us = (
        (arrived_ns - sent_ns) / 1e3,
        np.diff(arrived_ns) / 1e3,
        scenario.dt * 1e6,
    )
    figures = (
        *np.percentile(reaction_us, [50, 99]),
        np.percentile(abs(interval_us - dt_us), 99),
        100 * (interval_us.mean() / dt_us - 1),
        100 * np.mean(interval_us > 1.5 * dt_us),
        100 * (1 - len(answers) / usage["steps"]),
        np.nan if scenario.busy_thread else 100 * usage["cpu"],
        usage["memory_mb"],
    )
    return Figures(*map(float, figures))


def table(rows: Mapping[str, Figures]) -> str:
    """As Markdown that also reads well in a terminal."""
    width = max(map(len, rows))
    lines = [("", _HEADINGS), ("-" * width, ["-" * (len(heading) - 1) + ":" for heading in _HEADINGS])]
    for name, figures in rows.items():
        digits = (0, 0, 0, 2, 2, 2, 1, 0)
        lines.append(
            (name, ["" if np.isnan(v) else f"{v:z.{d}f}" for v, d in zip(figures, digits, strict=True)])
        )
    return "\n".join(
        f"| {name:<{width}} | "
        + " | ".join(c.rjust(len(h)) for c, h in zip(cells, _HEADINGS, strict=True))
        + " |"
        for name, cells in lines
    )
