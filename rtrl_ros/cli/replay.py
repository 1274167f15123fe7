"""`rtrl replay`."""

import argparse
import contextlib
import json
import sys
import time
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from rtrl_ros.cli.bags import add_bag_arguments, open_catalog
from rtrl_ros.core.run_stats import RunStats, StepStats
from rtrl_ros.system.progress import counted

if TYPE_CHECKING:
    from rtrl_ros.record.replay.player import Replayed
    from rtrl_ros.record.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser)
    parser.add_argument(
        "--json", action="store_true", help="print only each episode's figures, as `rtrl run`"
    )


def run(args: argparse.Namespace) -> int:
    outcome, began_s = _Outcome(), time.monotonic()
    notes = sys.stderr if args.json else sys.stdout
    with contextlib.redirect_stdout(notes):  # a Task may print
        catalog = open_catalog(args)
        catalog.require_episodes()
        for summary, replayed in counted(catalog.replay(catalog.select()), "steps"):
            outcome.add(summary, replayed)
    for summary, episode in outcome.episodes.items():
        if summary.verdict is not None:
            episode.is_success = summary.verdict
    stats = RunStats(outcome.episodes.values())

    if args.json:
        print(json.dumps(stats.as_plain()))
    else:
        print(*(_describe(*pair) for pair in outcome.episodes.items()), *stats.outcomes(), sep="\n")
        print(f"{outcome.robot_s:.1f} s of robot time in {time.monotonic() - began_s:.1f} s")
    if dropped := sum(bag.dropped_messages() for bag in catalog.bags):
        print(f"{dropped} messages were dropped while this bag was recorded", file=notes)
    if outcome.compared_steps:
        print(outcome.verdict(), file=notes)
    return 1 if outcome.differences and not args.task else 0


def _describe(summary: "Summary", episode: StepStats) -> str:
    recorded = summary.stats.total_reward
    was = "" if episode.total_reward == recorded else f" (recorded: {recorded:.2f})"
    figures = f"steps {episode.steps}  return {episode.total_reward:.2f}{was}"
    return f"episode {summary.number}  {figures}  ended by: {episode.cause or 'cut off'}"


class _Outcome:
    """What a replay gave, and how that differs from the recording."""

    def __init__(self) -> None:
        self.robot_s, self.compared_steps = 0.0, 0
        self.differences = Counter[str]()
        self.episodes: defaultdict[Summary, StepStats] = defaultdict(StepStats)
        self._first_difference = ""

    def add(self, summary: "Summary", replayed: "Replayed") -> None:
        step, result = replayed.entry.step, replayed.result
        if not result:
            return
        if step.index:
            self.episodes[summary].add(result.reward, result.info)
            self.robot_s += step.duration
        if summary.run.is_plain:  # nothing was recorded to compare with
            return
        self.compared_steps += bool(step.index)
        if differences := replayed.differences():
            self._first_difference = self._first_difference or f"episode {summary.number}, step {step.index}"
            self.differences.update(differences)

    def verdict(self) -> str:
        steps = self.compared_steps
        if not self.differences:
            return f"{steps} steps: observations, rewards and ends are identical to the recorded ones"
        counts = ", ".join(f"{count} {what}" for what, count in self.differences.items())
        return f"{steps} steps: {counts} differ from the recorded ones, first in {self._first_difference}"
