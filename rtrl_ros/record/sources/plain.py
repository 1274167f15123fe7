"""A bag with only a robot's own topics, cut into steps by a task."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from rtrl_ros import __version__
from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.core.step_spaces import numbers
from rtrl_ros.core.task import StepResult, number_names
from rtrl_ros.core.terms.commands import HeldPosition
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.record.bag.message_index import Horizon, Item
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry, Run
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.replay.feeds import Moment, Named, TopicFeed
from rtrl_ros.record.replay.matching import TaskLike, build_task, find_topic, whole_config
from rtrl_ros.record.replay.player import Losses, Player, Replayed, is_never_stale, sensor_messages
from rtrl_ros.record.sources.commands import Commands, driven_spans, observation_times
from rtrl_ros.record.summary import Summary

_log = logging.getLogger("rtrl_ros")
_ANYWHERE = 1 << 62


class PlainBag:
    """A `Source`. An observation is of what had arrived by then, and its action of the commands after it."""

    def __init__(self, bag: Bag, task: TaskLike) -> None:
        self.bag, self.config = bag, whole_config(task)
        config = self.config
        self.sensor_topics = {name: find_topic(bag, config, "sensors", name) for name in config.sensors}
        self.commands = {
            name: Commands(bag, config, name, find_topic(bag, config, "actuators", name))
            for name in config.actuators
        }
        self.takeovers = [
            Commands(bag, config, name, topic)
            for name, spec in config.actuators.items()
            for topic in (bag.topics_of(spec.type or "", spec.takeover.topic)[:1] if spec.takeover else ())
        ]
        self.summaries: list[Summary] = []
        self._driven_since_ns: list[int] = []
        losses = Losses()
        with closing(_Sampler(self, 0, losses, with_frames=False)) as sampler:
            self.run = sampler.run
            for span in driven_spans(list(self.commands.values())):
                self._find_episodes(sampler, span, losses)
        if not self.summaries:
            reason = losses.left_out.most_common(1)[0][0] if losses.left_out else "it has no command"
            raise BagError(f"{bag.path} has no steps: {reason}")
        for reason, count in losses.left_out.most_common(10):
            _log.warning("%d steps of %s are left out: %s", count, bag.path, reason)

    def _find_episodes(self, sampler: "_Sampler", span: np.ndarray, losses: Losses) -> None:
        actuators, dt_ns = list(self.commands.values()), ns(self.config.dt)
        ticks_ns = observation_times(actuators, span, dt_ns)
        summary, has_ended, since_ns, tick_ns = None, False, ticks_ns[0], ticks_ns[0] - dt_ns
        while tick_ns < ticks_ns[-1]:
            if has_ended and len(rest := span[np.searchsorted(span, tick_ns + dt_ns * 3 // 4) :]):
                ticks_ns = observation_times(actuators, rest, dt_ns)  # the next episode has its own phase
                tick_ns = ticks_ns[0] - dt_ns
            tick_ns += dt_ns
            if problem := sampler.advance(tick_ns):
                losses.left_out[problem] += tick_ns != ticks_ns[-1]
                summary, has_ended = None, False
                continue
            if summary:
                if has_ended and sampler.is_still_ended(tick_ns, since_ns):
                    losses.left_out["an episode had ended, and that end still held"] += 1
                    continue
                if not has_ended and (result := sampler.step(tick_ns, since_ns).result):
                    self._add_step(summary, tick_ns, since_ns, result)
                    has_ended = result.info["cause"] not in ("", "step limit")
                    if result.info["cause"] != "step limit":
                        continue
            summary, has_ended = Summary(self.bag, self.run, len(self.summaries), tick_ns, tick_ns), False
            if tick_ns != ticks_ns[-1]:
                sampler.reset(summary.index, tick_ns, since_ns)
        losses.left_out += {}  # without the counts of zero

    def _add_step(self, summary: Summary, tick_ns: int, since_ns: int, result: StepResult) -> None:
        if not summary.stats.steps:
            self.summaries.append(summary)
            self._driven_since_ns.append(since_ns)
        summary.stats.add(result.reward, result.info)
        summary.end_ns, summary.last_step = tick_ns, summary.stats.steps
        summary.duration_s = (tick_ns - summary.start_ns) / SECOND

    def steps(self, episodes: list[Summary]) -> Iterator[Entry]:
        return (step.entry for step in self._play(episodes, Losses(), with_frames=False) if step.result)

    def replay(self, episodes: list[Summary], from_start: bool, losses: Losses) -> Iterator[Replayed]:
        return self._play(episodes, losses, with_frames=True)

    def _play(self, episodes: list[Summary], losses: Losses, with_frames: bool) -> Iterator[Replayed]:
        dt_ns = ns(self.config.dt)
        with closing(_Sampler(self, episodes[0].start_ns, losses, with_frames)) as sampler:
            for episode in episodes:
                since_ns = self._driven_since_ns[episode.index]
                sampler.advance(episode.start_ns)
                yield sampler.reset(episode.index, episode.start_ns, since_ns)
                for tick_ns in range(episode.start_ns + dt_ns, episode.end_ns + 1, dt_ns):
                    sampler.advance(tick_ns)
                    yield sampler.step(tick_ns, since_ns)


class _Sampler:
    """Makes the Steps that the bag lacks, and plays them. Time only goes forward, by `advance`.

    Without `with_frames`, cameras are not decoded, unless a detector or the task's code may look at them.
    """

    def __init__(self, source: PlainBag, start_ns: int, losses: Losses, with_frames: bool) -> None:
        self._source, config = source, source.config
        self._task = task = build_task(config)
        if not task.has_way_back:
            raise config.error(
                "has an `actuate` but no `applied_action`, so a bag's commands cannot be told as its actions",
                "task",
            )
        self.run = Run(
            "", 0, __version__, config, task.observation_space, task.action_space, number_names(task)
        )
        decodes = with_frames or bool(config.task_code) or any(it.detector for it in config.signals.values())
        self._feeds = {
            name: _PlainFeed(source.bag, config, name, topic, start_ns, decodes)
            for name, topic in source.sensor_topics.items()
        }
        feeds = {name: (feed, None) for name, feed in self._feeds.items()}
        self._player = Player(task, feeds, own_bounds=True, follows=True, losses=losses)
        scope = Scope(config, task.layouts)
        self._held = {name: HeldPosition.of(scope, name) for name in config.actuators}
        self._episode = self._index = 0

    def advance(self, tick_ns: int) -> str:
        """Take what has arrived by then. Returns why that makes no observation, if it makes none."""
        for feed in self._feeds.values():
            feed.advance(Moment(tick_ns, 0, Horizon(_ANYWHERE, tick_ns), begins=False), None)
        silent = [feed.topic for feed in self._feeds.values() if feed.spans_gap]
        if not all(feed.whole for feed in self._feeds.values()):
            return self._player.what_lacks()
        return f"{silent[0]} was silent for longer than its sensor's timeout" if silent else ""

    def reset(self, index: int, tick_ns: int, since_ns: int) -> Replayed:
        self._episode, self._index = index, 0
        return self._play(*self._entry(tick_ns, since_ns))

    def step(self, tick_ns: int, since_ns: int) -> Replayed:
        self._index += 1
        return self._play(*self._entry(tick_ns, since_ns))

    def is_still_ended(self, tick_ns: int, since_ns: int) -> bool:
        return self._player.is_still_ended(self._entry(tick_ns, since_ns)[0])

    def close(self) -> None:
        self._player.loop.close()

    def _entry(self, tick_ns: int, since_ns: int) -> tuple[Entry, bool]:
        """And whether its commands are known."""
        values = [value for name in self._held for value in self._command(name, tick_ns, since_ns)]
        applied, dt = np.nan_to_num(values), self._task.config.dt
        seconds, nanoseconds = divmod(tick_ns, SECOND)
        step = SimpleNamespace(
            header=SimpleNamespace(stamp=SimpleNamespace(sec=seconds, nanosec=nanoseconds)),
            run="",
            episode=self._episode,
            index=self._index,
            action=np.empty(0),
            applied=applied,
            cause="",
            stalled=False,
            takeover=any(person.any_between(tick_ns - ns(dt), tick_ns) for person in self._source.takeovers),
            duration=dt if self._index else 0.0,
            overrun=0.0,
            reaction=0.0,
            seed=self._episode,
            options="",
            look_times=np.array([tick_ns]),
            look_applied=applied,
            samples=[],
        )
        return Entry(self.run, step, _ANYWHERE, tick_ns), not np.isnan(values).any()

    def _command(self, name: str, tick_ns: int, since_ns: int) -> list[float]:
        commands = self._source.commands[name]
        if (values := commands.before(tick_ns, since_ns)) is not None:
            return values
        if held := self._held[name]:
            return held.read(self._feeds[held.sensor].buffer.read(1)[0][0])
        return [np.nan] * len(commands.spec.low)

    def _play(self, entry: Entry, is_known: bool) -> Replayed:
        """It completes the Step with the Task's results."""
        task, step, replayed = self._task, entry.step, self._player.play(entry)
        if result := replayed.result:
            info = result.info
            if step.index and not is_known:
                info["action_known"] = False
                info.pop("applied_action", None)
            action = numbers(task.action_space, info["applied_action"]) if "applied_action" in info else b""
            vars(step).update(
                observation=np.frombuffer(numbers(task.observation_space, result.observation)),
                applied_action=np.frombuffer(action),
                reward=float(np.sum(result.reward)),
                cause=info["cause"],
                ages=np.array(list(info["age"].values())),
                samples=[
                    SimpleNamespace(sensor=name, topic=feed.topic, digests=[feed.digest])
                    for name, feed in self._feeds.items()
                ],
            )
        return replayed


class _PlainFeed(TopicFeed):
    """It finds the gaps in a sensor's stream, by the time-out that it would have live."""

    def __init__(
        self, bag: Bag, config: TaskConfig, name: str, topic: str, start_ns: int, decodes_frames: bool
    ) -> None:
        super().__init__(
            config, name, topic, sensor_messages(bag, topic, config.sensors[name], start_ns), True
        )
        self._skips_frames = self._is_camera and not decodes_frames
        first_times_ns = [time_ns for _, _, time_ns, _ in islice(bag.messages([topic]), 20)]
        period_ns = np.median(np.diff(first_times_ns)) if len(first_times_ns) > 2 else 0
        self._timeout_ns = ns(self.spec.timeout or 0) or max(ns(max(0.25, 2 * config.dt)), 3 * period_ns)
        self._time_ns: int | None = None
        self._fresh_from = self.digest = 0
        self.spans_gap = False
        """Whether the latest sample is stale, or the window reaches back over a gap."""

    def advance(self, moment: Moment, named: Named | None) -> None:
        if moment.time_ns == self._time_ns:
            return
        self._time_ns = moment.time_ns
        super().advance(moment, named)
        if moment.time_ns - self.latest_ns > self._timeout_ns and not is_never_stale(self.spec):
            self._fresh_from = self.end
        self.spans_gap = self.end - self.spec.window < self._fresh_from

    def _decode(self, item: Item) -> Any:
        self.digest = item.digests[0]
        return self._row if self._skips_frames else super()._decode(item)
