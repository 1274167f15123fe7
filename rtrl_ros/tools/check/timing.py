"""Whether steps fit the sensors' rates and clocks."""

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import SECOND, Pacer, ns
from rtrl_ros.tools.check.report import Report
from rtrl_ros.tools.rates import fitting_dt


def judge_rate(config: TaskConfig, name: str, period_s: float, report: Report) -> None:
    dt = config.dt
    is_slower, nearest = period_s > 1.05 * dt, f"dt: {fitting_dt(period_s, dt):g}"
    pacer = Pacer(ns(dt), config.follow_sensor)
    pacer.plan(0, ns(period_s), 0)
    if name != config.sync_sensor:
        if is_slower:
            report.notes.append(f"'{name}' has a new sample every {period_s / dt:.1f} steps")
    elif is_slower:
        report.warnings.append(
            f"'{name}' is slower than dt, so some steps see the same sample again. "
            f"Use {nearest}, or `sync` on a faster sensor"
        )
    elif pacer.earliest_ns == pacer.give_up_ns:  # it would not wait for a sample
        report.warnings.append(
            f"dt is {dt / period_s:.3f} periods of '{name}', so a step acts on a sample that is up to "
            f"{period_s * 1e3:.3g} ms old. With {nearest}, steps tick on its samples"
        )
    else:
        report.notes.append(f"dt is {dt / period_s:.3g} × the period of '{name}': steps tick on its samples")


def judge_stamps(config: TaskConfig, name: str, offset_ns: int, report: Report) -> None:
    """A run sees stamps that fall behind. A lag that was always there looks like a clock that is wrong."""
    if abs(offset_s := offset_ns / SECOND) < max(0.25, 2 * config.dt):
        return
    ours = "/clock" if config.use_sim_time else "this host's clock"
    if offset_s > 0:
        report.warnings.append(
            f"the stamps of '{name}' are {offset_s:.3g} s ahead of {ours}: synchronize them"
        )
    else:
        report.warnings.append(
            f"the stamps of '{name}' are {-offset_s:.3g} s behind {ours}. Either its samples are that old, "
            "or the clocks differ: synchronize them, and check again"
        )
