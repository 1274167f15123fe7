"""The ranges that sensors and signals must stay in."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import le

import numpy as np

from rtrl_ros.config.sensor import Bound as BoundConfig
from rtrl_ros.core.clock import ns

Measure = Callable[[Sequence[float]], Sequence[float] | None]

# Of a bound's span: what noise may add to an excess that is being driven back in.
MARGIN = 0.02
# Likewise: what a robot that has all but stopped may add between two looks.
CREEP = 0.002
# Standard deviations: the lowest and the highest of some thousand noisy samples lie about seven apart.
_NOISE_WIDTH = 9
_RECENT_SAMPLES = 256
_FORCE_BACK_OFF_S = 2.0
_TRAIL_STEP_NS = ns(0.02)
# Of a value's rise to its limit: below this it has not begun to rise.
_FOOT = 0.1


class Bound:
    """One named range. Once relaxed, a value that is outside may stay so, as long as it gets no worse.

    `measure` gives the values to bound after a sample, or None while it cannot.
    """

    def __init__(
        self, name: str, spec: BoundConfig, measure: Measure, size: int | None, is_force: bool
    ) -> None:
        self.name, self.spec, self._measure = name, spec, measure
        self._low, self._high = spec.low or [-math.inf], spec.high or [math.inf]
        self._fit(size or max(len(self._low), len(self._high)))
        self._trail_ns = ns(_FORCE_BACK_OFF_S * is_force if spec.back_off is None else spec.back_off)
        self._trail: deque[tuple[int, Sequence[float]]] = deque(maxlen=self._trail_ns // _TRAIL_STEP_NS + 1)
        self._next_trail_ns = self.back_off_ns = 0
        """After a breach since `relax`: how long before it the value began to rise. A `hold` goes there."""
        self._excess: dict[int, float] = {}
        self._allowed_excess: dict[int, float] = {}
        self._excess_when_relaxed: dict[int, float] = {}
        self._recent: deque[Sequence[float]] = deque(maxlen=_RECENT_SAMPLES)
        self._noise: dict[int, float] = {}
        self._was_outside = self._is_relaxed = False
        self.outside = ""
        """What is wrong with the latest sample, if anything."""

    @property
    def needs_person(self) -> bool:
        """It is fatal, and no episode has begun since it was left."""
        return self.spec.fatal and self._was_outside

    def _fit(self, size: int) -> None:
        for limits in (self._low, self._high):
            if len(limits) not in (1, size):
                raise ValueError(f"{self.name} has {size} values, but its bounds have {len(limits)}")
        self._low, self._high = (limits * (size // len(limits)) for limits in (self._low, self._high))
        if not all(map(le, self._low, self._high)):
            raise ValueError(f"low is above high for {self.name}")

    def relax(self) -> None:
        """Allow the excess of the latest sample."""
        self._allowed_excess, self._excess_when_relaxed = dict(self._excess), self._excess
        self._is_relaxed, self._noise = self._was_outside, {}
        self._forget_trail()

    def has_grown(self) -> bool:
        """Whether the latest sample is further out than the one at `relax`."""
        return any(
            excess - self._excess_when_relaxed.get(index, 0.0) > CREEP * self._span(index)
            for index, excess in self._excess.items()
        )

    def tighten(self) -> None:
        self._allowed_excess = {}
        self._was_outside = self._is_relaxed = False
        self._forget_trail()

    def _forget_trail(self) -> None:
        """A reset may have put the robot somewhere else."""
        self._trail.clear()
        self.back_off_ns = 0

    def is_breached(self, row: Sequence[float], time_ns: int = 0) -> bool:
        values = self._measure(row)
        if values is None:
            return False
        if len(values) != len(self._low):
            self._fit(len(values))
        self._recent.append(values)
        if not (all(map(le, self._low, values)) and all(map(le, values, self._high))):
            breached = self._note_excess(values)
            if breached and self._trail_ns and not self.back_off_ns:
                self.back_off_ns = max(self._time_of_rise(index, values, time_ns) for index in self._excess)
            return breached
        if self._trail_ns and time_ns >= self._next_trail_ns:
            self._next_trail_ns = time_ns + _TRAIL_STEP_NS
            self._trail.append((time_ns, values))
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
                raise ValueError(f"{self.name}[{index}] is NaN")
            if excess := max(low - value, value - high, 0.0):
                excesses[index] = excess
                if not breached:
                    outside = f"{self.name}[{index}] is {value:.6g}, outside [{low:.6g}, {high:.6g}]"
                breached |= not self._is_relaxed or self._is_beyond_noise(index, excess)
            if index in allowed:
                allowed[index] = min(allowed[index], excess)
        self.outside, self._excess = outside, excesses
        return breached

    def _time_of_rise(self, index: int, values: Sequence[float], now_ns: int) -> int:
        """How long ago the value was last about as far from its limit as it has lately been."""
        limit = self._high[index] if values[index] > self._high[index] else self._low[index]
        distances = {
            now_ns - time_ns: abs(limit - earlier[index])
            for time_ns, earlier in list(self._trail)
            if now_ns - time_ns <= self._trail_ns
        }
        # A force is relieved at zero. Beyond that it only points the other way.
        far = min(max(distances.values(), default=0), abs(limit) or math.inf)
        return min((ago_ns for ago_ns, each in distances.items() if each >= (1 - _FOOT) * far), default=0)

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
