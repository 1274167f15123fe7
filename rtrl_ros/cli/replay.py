"""`rtrl replay`."""

import argparse
import contextlib
import json
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from rtrl_ros.cli.bags import add_bag_argument, add_task_option, counted

if TYPE_CHECKING:
    from rtrl_ros.record.replay.player import Replayed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_argument(parser)
    add_task_option(parser)
    parser.add_argument("--json", action="store_true", help="print only each episode's steps and return")


def run(args: argparse.Namespace) -> int:
    from rtrl_ros.record.bag.reader import Bag
    from rtrl_ros.record.bag.runs import no_steps, read_runs
    from rtrl_ros.record.replay.player import replay

    bag, outcome, began_s = Bag(args.bag), _Outcome(), time.monotonic()
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):  # a Task may print
        for replayed in counted(replay(bag, read_runs(bag), args.task), "steps"):
            outcome.add(replayed)
    if not (episodes := outcome.episodes):
        raise no_steps(bag)

    if args.json:
        print(json.dumps([{"steps": episode.steps, "return": episode.total_reward} for episode in episodes]))
    else:
        for number, episode in enumerate(episodes, 1):
            print(f"episode {number}  {episode}")
        print(f"{outcome.robot_s:.1f} s of robot time in {time.monotonic() - began_s:.1f} s")
    notes = sys.stderr if args.json else sys.stdout
    if dropped := bag.dropped_messages():
        print(f"{dropped} messages were dropped while this bag was recorded", file=notes)
    print(outcome.verdict(), file=notes)
    return 1 if outcome.differences and not args.task else 0


@dataclass
class _Episode:
    steps: int = 0
    total_reward: float = 0.0
    recorded_reward: float = 0.0
    cause: str = ""

    def __str__(self) -> str:
        was = "" if self.total_reward == self.recorded_reward else f" (recorded: {self.recorded_reward:.2f})"
        return f"steps {self.steps}  return {self.total_reward:.2f}{was}  ended by: {self.cause or 'cut off'}"


class _Outcome:
    """What a replay gave, and how that differs from the recording."""

    def __init__(self) -> None:
        self.robot_s = 0.0
        self.differences = Counter[str]()
        self._episodes: defaultdict[tuple[str, int], _Episode] = defaultdict(_Episode)
        self._first_difference = ""

    @property
    def episodes(self) -> list[_Episode]:
        """Those with a step, which are the ones that get a number."""
        return [episode for episode in self._episodes.values() if episode.steps]

    def add(self, replayed: "Replayed") -> None:
        step, transition = replayed.entry.step, replayed.result
        episode = self._episodes[step.run, step.episode]
        episode.recorded_reward += step.reward
        if not transition:
            return
        if step.index:
            _, reward, _, _, info = transition
            episode.steps += 1
            episode.total_reward += reward if type(reward) is float else float(reward.sum())
            episode.cause = info["cause"]
            self.robot_s += step.duration
        if differences := replayed.differences():
            if not self.differences:
                earlier = takewhile(lambda other: other is not episode, self._episodes.values())
                number = 1 + sum(other.steps > 0 for other in earlier)
                self._first_difference = f"episode {number}, step {step.index}"
            self.differences.update(differences)

    def verdict(self) -> str:
        steps = sum(episode.steps for episode in self.episodes)
        if not self.differences:
            return f"{steps} steps: observations, rewards and ends are identical to the recorded ones"
        counts = ", ".join(f"{count} {what}" for what, count in self.differences.items())
        return f"{steps} steps: {counts} differ from the recorded ones, first in {self._first_difference}"
