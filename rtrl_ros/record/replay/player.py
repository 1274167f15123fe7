"""Runs a Task over a bag, in the same `Loop` that ran it live."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rtrl_ros.config import SensorConfig, TaskConfig
from rtrl_ros.config.teleop import VERDICTS
from rtrl_ros.core.clock import ns
from rtrl_ros.core.step_spaces import from_numbers, number_dtype, numbers
from rtrl_ros.core.task import StepResult, Task
from rtrl_ros.record.bag.message_index import MessageIndex
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry, Run
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.replay.backend import BagBackend
from rtrl_ros.record.replay.feeds import Feed, NamedFeed, TopicFeed
from rtrl_ros.record.replay.loop import ReplayLoop
from rtrl_ros.record.replay.matching import TaskLike, acts_as_recorded, find_source, task_for
from rtrl_ros.safety.task_bounds import value_bounds

_LEAD_IN_S = 10.0
_MOST_SPARE_SNAPSHOTS = 10_000


class Replayed(NamedTuple):
    """A Step, and what the Task makes of it now."""

    entry: Entry
    task: Task
    result: StepResult | None
    """None if the Task has ended the episode already, or if the bag lacks what the step needs."""
    asked: np.ndarray
    """The agent's action, flattened. Empty if there was none, or if it was in other terms than the Task's."""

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


class Losses:
    """What could not be replayed as it should."""

    def __init__(self) -> None:
        self.played = self.short_resets = 0
        self.left_out = Counter[str]()
        """Steps, by the reason."""


def replay(bag: Bag, entries: Iterator[Entry], task: TaskLike | None, losses: Losses) -> Iterator[Replayed]:
    """One result for each of these Steps, which are of one run."""
    if not (first := next(entries, None)):
        return
    player = _player_for(task_for(first.run, task), first, bag, losses)
    try:
        yield from map(player.play, chain([first], entries))
    finally:
        player.loop.close()


def sensor_messages(bag: Bag, topic: str, spec: SensorConfig, oldest_ns: int) -> MessageIndex:
    """From early enough to fill a window that ends at the log time `oldest_ns`."""
    lead_in_ns = ns(_LEAD_IN_S + spec.window * (spec.timeout or 1.0))
    return MessageIndex(bag.messages([topic], 0 if is_never_stale(spec) else oldest_ns - lead_in_ns))


def messages_from(
    bag: Bag, first: Entry, config: TaskConfig, name: str, topic: str, recorded: int | None
) -> MessageIndex:
    """Those that a sensor needs from the Step `first` on. `recorded` is its place in the Step."""
    spec, step = config.sensors[name], first.step
    if topic not in bag.topics and not spec.event:
        raise BagError(f"{bag.path} lacks {topic}, the topic of sensor '{name}': record that too")
    times_ns = step.look_times.tolist() + ([] if recorded is None else step.samples[recorded].times.tolist())
    return sensor_messages(bag, topic, spec, first.log_time_ns - (int(step.look_times[-1]) - min(times_ns)))


def is_never_stale(spec: SensorConfig) -> bool:
    return bool(spec.event or spec.state)


def _player_for(task: Task, first: Entry, bag: Bag, losses: Losses) -> "Player":
    config, recorded, step = task.config, list(first.run.config.sensors.values()), first.step
    topics = [samples.topic for samples in step.samples]
    own_bounds = _bounds(config) != _bounds(first.run.config)  # or else the Steps say when they were left
    feeds: dict[str, tuple[Feed, int | None]] = {}
    for name, spec in config.sensors.items():
        topic, index = find_source(config, name, first.run, topics, bag)
        messages = messages_from(bag, first, config, name, topic, index)
        if index is not None and set(spec.joints) == set(recorded[index].joints):
            feeds[name] = NamedFeed(config, name, topic, messages, own_bounds, recorded[index].window), index
        else:  # other joints make samples of other messages
            feeds[name] = TopicFeed(config, name, topic, messages, own_bounds), index
    return Player(task, feeds, own_bounds, not acts_as_recorded(task, first.run), losses)


def _with_arrays(plain: dict[str, Any]) -> Any:
    """A part of a reset's options, with numpy's arrays and numbers as they were live."""
    if plain.keys() != {"numpy", "values"}:
        return plain
    return np.array(plain["values"], number_dtype(plain["numpy"]))[()]


def _bounds(config: TaskConfig) -> list[Any]:
    """All that decides when a bound is left."""
    ranges = [(name, it.low, it.high, it.value, it.function) for name, it in config.all_bounds.items()]
    return [ranges, config.bounds and (config.signals, config.urdf)]


class Player:
    """Plays the Steps of one run. `feeds` and `own_bounds` are as for a `BagBackend`.

    With `follows`, the Steps' actions are of no use to the Task, so it takes their commands back to its own.
    """

    def __init__(
        self,
        task: Task,
        feeds: Mapping[str, tuple[Feed, int | None]],
        own_bounds: bool,
        follows: bool,
        losses: Losses,
    ) -> None:
        self.task, self._follows, self._losses = task, follows, losses
        self._feeds = {name: feed for name, (feed, _) in feeds.items()}
        spare_snapshots = min(int(task.config.reset.timeout / task.config.dt), _MOST_SPARE_SNAPSHOTS)
        self._backend = BagBackend(feeds, spare_snapshots, own_bounds)
        if own_bounds:
            for name, bounds in value_bounds(task.config, task.layouts, self._backend.buffers).items():
                self._feeds[name].bounds += bounds
        self.loop = ReplayLoop(task, self._backend)
        self._episode: int | None = None
        self._index, self._ended, self._lacks_reset = 0, False, False

    def play(self, entry: Entry) -> Replayed:
        return Replayed(
            entry, self.task, self._result(entry), np.empty(0) if self._follows else entry.step.action
        )

    def is_still_ended(self, entry: Entry) -> bool:
        """Whether an end of the Task's, or a bound, also holds at this step after the episode's last."""
        for _ in range(2):  # the first look also sees the samples since the last step, which are past
            self.loop.resume()
            cause = self._run_loop(entry, begins=False).info["cause"]
        return cause not in ("", "step limit")

    def _result(self, entry: Entry) -> StepResult | None:
        step = entry.step
        begins = step.episode != self._episode or not step.index
        has_no_gap = step.index == (0 if begins else self._index + 1)
        self._episode, self._index = step.episode, step.index
        if begins:
            self._ended = False
            self._lacks_reset = bool(step.index) and type(self.task).reset is not Task.reset
        if self._ended:
            return None
        result = None if self._lacks_reset else self._run_loop(entry, begins)
        if result and has_no_gap and all(feed.whole for feed in self._feeds.values()):
            self._losses.played += 1
            return result
        self._losses.left_out[self.what_lacks()] += 1
        return None

    def _run_loop(self, entry: Entry, begins: bool) -> StepResult:
        self._backend.load(entry, begins)
        try:
            result = self._reset(entry.step) if begins else self._step(entry.step, entry.run)
        except AttributeError as error:
            if not (self.loop.was_cut_short and isinstance(error.obj, Task)):
                raise
            raise BagError(
                f"the Task's reset waits for a motion that the bag lacks, so it never set '{error.name}'. "
                "Set that before the reset's first `yield`, or in a `finally`"
            ) from None
        self._ended = bool(result.info["cause"])
        return result

    def _reset(self, step: Any) -> StepResult:
        try:
            options = dict(json.loads(step.options or "{}", object_hook=_with_arrays))
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise BagError(f"the options of a reset in run {step.run} are damaged") from None
        observation, info = self.loop.reset(step.seed, options)
        self._losses.short_resets += self.loop.was_cut_short
        return StepResult(observation, 0.0, False, False, info)

    def _step(self, step: Any, run: Run) -> StepResult:
        task, loop = self.task, self.loop
        if len(step.look_times) > 1:  # the action was formed from fresh sensors
            loop.pause()
            self._backend.peek()
        loop.persons_action = None
        has_controls = run.config.teleop and run.config.teleop.action
        if has_controls and step.takeover and not self._follows and len(step.applied_action):
            loop.persons_action = from_numbers(task.action_space, step.applied_action, exact=True)
        # The end of a task may have a verdict's name. While it is unchanged, the two come to the same.
        is_unchanged = (task.config.ends, task.config.signals) == (run.config.ends, run.config.signals)
        if run.person_ended(step.cause) or (step.cause in VERDICTS and is_unchanged):
            loop.give_verdict(step.cause)
        if len(step.action) and not self._follows:
            loop.act(from_numbers(task.action_space, step.action, exact=True))
        observation, reward, terminated, truncated, info = (
            loop.follow() if self._follows else loop.sense_wait()
        )
        limit = task.config.episode_steps
        if limit and step.index >= limit and not info["cause"]:  # the loop has missed some Steps
            truncated, info["cause"] = True, "step limit"
        return StepResult(observation, reward, terminated, truncated, info)

    def what_lacks(self) -> str:
        if self._lacks_reset:
            return "the bag lacks the reset of their episode"
        for name, feed in self._feeds.items():
            if not feed.whole and feed.malformed:
                return f"the messages of {feed.topic} do not fit sensor '{name}': {feed.malformed}"
            if not feed.whole:
                joints = f", with the joints {', '.join(feed.spec.joints)}" if feed.spec.joints else ""
                return f"the bag lacks samples of {feed.topic} that they need{joints}"
        return "the bag lacks the Step before them"
