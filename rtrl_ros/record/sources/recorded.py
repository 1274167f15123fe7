"""A bag that holds the Steps of its runs."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from rtrl_ros.core.task import number_names
from rtrl_ros.errors import ConfigError
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry, read_runs, read_steps
from rtrl_ros.record.bag.step_heads import step_heads
from rtrl_ros.record.replay.matching import TaskLike, build_task
from rtrl_ros.record.replay.player import Losses, Replayed, replay
from rtrl_ros.record.summary import Summary

_log = logging.getLogger("rtrl_ros")


class RecordedBag:
    """A `Source`. Its runs come one after another, also if they were recorded side by side."""

    def __init__(self, bag: Bag, task: TaskLike | None) -> None:
        self.bag, self._task, runs = bag, task, read_runs(bag)
        for known in runs.values():
            if known.is_of_first_release and not known.config.task_code:  # it recorded no names
                with suppress(ConfigError):  # a sensor's type is not installed here
                    names = number_names(build_task(known.config))
                    if all(len(names[part]) == len(known.names[part]) for part in ("observation", "action")):
                        known.names = names
        self._by_run: dict[str, dict[int, Summary]] = {}
        strays = 0
        for step, time_ns in step_heads(bag):
            if not (run := runs.get(step.run)):
                strays += 1
                continue
            episodes = self._by_run.setdefault(step.run, {})
            if not (summary := episodes.get(step.episode)):
                summary = episodes[step.episode] = Summary(
                    bag, run, step.episode, time_ns, time_ns, step.seed
                )
            if step.step_index:
                summary.end_ns, summary.last_step = time_ns, step.step_index
                summary.duration_s += step.duration
                summary.stats.add(step.reward, run.info_of(step))
        self.summaries = [s for episodes in self._by_run.values() for s in episodes.values() if s.stats.steps]
        if strays:
            _log.warning("%s: %d Steps are left out, since their run has no description", bag.path, strays)

    def steps(self, episodes: list[Summary]) -> Iterator[Entry]:
        return self._between(episodes[0], episodes[-1])

    def replay(self, episodes: list[Summary], from_start: bool, losses: Losses) -> Iterator[Replayed]:
        if from_start:  # a Task may keep something from one episode to the next
            entries = self._between(next(iter(self._by_run[episodes[0].run.id].values())), episodes[-1])
        else:
            wanted = {episode.index for episode in episodes}
            entries = (entry for entry in self.steps(episodes) if entry.step.episode in wanted)
        return replay(self.bag, entries, self._task, losses)

    def _between(self, first: Summary, last: Summary) -> Iterator[Entry]:
        for entry in read_steps(self.bag, first.run, first.start_ns):
            if first.index <= entry.step.episode <= last.index:
                yield entry
            if (entry.step.episode, entry.step.index) >= (last.index, last.last_step):
                return
