"""How often a topic spoke, and the `dt` that ticks on it."""

import time
from collections.abc import Iterable
from itertools import pairwise
from statistics import median, pstdev
from typing import TypeVar

from rtrl_ros.core.clock import SECOND
from rtrl_ros.tools.watch import Heard

_T = TypeVar("_T")
_SAME_CLOCK_NS = 60 * SECOND


def fitting_dt(period: float, wanted: float) -> float:
    """The whole number of periods that is nearest to `wanted`, with no more digits than it needs."""
    dt = max(1, round(wanted / period)) * period
    return next(short for n in (1, 2, 3, 4) if abs((short := float(f"{dt:.{n}g}")) / dt - 1) < 0.0015)


def period_s(times_ns: list[int], stamps_ns: list[int], clock_speed: float | None = None) -> float | None:
    """In wall time, or on a `/clock` of that speed. None if all came in one burst, as a latched history does.

    Steps tick on a sensor only if `dt` fits its period within 0.5%, and stamps jitter less than arrivals.
    """
    if not times_ns or times_ns[-1] - times_ns[0] <= SECOND // 20 or not (period := _period_s(times_ns)):
        return None
    period *= clock_speed or 1.0
    stamped = _period_s(stamps_ns) if all(stamps_ns) else None
    return stamped if stamped and abs(stamped / period - 1) < (0.3 if clock_speed else 0.02) else period


def _period_s(times_ns: list[int]) -> float | None:
    """Long spans are exact, but may have lost messages. Each estimate tells how many, for twice the span."""
    times, period_ns = _settled(times_ns), 0.0
    stride = max(1, min(4, len(times) // 4))
    while stride <= len(times) // 2:
        spans = [late - early for early, late in zip(times, times[stride:], strict=False)]
        period_ns = median(span / (round(span / period_ns) or 1 if period_ns else stride) for span in spans)
        stride *= 2
    return period_ns / SECOND if period_ns > 0 else None


def clock_speed(clock: Heard | None, topics: Iterable[Heard]) -> float | None:
    """Seconds of `/clock` in one of wall time. None unless it advances, and may be the clock of `topics`."""
    if not clock or len(clock.times_ns) < 2:
        return None
    (began_ns, first_ns), *_, (ended_ns, last_ns) = _settled(
        [*zip(clock.times_ns, clock.stamps_ns, strict=True)]
    )
    stamps_ns = [heard.stamps_ns[-1] for heard in topics if heard is not clock and any(heard.stamps_ns[-1:])]
    wall_ns = time.time_ns()
    # A real robot may share its domain with somebody's simulator.
    if stamps_ns and all(abs(ns - wall_ns) < _SAME_CLOCK_NS < abs(ns - last_ns) for ns in stamps_ns):
        return None
    return (
        (last_ns - first_ns) / (ended_ns - began_ns) if last_ns > first_ns and ended_ns > began_ns else None
    )


def jitter_s(times_ns: list[int]) -> float:
    """The standard deviation of the gaps between messages."""
    return pstdev(late - early for early, late in pairwise(_settled(times_ns))) / SECOND


def _settled(messages: list[_T]) -> list[_T]:
    return messages[len(messages) // 4 :]  # a subscription may start with a burst
