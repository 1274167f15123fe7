"""Gathers what a report shows of all episodes, in one pass over the Steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry
from rtrl_ros.record.catalog import Catalog
from rtrl_ros.record.summary import Summary
from rtrl_ros.system.progress import counted

LISTED_EVENTS = 200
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


class Overview:
    """Of the episodes that are not dropped. Its times are from the first reset, with the bags end to end."""

    def __init__(self, catalog: Catalog) -> None:
        catalog.require_episodes()
        self.episodes = catalog.select()
        self.durations, self.reactions = Spread(), Spread()
        self.ages: dict[str, Spread] = defaultdict(Spread)
        self.counts = Counter[str]()
        """Of each kind of event."""
        self.marks: dict[str, set[int]] = defaultdict(set)
        """Roughly when they were."""
        self.events: list[tuple[int, str, str]] = []
        self._origins_ns = dict(_origins_ns(catalog))

        for summary, entry in counted(catalog.steps(self.episodes), "steps"):
            if entry.step.index:
                self._add(summary.bag, entry)
        for bag in self._origins_ns:
            self._read_events(bag)

    def time_ns(self, bag: Bag, log_time_ns: int) -> int:
        return log_time_ns - self._origins_ns[bag]

    def total(self, count: str) -> int:
        """The sum of that field of `StepStats`."""
        return sum(getattr(episode.stats, count) for episode in self.episodes)

    @property
    def best(self) -> Summary:
        return max(self.episodes, key=lambda e: (bool(e.success), bool(e.stats.cause), e.stats.total_reward))

    def _read_events(self, bag: Bag) -> None:
        for log_time_ns, kind, text in bag.events():
            lane = kind if kind in _KINDS else "other"
            if lane in ("stall", "bounds") and not self.counts[lane]:
                self.marks[lane].clear()  # the events are more exact than the Steps
            self.counts[lane] += 1
            self._mark(lane, time_ns := self.time_ns(bag, log_time_ns))
            if len(self.events) < LISTED_EVENTS:
                self.events.append((time_ns, kind[:20], text[:500]))

    def _add(self, bag: Bag, entry: Entry) -> None:
        step = entry.step
        if step.index > 1:  # the first action may take its time
            self.durations.add(step.duration)
            if step.reaction:
                self.reactions.add(step.reaction)
        for samples, age in zip(step.samples, step.ages.tolist(), strict=True):
            self.ages[samples.sensor].add(age)
        incidents = {
            "late": step.overrun > 0,
            # Another recorder's bag may lack the events, so these are also taken from the Steps.
            "stall": step.stalled,
            "takeover": step.takeover,
            "bounds": step.cause.startswith("bounds:"),
        }
        for kind, happened in incidents.items():
            if happened:
                self._mark(kind, self.time_ns(bag, entry.log_time_ns))

    def _mark(self, kind: str, time_ns: int) -> None:
        self.marks[kind].add(time_ns - time_ns % _MARK_NS)


def _origins_ns(catalog: Catalog) -> Iterator[tuple[Bag, int]]:
    """A run may be resumed days later, or on a simulator whose time begins anew."""
    spans: dict[Bag, tuple[int, int]] = {}
    for episode in catalog.summaries:
        start_ns, end_ns = spans.get(episode.bag, (episode.start_ns, episode.end_ns))
        spans[episode.bag] = min(start_ns, episode.start_ns), max(end_ns, episode.end_ns)
    elapsed_ns = 0
    for bag, (start_ns, end_ns) in spans.items():
        yield bag, start_ns - elapsed_ns
        elapsed_ns += end_ns - start_ns
