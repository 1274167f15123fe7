"""`rtrl replay`."""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rtrl_ros.record.replay import Replayed

_Item = TypeVar("_Item")
_REDRAW_S = 0.2


def add_bag_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", metavar="BAG", help="a bag's folder")
    parser.add_argument(
        "--task", metavar="TASK", help="a task file or bundled name, to run in place of the recorded one"
    )


def counted(items: Iterable[_Item], what: str) -> Iterator[_Item]:
    """Shows on a terminal how many have passed."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console

    with Console(stderr=True).status(f"reading {what}") as status:
        drawn_at = time.monotonic()
        for count, item in enumerate(items):
            if time.monotonic() - drawn_at > _REDRAW_S:
                status.update(f"{count} {what}")
                drawn_at = time.monotonic()
            yield item


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print only each episode's steps and return")


def run(args: argparse.Namespace) -> int:
    from rtrl_ros.record.bag import Bag
    from rtrl_ros.record.folder import dropped_messages
    from rtrl_ros.record.replay import replay
    from rtrl_ros.record.runs import no_steps, read_runs

    sys.path.append(str(Path.cwd()))  # as `python -m` would, for the user's own Task
    bag, outcome, began_s = Bag(args.bag), _Outcome(), time.monotonic()
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):  # a Task may print
        for replayed in counted(replay(bag, read_runs(bag), args.task), "steps"):
            outcome.add(replayed)
    episodes = [episode for episode in outcome.episodes.values() if episode["steps"]]
    if not episodes:
        raise no_steps(bag)

    if args.json:
        print(json.dumps([{key: episode[key] for key in ("steps", "return")} for episode in episodes]))
    else:
        for number, episode in enumerate(episodes, 1):
            was = (
                "" if episode["return"] == episode["recorded"] else f" (recorded: {episode['recorded']:.2f})"
            )
            print(
                f"episode {number}  steps {episode['steps']}  return {episode['return']:.2f}{was}  "
                f"ended by: {episode['cause'] or 'cut off'}"
            )
        print(f"{outcome.robot_s:.1f} s of robot time in {time.monotonic() - began_s:.1f} s")
    notes = sys.stderr if args.json else sys.stdout
    if dropped := dropped_messages(bag):
        print(f"{dropped} messages were dropped while this bag was recorded", file=notes)
    print(outcome.verdict(sum(episode["steps"] for episode in episodes)), file=notes)
    return 1 if outcome.first_difference and not args.task else 0


class _Outcome:
    def __init__(self) -> None:
        self.episodes: dict[tuple[str, int], dict[str, Any]] = {}
        self.robot_s, self.first_difference = 0.0, ""
        self._differences: dict[str, int] = {}

    def add(self, replayed: "Replayed") -> None:
        step, transition = replayed.entry.step, replayed.transition
        key = step.run, step.episode
        if key not in self.episodes:
            self.episodes[key] = {"steps": 0, "return": 0.0, "recorded": 0.0, "cause": ""}
        episode = self.episodes[key]
        episode["recorded"] += step.reward
        if not transition:
            return
        if step.index:
            reward = transition[1]
            episode["steps"] += 1
            episode["return"] += reward if type(reward) is float else float(reward.sum())
            episode["cause"] = transition[4]["cause"]
            self.robot_s += step.duration
        for what in replayed.differences():
            self._differences[what] = self._differences.get(what, 0) + 1
            self.first_difference = (
                self.first_difference or f"episode {len(self.episodes)}, step {step.index}"
            )

    def verdict(self, steps: int) -> str:
        if not self.first_difference:
            return f"{steps} steps: observations, rewards and ends are identical to the recorded ones"
        counts = ", ".join(f"{count} {what}" for what, count in self._differences.items())
        return f"{steps} steps: {counts} differ from the recorded ones, first in {self.first_difference}"
