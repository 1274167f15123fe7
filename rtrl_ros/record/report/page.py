"""Lays an overview out as one HTML page, which loads nothing and runs no script."""

from collections import Counter
from datetime import datetime, timezone
from typing import Any

import jinja2
import numpy as np

from rtrl_ros.core.run_stats import success_rate
from rtrl_ros.record.bag.runs import no_steps
from rtrl_ros.record.catalog import Catalog
from rtrl_ros.record.report.charts import Axis, Chart, frame, histogram
from rtrl_ros.record.report.overview import Overview
from rtrl_ros.record.report.signals import SHOWN_VALUES, signals, thumbnails
from rtrl_ros.record.summary import Summary
from rtrl_ros.record.trace import Trace

_WIDTH, _MOST_DOTS = 1080, 1500
_LANES = {
    "late": "late steps",
    "stall": "watchdog stops",
    "bounds": "out of bounds",
    "fault": "faults",
    "takeover": "takeovers",
    "drop": "dropped",
    "other": "other events",
}
_ALWAYS_SHOWN = ("late", "stall", "bounds", "fault")


def render(catalog: Catalog, number: int | None = None) -> str:
    """With the signals of that episode, or else of the best."""
    shown = catalog.summary(number) if number else None
    overview = Overview(catalog)
    trace = Trace(catalog, (shown or overview.best).number, most_values=SHOWN_VALUES)
    if not trace.points:
        raise no_steps(trace.summary.bag)
    episodes, run = overview.episodes, trace.run
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"figure": _figure, "span": _span}
    first, judged = episodes[0], [episode for episode in episodes if episode.success is not None]
    return pages.get_template("page.html").render(
        name=catalog.name,
        date=first.is_dated
        and f"{datetime.fromtimestamp(first.start_ns / 1e9, timezone.utc):%Y-%m-%d %H:%M} UTC",
        run=run,
        bags=len(catalog.bags),
        ignores_task=catalog.task is not None and not run.is_plain,
        overview=overview,
        dropped_episodes=len(catalog.summaries) - len(episodes),
        steps=overview.total("steps"),
        robot_s=sum(episode.duration_s for episode in episodes),
        mean_return=overview.total("total_reward") / len(episodes),
        success_rate=success_rate(episode.policy_success for episode in episodes),
        judged=len(judged),
        successes=sum(bool(episode.policy_success) for episode in judged),
        helped=sum(bool(episode.success and not episode.policy_success) for episode in judged),
        endings=Counter(map(_ending, episodes)).most_common(),
        flaws=[flaw for bag in catalog.bags for flaw in bag.flaws],
        dropped=sum(bag.dropped_messages() for bag in catalog.bags),
        returns=_returns(episodes),
        durations=histogram(overview.durations, run.config.dt * 1e3),
        reactions=histogram(overview.reactions),
        ages=_ages(overview),
        timeline=_timeline(overview),
        trace=trace,
        signals=signals(trace),
        unshown=max(0, len(run.names["observation"]) - SHOWN_VALUES),
        cameras=thumbnails(trace),
    )


def _ending(episode: Summary) -> str:
    kind = episode.cause.partition(":")[0]
    if episode.success:
        return "success" if episode.policy_success else "takeover and success"
    if kind in ("step limit", "bounds", "cut off"):
        return kind
    return "task" if episode.success is None else "failure"


def _describe(episode: Summary) -> str:
    stats = episode.stats
    result = (
        f"{stats.steps} steps, {stats.takeover_share:.0%} taken over, return {_figure(stats.total_reward)}"
    )
    return f"episode {episode.number}: {result}, ended by: {episode.cause[:200]}"


def _returns(episodes: list[Summary]) -> Chart:
    numbers, returns = [e.number for e in episodes], [e.stats.total_reward for e in episodes]
    chart = frame(_WIDTH, 190, [numbers[0] - 0.5, numbers[-1] + 0.5], returns)
    chart.least_steps = (1, 0)
    width, stride = 1 + len(episodes) // 20, 1 + len(episodes) // _MOST_DOTS
    means = (
        np.convolve(values, np.full(width, 1 / width), "valid")[::stride] for values in (numbers, returns)
    )
    chart.add_line("trend", *(values.tolist() for values in means))
    for episode, total in zip(episodes[::stride], returns[::stride], strict=True):
        if chart.y.low <= total <= chart.y.high:
            chart.dots.append((chart.x(episode.number), chart.y(total), _ending(episode), _describe(episode)))
    return chart


def _ages(overview: Overview) -> list[dict[str, Any]]:
    rows = {name: spread.quantiles(0.5, 0.99, 1.0) for name, spread in overview.ages.items()}
    longest = max((quantiles[1] for quantiles in rows.values()), default=0) or 1.0
    return [
        {
            "name": name,
            "quantiles": quantiles,
            "percents": [round(100 * q / longest, 1) for q in quantiles[:2]],
        }
        for name, quantiles in rows.items()
    ]


def _timeline(overview: Overview) -> dict[str, Any]:
    spans = [
        (overview.time_ns(e.bag, e.start_ns), overview.time_ns(e.bag, e.end_ns), e) for e in overview.episodes
    ]
    times_ns = [0, *(end_ns for _, end_ns, _ in spans)]
    times_ns += [extreme(marks) for marks in overview.marks.values() for extreme in (min, max)]
    unit, unit_ns = ("seconds", 1e9) if max(times_ns) - min(times_ns) < 600e9 else ("minutes", 60e9)
    axis = Axis([time_ns / unit_ns for time_ns in times_ns], 110, _WIDTH - 14, 0.005)

    def x(time_ns: int) -> float:
        return axis(time_ns / unit_ns)

    bars = {
        round(x(start)): (
            x(start),
            round(max(x(end) - x(start) - 1, 1), 1),
            _ending(episode),
            _describe(episode),
        )
        for start, end, episode in spans
    }
    lanes = [
        (kind, label, sorted({round(x(time_ns)) for time_ns in overview.marks.get(kind, ())}))
        for kind, label in _LANES.items()
        if kind in _ALWAYS_SHOWN or kind in overview.marks
    ]
    return {"width": _WIDTH, "axis": axis, "unit": unit, "episodes": bars.values(), "lanes": lanes}


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
