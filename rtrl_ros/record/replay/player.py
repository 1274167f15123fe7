"""Runs a Task over a bag, in the same `Loop` that ran it live."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.loop import Loop
from rtrl_ros.core.step_spaces import from_numbers, numbers
from rtrl_ros.core.task import StepResult, Task
from rtrl_ros.errors import RobotFault
from rtrl_ros.record.bag.message_index import MessageIndex
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry, Run, read_steps
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.replay.backend import BagBackend, EndlessReset
from rtrl_ros.record.replay.feeds import Feed, NamedFeed, TopicFeed
from rtrl_ros.record.replay.matching import TaskLike, find_source, task_for

_log = logging.getLogger("rtrl_ros")
_MOST_SPARE_SNAPSHOTS = 10_000


class Replayed(NamedTuple):
    """A recorded Step, and what the Task makes of it now."""

    entry: Entry
    task: Task
    result: StepResult | None
    """None if the Task has ended the episode already, or if the bag lacks what the step needs."""

    def differences(self) -> list[str]:
        """What is not bit for bit as it was live. A Step has no images, but its frames match by digest."""
        assert self.result
        step, (observation, reward, terminated, truncated, _) = self.entry.step, self.result
        rewards = step.rewards if len(step.rewards) else np.float64(step.reward)
        ends = step.terminations.tolist() or [step.terminated], step.truncated
        same = {
            "observations": numbers(self.task.observation_space, observation) == step.observation.tobytes(),
            "rewards": np.float64(reward).tobytes() == rewards.tobytes(),
            "ends": (np.ravel(terminated).tolist(), truncated) == ends,
        }
        return [what for what, is_same in same.items() if not is_same]


def replay(bag: Bag, runs: dict[str, Run], task: TaskLike | None = None) -> Iterator[Replayed]:
    """One result for each Step of the bag. Steps that cannot be replayed are logged at the end."""
    players: dict[str, _Player] = {}
    message_indexes: dict[str, MessageIndex] = {}
    left_out, played = Counter[str](), 0
    try:
        for entry in read_steps(bag, runs):
            if entry.run.id not in players:
                # An index is shared by the runs on its topic, and outlasts them only until another begins.
                players[entry.run.id] = _Player(
                    task_for(entry.run, task), entry, bag, message_indexes, left_out
                )
                message_indexes = {
                    topic: messages
                    for player in players.values()
                    for topic, messages in player.message_indexes.items()
                }
            player = players[entry.run.id]
            result = player.play(entry)
            played += result is not None
            yield Replayed(entry, player.loop.task, result)
            if entry.is_last:
                players.pop(entry.run.id).loop.close()
    finally:
        for player in players.values():
            player.loop.close()
    if left_out and not played:
        raise BagError(f"no step of {bag.path} can be replayed: {left_out.most_common(1)[0][0]}")
    for reason, count in left_out.most_common(10):
        _log.warning("%d steps of %s are left out: %s", count, bag.path, reason)


def _with_arrays(plain: dict[str, Any]) -> Any:
    """A part of a reset's options, with numpy's arrays and numbers as they were live."""
    if plain.keys() != {"numpy", "values"}:
        return plain
    if (dtype := np.dtype(plain["numpy"])).kind not in "biuf":
        raise ValueError(f"{dtype} is no type of number")
    return np.array(plain["values"], dtype)[()]


def _bounds(config: TaskConfig) -> list[Any]:
    return [sensor.bounds for sensor in config.sensors.values() if sensor.bounds]


class _Player:
    """Plays the Steps of one run. `left_out` counts those that it cannot, by the reason."""

    def __init__(
        self,
        task: Task,
        first: Entry,
        bag: Bag,
        message_indexes: dict[str, MessageIndex],
        left_out: Counter[str],
    ) -> None:
        config, recorded = task.config, list(first.run.config.sensors.values())
        topics = [samples.topic for samples in first.step.samples]
        own_bounds = _bounds(config) != _bounds(first.run.config)  # or else the Steps say when they were left
        self.message_indexes: dict[str, MessageIndex] = {}
        self._topics: dict[str, str] = {}
        feeds: dict[str, tuple[Feed, int | None]] = {}
        for name, spec in config.sensors.items():
            topic, index = find_source(config, name, first.run, topics, bag)
            if topic not in bag.topics and not spec.event:
                raise BagError(f"{bag.path} lacks {topic}, the topic of sensor '{name}': record that too")
            messages = self.message_indexes.setdefault(
                topic, message_indexes.get(topic) or MessageIndex(bag.messages([topic]))
            )
            feed: Feed
            if index is not None and set(spec.joints) == set(recorded[index].joints):
                feed = NamedFeed(config, name, messages, own_bounds, recorded[index].window)
            else:  # other joints make samples of other messages
                feed = TopicFeed(config, name, messages, own_bounds)
            feeds[name], self._topics[name] = (feed, index), topic
        self._feeds = {name: feed for name, (feed, _) in feeds.items()}
        spare_snapshots = min(int(config.reset.timeout / config.dt), _MOST_SPARE_SNAPSHOTS)
        self._backend = BagBackend(feeds, spare_snapshots, own_bounds)
        self.loop = Loop(task, self._backend)
        self._left_out = left_out
        self._episode: int | None = None
        self._index, self._ended, self._why_stuck = 0, False, ""

    def play(self, entry: Entry) -> StepResult | None:
        step = entry.step
        begins, follows = step.episode != self._episode, step.index == self._index + 1
        self._episode, self._index = step.episode, step.index
        if begins:
            self._ended, self._why_stuck = False, ""
            if step.index and type(self.loop.task).reset is not Task.reset:
                self._why_stuck = "the bag lacks the reset of their episode"
        if self._ended:
            return None
        result = None if self._why_stuck else self._run_loop(entry, begins)
        has_no_gap = step.index == 0 if begins else follows
        if result and has_no_gap and all(feed.whole for feed in self._feeds.values()):
            return result
        self._left_out[self._why_stuck or self._what_lacks()] += 1
        return None

    def _run_loop(self, entry: Entry, begins: bool) -> StepResult | None:
        self._backend.load(entry, begins)
        try:
            result = self._reset(entry.step) if begins else self._step(entry.step)
        except EndlessReset:
            self._why_stuck = "the Task's reset does not finish on the recorded motion"
            return None
        self._ended = bool(result[4]["cause"])
        return result

    def _reset(self, step: Any) -> StepResult:
        try:
            options = dict(json.loads(step.options or "{}", object_hook=_with_arrays))
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise BagError(f"the options of episode {step.episode} are damaged") from None
        try:
            observation, info = self.loop.reset(step.seed, options)
        except RobotFault:  # its time-out
            raise EndlessReset from None
        return StepResult(observation, 0.0, False, False, info)

    def _step(self, step: Any) -> StepResult:
        task = self.loop.task
        if len(step.look_times) > 1:  # the action was formed from fresh sensors
            self.loop.pause()
            self._backend.peek()
        if len(step.action):
            self.loop.act(from_numbers(task.action_space, step.action, exact=True))
        observation, reward, terminated, truncated, info = self.loop.sense_wait()
        limit = task.config.episode_steps
        if limit and step.index >= limit and not info["cause"]:  # the loop has missed some Steps
            truncated, info["cause"] = True, "step limit"
        return StepResult(observation, reward, terminated, truncated, info)

    def _what_lacks(self) -> str:
        for name, feed in self._feeds.items():
            if not feed.whole and feed.malformed:
                return f"the messages of {self._topics[name]} do not fit sensor '{name}': {feed.malformed}"
            if not feed.whole:
                joints = f", with the joints {', '.join(feed.spec.joints)}" if feed.spec.joints else ""
                return f"the bag lacks samples of {self._topics[name]} that they need{joints}"
        return "the bag lacks the Step before them"
