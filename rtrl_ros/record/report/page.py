"""Lays an overview out as one HTML page, which loads nothing and runs no script."""

from collections import Counter
from datetime import datetime, timezone
from typing import Any

import jinja2
import numpy as np

from rtrl_ros.core.step_spaces import stored_size
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.report.charts import Axis, Chart, frame, histogram
from rtrl_ros.record.report.overview import SHOWN_VALUES, Overview, Summary
from rtrl_ros.record.report.signals import signals, thumbnails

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


def render(bag: Bag, overview: Overview) -> str:
    episodes, run = overview.episodes, overview.shown.run
    start_ns = min(episode.start_ns for episode in episodes)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"figure": _figure, "span": _span}
    is_dated = 10**18 < start_ns < 10**19  # simulated time begins in 1970
    return pages.get_template("page.html").render(
        name=bag.folder.resolve().name,
        date=is_dated and f"{datetime.fromtimestamp(start_ns / 1e9, timezone.utc):%Y-%m-%d %H:%M} UTC",
        run=run,
        overview=overview,
        start_ns=start_ns,
        steps=sum(episode.steps for episode in episodes),
        mean_return=sum(episode.total_reward for episode in episodes) / len(episodes),
        endings=Counter(map(_ending, episodes)).most_common(),
        flaws=bag.flaws,
        dropped=bag.dropped_messages(),
        returns=_returns(episodes),
        durations=histogram(overview.durations, run.config.dt * 1e3),
        reactions=histogram(overview.reactions),
        ages=_ages(overview),
        timeline=_timeline(overview, start_ns),
        signals=signals(overview.shown),
        unshown=max(0, stored_size(run.observation_space) - SHOWN_VALUES),
        cameras=thumbnails(bag, overview.shown),
    )


def _ending(episode: Summary) -> str:
    kind = episode.cause.partition(":")[0]
    return kind if kind in ("task", "step limit", "bounds") else "cut off"


def _describe(episode: Summary) -> str:
    result = f"{episode.steps} steps, return {_figure(episode.total_reward)}"
    return f"episode {episode.number}: {result}, ended by: {episode.cause[:200] or 'cut off'}"


def _returns(episodes: list[Summary]) -> Chart:
    numbers, returns = [e.number for e in episodes], [e.total_reward for e in episodes]
    chart = frame(_WIDTH, 190, [0.5, len(episodes) + 0.5], returns)
    chart.least_steps = (1, 0)
    width, stride = 1 + len(episodes) // 20, 1 + len(episodes) // _MOST_DOTS
    means = np.convolve(returns, np.full(width, 1 / width), "valid").tolist()
    chart.add_line("trend", [n + (width - 1) / 2 for n in numbers[: len(means) : stride]], means[::stride])
    for episode in episodes[::stride]:
        if chart.y.low <= episode.total_reward <= chart.y.high:
            place = chart.x(episode.number), chart.y(episode.total_reward)
            chart.dots.append((*place, _ending(episode), _describe(episode)))
    return chart


def _ages(overview: Overview) -> list[dict[str, Any]]:
    rows = {name: spread.quantiles(0.5, 0.99, 1.0) for name, spread in overview.ages.items()}
    longest = max(quantiles[1] for quantiles in rows.values()) or 1.0
    return [
        {
            "name": name,
            "quantiles": quantiles,
            "percents": [round(100 * q / longest, 1) for q in quantiles[:2]],
        }
        for name, quantiles in rows.items()
    ]


def _timeline(overview: Overview, start_ns: int) -> dict[str, Any]:
    times_ns = [start_ns, *(episode.end_ns for episode in overview.episodes)]
    times_ns += [extreme(marks) for marks in overview.marks.values() for extreme in (min, max)]
    unit, unit_ns = ("seconds", 1e9) if max(times_ns) - min(times_ns) < 600e9 else ("minutes", 60e9)
    axis = Axis([(time_ns - start_ns) / unit_ns for time_ns in times_ns], 110, _WIDTH - 14, 0.005)

    def x(time_ns: int) -> float:
        return axis((time_ns - start_ns) / unit_ns)

    bars = {
        round(x(e.start_ns)): (
            x(e.start_ns),
            round(max(x(e.end_ns) - x(e.start_ns) - 1, 1), 1),
            _ending(e),
            _describe(e),
        )
        for e in overview.episodes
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
