"""Gathers what a report shows, in one pass over the Steps."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from rtrl_ros.record.bag.message_index import Horizon
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry, Run, no_steps
from rtrl_ros.record.bag.storage import BagError

LISTED_EVENTS, SHOWN_VALUES = 200, 24
_MOST_POINTS = 1000
_MARK_NS = 10**8
_KINDS = ("stall", "takeover", "bounds", "fault", "drop")


class Spread:
    """Times, counted to four digits, so that any number of them fits."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def add(self, seconds: float) -> None:
        if 0 <= seconds < 1e9:
            self._counts[f"{seconds:.3e}"] += 1

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """The times in ms, rising, and how often each came."""
        rows = sorted((float(text) * 1e3, count) for text, count in self._counts.items())
        values, counts = np.array(rows).reshape(-1, 2).T
        return values, counts

    def quantiles(self, *shares: float) -> list[float]:
        values, counts = self.table()
        if not len(values):
            return [0.0] * len(shares)
        return values[np.searchsorted(np.cumsum(counts), np.multiply(shares, counts.sum()))].tolist()


@dataclass(slots=True)
class Summary:
    """Of one episode."""

    number: int
    """In the report, from 1. It is 0 until the episode has a step."""
    index: int
    """Within its run."""
    start_ns: int
    end_ns: int
    steps: int = 0
    total_reward: float = 0.0
    cause: str = ""


@dataclass(slots=True)
class Point:
    """What is drawn of one step."""

    time_s: float
    reward: float
    observation: list[float]
    asked: list[float]
    applied: list[float]
    digests: list[int]
    """Of each sensor's latest sample."""
    horizon: Horizon


@dataclass
class Trace:
    """Every `stride`-th step of an episode."""

    run: Run
    summary: Summary
    topics: list[str]
    digests: list[int]
    points: list[Point] = field(default_factory=list)
    stride: int = 1
    time_s: float = 0.0

    @classmethod
    def beginning_with(cls, entry: Entry) -> "Trace":
        step = entry.step
        summary = Summary(0, step.episode, entry.log_time_ns, entry.log_time_ns)
        return cls(entry.run, summary, [samples.topic for samples in step.samples], [0] * len(step.samples))

    def add(self, entry: Entry) -> None:
        step = entry.step
        self.time_s += step.duration
        for index, samples in enumerate(step.samples):
            if len(samples.digests):
                self.digests[index] = int(samples.digests[-1])
        if self.summary.steps % self.stride:
            return
        point = Point(
            time_s=self.time_s,
            reward=step.reward,
            observation=step.observation[:SHOWN_VALUES].tolist(),
            asked=step.action[:SHOWN_VALUES].tolist(),
            applied=step.applied_action[:SHOWN_VALUES].tolist(),
            digests=self.digests.copy(),
            horizon=Horizon(entry.place, entry.log_time_ns),
        )
        self.points.append(point)
        if len(self.points) > _MOST_POINTS:
            self.points, self.stride = self.points[::2], self.stride * 2


class Overview:
    """`shown` is the episode with the number `wanted`, or else the best of those that came to an end."""

    def __init__(self, bag: Bag, entries: Iterable[Entry], wanted: int | None) -> None:
        self.episodes: list[Summary] = []
        self.durations, self.reactions = Spread(), Spread()
        self.ages: dict[str, Spread] = defaultdict(Spread)
        self.robot_s = 0.0
        self.counts = Counter[str]()
        """Of each kind of incident."""
        self.marks: dict[str, set[int]] = defaultdict(set)
        """Roughly when they were, as log times."""
        self.events: list[tuple[int, str, str]] = []
        self._wanted = wanted
        self._best: Trace | None = None

        self._read_steps(entries)
        if not self.episodes:
            raise no_steps(bag)
        if not self._best:
            raise BagError(f"there is no episode {wanted}: {bag.path} has {len(self.episodes)}")
        self.shown: Trace = self._best
        self._read_events(bag)

    def _read_steps(self, entries: Iterable[Entry]) -> None:
        traces: dict[str, Trace] = {}
        for entry in entries:
            trace = traces.get(entry.run.id)
            if not trace or trace.summary.index != entry.step.episode:
                if trace:
                    self._consider(trace)
                trace = traces[entry.run.id] = Trace.beginning_with(entry)
            self._add(entry, trace.summary)
            trace.add(entry)
            if entry.is_last:
                self._consider(traces.pop(entry.run.id))
        for trace in traces.values():
            self._consider(trace)

    def _read_events(self, bag: Bag) -> None:
        for time_ns, kind, text in bag.events():
            lane = kind if kind in _KINDS else "other"
            if lane in ("stall", "bounds") and not self.counts[lane]:
                self.marks[lane].clear()  # the events are more exact than the Steps
            self.counts[lane] += 1
            self._mark(lane, time_ns)
            if len(self.events) < LISTED_EVENTS:
                self.events.append((time_ns, kind[:20], text[:500]))

    def _add(self, entry: Entry, summary: Summary) -> None:
        step = entry.step
        if not step.index:
            return
        if not summary.steps:
            self.episodes.append(summary)
            summary.number = len(self.episodes)
        summary.steps += 1
        summary.total_reward += step.reward
        summary.end_ns, summary.cause = entry.log_time_ns, step.cause
        self.robot_s += step.duration
        if step.index > 1:  # the first action may take its time
            self.durations.add(step.duration)
            if step.reaction:
                self.reactions.add(step.reaction)
        for samples, age in zip(step.samples, step.ages.tolist(), strict=True):
            self.ages[samples.sensor].add(age)
        self.counts["late"] += step.overrun > 0
        incidents = {
            "late": step.overrun > 0,
            # A plain recording may lack the events, so these are also taken from the Steps.
            "stall": step.stalled,
            "takeover": step.takeover,
            "bounds": step.cause.startswith("bounds:"),
        }
        for kind, happened in incidents.items():
            if happened:
                self._mark(kind, entry.log_time_ns)

    def _mark(self, kind: str, time_ns: int) -> None:
        self.marks[kind].add(time_ns - time_ns % _MARK_NS)

    def _consider(self, trace: Trace) -> None:
        if trace.summary.steps and self._wanted in (None, trace.summary.number):
            self._best = max(self._best or trace, trace, key=_merit)


def _merit(trace: Trace) -> tuple[bool, float]:
    return bool(trace.summary.cause), trace.summary.total_reward
