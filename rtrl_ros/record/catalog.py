"""The episodes of a bag, or of a folder of bags: their numbers, figures and labels."""

import logging
import operator
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Protocol

from rtrl_ros.record.bag.labels import Labels
from rtrl_ros.record.bag.reader import METADATA, STEP_TYPE, STRING_TYPE, Bag, BagPath, open_bags
from rtrl_ros.record.bag.runs import Entry, Run, no_steps
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.replay.matching import TaskLike
from rtrl_ros.record.replay.player import Losses, Replayed
from rtrl_ros.record.sources.plain import PlainBag
from rtrl_ros.record.sources.recorded import RecordedBag
from rtrl_ros.record.summary import Summary
from rtrl_ros.ros.steps import TASK

_log = logging.getLogger("rtrl_ros")


class Source(Protocol):
    """Where a bag's steps come from. `episodes` are some of its `summaries`, all of one run and in order."""

    bag: Bag
    summaries: list[Summary]

    def steps(self, episodes: list[Summary]) -> Iterator[Entry]:
        """As the bag has them."""

    def replay(self, episodes: list[Summary], from_start: bool, losses: Losses) -> Iterator[Replayed]:
        """With `from_start`, the Task may also be run on the episodes before and between these."""


class Catalog:
    """`path` is a bag, a folder of bags, or a run of `rtrl train`. `task` is as for `episodes`.

    Of a bag that rtrl_ros recorded, this reads only the Steps, and runs no Task.
    """

    def __init__(self, path: BagPath, task: TaskLike | None = None) -> None:
        self.path, self.task = path, task
        self._sources = _open(open_bags(path), task)
        self.bags = [source.bag for source in self._sources.values()]
        self.summaries = [summary for source in self._sources.values() for summary in source.summaries]
        """Of every episode, the dropped too."""
        for number, summary in enumerate(self.summaries, 1):
            summary.number = number
        self.read_labels()

    @property
    def name(self) -> str:
        path = Path(self.path).expanduser().resolve()
        return (
            path.name
            if path.is_dir()
            else self.bags[0].folder.resolve().name
            if path.name == METADATA
            else path.stem
        )

    def summary(self, number: int) -> Summary:
        if not 1 <= operator.index(number) <= len(self.summaries):
            raise BagError(
                f"there is no episode {number}: {self.path} has episodes 1 to {len(self.summaries)}"
            )
        return self.summaries[number - 1]

    def select(self, numbers: Iterable[int] | None = None) -> list[Summary]:
        """The episodes with these numbers, in the bag's order. By default, all but the dropped."""
        if numbers is None:
            return [summary for summary in self.summaries if not summary.dropped]
        return sorted({self.summary(number) for number in numbers}, key=lambda summary: summary.number)

    def require_episodes(self) -> None:
        if not self.summaries:
            raise no_steps(self.bags[0])
        if not self.select():
            raise BagError(
                f"every episode of {self.path} is dropped: `rtrl episodes --keep N` brings one back"
            )

    def label(self, numbers: Iterable[int], success: bool | None) -> None:
        """With None, the episodes are again as they were recorded."""
        self._change(numbers, success=success)

    def drop(self, numbers: Iterable[int], dropped: bool = True) -> None:
        self._change(numbers, dropped=dropped)

    def read_labels(self) -> None:
        """Again, for what other programs have changed."""
        for source in self._sources.values():
            labels = Labels(source.bag)
            for summary in source.summaries:
                summary.label = labels.of(summary.label)

    def steps(self, episodes: list[Summary]) -> Iterator[tuple[Summary, Entry]]:
        """The Steps of these episodes, each one's reset first."""
        for source, by_index in self._by_run(episodes):
            for entry in source.steps(list(by_index.values())):
                if summary := by_index.get(entry.step.episode):
                    yield summary, entry
        self._log_flaws()

    def replay(self, episodes: list[Summary], from_start: bool = True) -> Iterator[tuple[Summary, Replayed]]:
        """What the Task makes of their Steps now. Steps that cannot be replayed are logged at the end."""
        losses = Losses()
        for source, by_index in self._by_run(episodes):
            for replayed in source.replay(list(by_index.values()), from_start, losses):
                if summary := by_index.get(replayed.entry.step.episode):
                    yield summary, replayed
        self._log_flaws()
        if losses.left_out and not losses.played:
            raise BagError(f"no step of {self.path} can be replayed: {losses.left_out.most_common(1)[0][0]}")
        for reason, count in losses.left_out.most_common(10):
            _log.warning("%d steps of %s are left out: %s", count, self.path, reason)
        if losses.short_resets:
            _log.warning(
                "in %d episodes of %s, the Task's reset waits for a motion that is not in the bag. "
                "It was cut short there, and the episodes are kept",
                losses.short_resets,
                self.path,
            )

    def _by_run(self, episodes: list[Summary]) -> Iterator[tuple[Source, dict[int, Summary]]]:
        def origin(summary: Summary) -> tuple[Bag, Run]:
            return summary.bag, summary.run

        for (bag, _), summaries in groupby(episodes, origin):
            yield self._sources[bag], {summary.index: summary for summary in summaries}

    def _change(self, numbers: Iterable[int], **changes: bool | None) -> None:
        for bag, summaries in groupby(self.select(numbers), lambda summary: summary.bag):
            Labels(bag).change([summary.label for summary in summaries], changes)
        self.read_labels()

    def _log_flaws(self) -> None:
        for flaw in (flaw for bag in self.bags for flaw in bag.flaws):
            _log.warning("%s; all that is whole was read. `rtrl repair` makes the bag standard again", flaw)


def _open(bags: list[Bag], task: TaskLike | None) -> dict[Bag, Source]:
    """Among several bags, one of no use is passed over, such as that of a start which was killed."""
    sources: dict[Bag, Source] = {}
    errors = []
    for bag in bags:
        is_plain = not (bag.topics_of(STEP_TYPE) and bag.topics_of(STRING_TYPE, TASK))
        try:
            sources[bag] = PlainBag(bag, task) if is_plain and task is not None else RecordedBag(bag, task)
        except BagError as error:
            errors.append(error)
    if not sources:
        raise errors[0]
    for problem in errors:
        _log.warning("%s. That bag is left out", problem)
    return sources
