"""The ranges that a sensor's samples must stay in."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import le

import numpy as np
from numpy.typing import ArrayLike

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.core.layout import Layout, Sample
from rtrl_ros.errors import ConfigError, did_you_mean

# Of a bound's span: what noise may add to an excess that is being driven back in.
MARGIN = 0.02
# Likewise: what a robot that has all but stopped may add between two looks.
CREEP = 0.002
# Standard deviations: the lowest and the highest of some thousand noisy samples lie about seven apart.
_NOISE_WIDTH = 9
_RECENT_SAMPLES = 256


class Bound:
    """One named range. Once relaxed, a value that is outside may stay so, as long as it gets no worse."""

    def __init__(self, config: TaskConfig, sensor: str, name: str, layout: Layout) -> None:
        spec, keys = config.sensors[sensor].bounds[name], ("sensors", sensor, "bounds", name)
        self._name = f"{sensor}.{name}"
        self._low, self._high = spec.low or [-math.inf], spec.high or [math.inf]
        self._excess: dict[int, float] = {}
        self._allowed_excess: dict[int, float] = {}
        self._excess_when_relaxed: dict[int, float] = {}
        self._recent: deque[Sequence[float]] = deque(maxlen=_RECENT_SAMPLES)
        self._noise: dict[int, float] = {}
        self._was_outside = self._is_relaxed = False
        self._measure: Callable[[Sequence[float]], Sequence[float]]
        self.outside = ""
        """What is wrong with the latest sample, if anything."""
        try:
            if layout.is_image:
                raise ConfigError("an image cannot have bounds")
            if spec.function:
                self._measure = partial(self._apply, load_code(spec.function), layout)
                self._fit(max(len(self._low), len(self._high)))
            elif columns := layout.columns.get(name):
                self._measure = lambda row: row[columns]
                self._fit(columns.stop - columns.start)
            else:
                raise ConfigError("is none of this sensor's fields." + did_you_mean(name, layout.columns))
        except ValueError as error:
            raise config.error(str(error), *keys) from None

    def _apply(
        self, function: Callable[[Sample], ArrayLike], layout: Layout, row: Sequence[float]
    ) -> list[float]:
        try:
            return np.asarray(function(Sample(np.asarray(row), layout.columns)), float).ravel().tolist()
        except Exception as error:  # a user's mistake is a fault that names it, not the communicators' end
            raise ValueError(
                f"the function of {self._name} failed: {type(error).__name__}: {error}"
            ) from None

    def _fit(self, size: int) -> None:
        for limits in (self._low, self._high):
            if len(limits) not in (1, size):
                raise ValueError(f"{self._name} has {size} values, but its bounds have {len(limits)}")
        self._low, self._high = (limits * (size // len(limits)) for limits in (self._low, self._high))
        if not all(map(le, self._low, self._high)):
            raise ValueError("low is above high")

    def relax(self) -> None:
        """Allow the excess of the latest sample."""
        self._allowed_excess, self._excess_when_relaxed = dict(self._excess), self._excess
        self._is_relaxed, self._noise = self._was_outside, {}

    def has_grown(self) -> bool:
        """Whether the latest sample is further out than the one at `relax`."""
        return any(
            excess - self._excess_when_relaxed.get(index, 0.0) > CREEP * self._span(index)
            for index, excess in self._excess.items()
        )

    def tighten(self) -> None:
        self._allowed_excess = {}
        self._was_outside = self._is_relaxed = False

    def is_breached(self, row: Sequence[float]) -> bool:
        values = self._measure(row)
        if len(values) != len(self._low):
            self._fit(len(values))
        self._recent.append(values)
        if not (all(map(le, self._low, values)) and all(map(le, values, self._high))):
            return self._note_excess(values)
        self.outside, self._excess = "", {}
        if self._allowed_excess:
            self._allowed_excess = dict.fromkeys(self._allowed_excess, 0.0)
        return False

    def _note_excess(self, values: Sequence[float]) -> bool:
        allowed, breached = self._allowed_excess, False
        outside, excesses = "", {}  # set at the end: another thread may read them
        self._was_outside = True
        for index, (value, low, high) in enumerate(zip(values, self._low, self._high, strict=True)):
            if math.isnan(value):
                raise ValueError(f"{self._name}[{index}] is NaN")
            if excess := max(low - value, value - high, 0.0):
                excesses[index] = excess
                if not breached:
                    outside = f"{self._name}[{index}] is {value:.6g}, outside [{low:.6g}, {high:.6g}]"
                breached |= not self._is_relaxed or self._is_beyond_noise(index, excess)
            if index in allowed:
                allowed[index] = min(allowed[index], excess)
        self.outside, self._excess = outside, excesses
        return breached

    def _is_beyond_noise(self, index: int, excess: float) -> bool:
        growth = excess - self._allowed_excess.get(index, 0.0) - MARGIN * self._span(index)
        if growth > _NOISE_WIDTH * self._noise.get(index, 0.0):  # only then is it worth measuring again
            # A driver may repeat each reading, and the noise may have begun only with a contact.
            distinct = [value for value, _ in groupby(values[index] for values in list(self._recent))]
            estimates = [_deviation(distinct[-count:]) for count in (12, 48, _RECENT_SAMPLES)]
            self._noise[index] = max(self._noise.get(index, 0.0), *estimates)
        return growth > _NOISE_WIDTH * self._noise.get(index, 0.0)

    def _span(self, index: int) -> float:
        low, high = self._low[index], self._high[index]
        return high - low if math.isfinite(high - low) else min(abs(low), abs(high)) or 1.0


def _deviation(values: Sequence[float]) -> float:
    """The standard deviation of the noise on `values`. Steady motion and a few jolts do not count."""
    if len(values) < 8:
        return 0.0
    bends = np.abs(np.diff(values, 2))
    return float(np.median(bends)) / (0.6745 * math.sqrt(6))
