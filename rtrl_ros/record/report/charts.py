"""The geometry of the page's charts. The template draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from rtrl_ros.record.report.overview import Spread

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 14, 8, 22
_BINS = 60
_LARGEST = 1e100  # beyond it, as with NaN, a value is not drawn


class Axis:
    """Maps the range of `values` to pixels, from `first` to `last`."""

    def __init__(
        self, values: Sequence[float] | np.ndarray, first: float, last: float, margin: float = 0
    ) -> None:
        drawable = _drawable(values)
        low, high = (drawable.min(), drawable.max()) if len(drawable) else (0.0, 1.0)
        if high - low <= max(1e-6 * abs(high), 1e-12):
            room = abs(high) / 10 if abs(high) > 1e-9 else 1.0
        else:
            room = (high - low) * margin
        self.low, self.high, self.first, self.last = float(low - room), float(high + room), first, last

    def __call__(self, value: float) -> float:
        return round(self.first + (value - self.low) / (self.high - self.low) * (self.last - self.first), 1)

    def ticks(self, spacing: float, least_step: float = 0) -> list[tuple[float, str]]:
        """Round values, some `spacing` pixels apart."""
        rough = max((self.high - self.low) * spacing / abs(self.last - self.first), least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(multiple * step), f"{multiple * step:.6g}") for multiple in multiples]


@dataclass
class Chart:
    """All places are in pixels."""

    width: int
    height: int
    x: Axis
    y: Axis
    least_steps: tuple[float, float] = (0, 0)
    """Between the ticks of x and of y: 1 for an axis that counts."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """The style and the points of each."""
    bars: list[tuple[float, float, float, str]] = field(default_factory=list)
    """Left, top, width and tooltip."""
    dots: list[tuple[float, float, str, str]] = field(default_factory=list)
    """x, y, style and tooltip."""
    bands: list[tuple[float, float]] = field(default_factory=list)
    """Left and width of what is shaded."""
    rule: float | None = None
    """The x of a dashed line."""

    def add_line(self, style: str, xs: Sequence[float], ys: Sequence[float]) -> None:
        """It has a gap where a value cannot be drawn."""
        pairs = zip(xs, ys, strict=True)
        for is_drawn, stretch in groupby(
            pairs, lambda pair: abs(pair[0]) < _LARGEST and abs(pair[1]) < _LARGEST
        ):
            if is_drawn:
                self.lines.append((style, " ".join(f"{self.x(x)},{self.y(y)}" for x, y in stretch)))

    def add_band(self, start: float, end: float) -> None:
        left, right = (self.x(min(max(value, self.x.low), self.x.high)) for value in (start, end))
        if self.bands and left <= sum(self.bands[-1]) + 0.5:  # so that their number is bounded by the width
            left = self.bands.pop()[0]
        self.bands.append((left, round(max(right - left, 1), 1)))


def frame(width: int, height: int, xs: Sequence[float], ys: Sequence[float], x_margin: float = 0) -> Chart:
    """An empty chart whose axes hold these values."""
    return Chart(
        width, height, Axis(xs, _LEFT, width - _RIGHT, x_margin), Axis(ys, height - _BOTTOM, _TOP, 0.08)
    )


def histogram(spread: Spread, rule_ms: float | None = None) -> Chart | None:
    """The bars at either end also hold the outermost hundredth, so that outliers do not squeeze the rest."""
    values, counts = spread.table()
    if not len(values):
        return None
    width, height = 520, 170
    x = Axis([*spread.quantiles(0.01, 0.99), *([rule_ms] if rule_ms else [])], _LEFT, width - _RIGHT, 0.05)
    heights, edges = np.histogram(np.clip(values, x.low, x.high), _BINS, (x.low, x.high), weights=counts)
    y = Axis([0, heights.max() * 1.05], height - _BOTTOM, _TOP)
    chart = Chart(width, height, x, y, (0, 1), rule=x(rule_ms) if rule_ms else None)
    for index in np.flatnonzero(heights):
        left, right, count = edges[index], edges[index + 1], heights[index]
        if index == 0:
            span = f"under {right:.4g}"
        elif index == _BINS - 1:
            span = f"from {left:.4g}"
        else:
            span = f"{left:.4g}–{right:.4g}"
        top = min(y(count), y.first - 1.5)
        chart.bars.append((x(left), top, round(x(right) - x(left) - 1, 1), f"{count:.0f} steps, {span} ms"))
    return chart


def _drawable(values: Sequence[float] | np.ndarray) -> np.ndarray:
    array = np.asarray(values, np.float64)
    return array[np.abs(array) < _LARGEST]
