"""`rtrl episodes`."""

import argparse
import json
from datetime import datetime
from typing import TYPE_CHECKING

from rtrl_ros.cli.bags import add_bag_arguments, episode_number, open_catalog
from rtrl_ros.cli.options import print_table

if TYPE_CHECKING:
    from rtrl_ros.record import Catalog
    from rtrl_ros.record.summary import Summary

_LABELS = {"success": True, "failure": False, "unlabel": None}
_DROPS = {"drop": True, "keep": False}
_HELP = {
    "success": "label these episodes as successes, such as: 3 7 10-12",
    "failure": "label them as failures",
    "unlabel": "forget such a label",
    "drop": "leave them out of everything that reads the bag",
    "keep": "bring them back",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser)
    for name, text in _HELP.items():
        parser.add_argument(
            f"--{name}", type=_ranges, nargs="+", action="extend", default=[], metavar="N", help=text
        )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(args: argparse.Namespace) -> None:
    catalog = open_catalog(args)
    chosen = {name: _numbers(catalog, getattr(args, name)) for name in _HELP}
    for names in (_LABELS, _DROPS):
        given = [number for name in names for number in chosen[name]]
        if len(set(given)) < len(given):
            raise ValueError(
                f"an episode is given to more than one of --{', --'.join(names)}: nothing was changed"
            )
    for name, numbers in chosen.items():
        if numbers and name in _LABELS:
            catalog.label(numbers, _LABELS[name])
        elif numbers:
            catalog.drop(numbers, _DROPS[name])

    if args.json:
        print(json.dumps([summary.as_plain() for summary in catalog.summaries]))
        return
    listed = catalog.select(set().union(*chosen.values())) or catalog.summaries
    heads = ("episode", "start", "seconds", "steps", "return", "taken over", "success", "ended by", "")
    print_table([heads, *map(_row, listed)])
    print("", *_totals(catalog), sep="\n")


def _ranges(text: str) -> list[range]:
    """Such as `3`, `3,7` or `10-12`."""
    ends = [
        [episode_number(end.strip()) for end in part.split("-", 1)] for part in text.strip(", ").split(",")
    ]
    if any(pair[-1] < pair[0] for pair in ends):
        raise argparse.ArgumentTypeError(f"'{text}' runs backwards")
    return [range(pair[0], pair[-1] + 1) for pair in ends]


def _numbers(catalog: "Catalog", arguments: list[list[range]]) -> set[int]:
    """All are checked before any is changed."""
    return {catalog.summary(number).number for ranges in arguments for span in ranges for number in span}


def _row(episode: "Summary") -> tuple[str, ...]:
    stats, start_s = episode.stats, episode.start_ns / 1e9
    success = {True: "yes", False: "no", None: "-"}[episode.success]
    return (
        str(episode.number),
        f"{datetime.fromtimestamp(start_s):%Y-%m-%d %H:%M:%S}" if episode.is_dated else f"{start_s:.1f} s",
        f"{episode.duration_s:.1f}",
        str(stats.steps),
        f"{stats.total_reward:.2f}",
        f"{stats.takeover_share:.0%}",
        success if episode.label.success is None else f"{success} (labelled)",
        "".join(char if char.isprintable() else " " for char in episode.cause[:60]),
        "dropped" if episode.dropped else "",
    )


def _totals(catalog: "Catalog") -> list[str]:
    from rtrl_ros.core.run_stats import outcome_lines

    kept = catalog.select()
    counts = [
        sum(getattr(e.stats, name) for e in kept) for name in ("takeover_steps", "unknown_steps", "steps")
    ]
    successes = sum(bool(episode.success) for episode in kept)
    dropped = len(catalog.summaries) - len(kept)
    return [
        f"episodes  {len(kept)} kept, of which {successes} succeeded, whoever drove; {dropped} dropped",
        *outcome_lines([episode.policy_success for episode in kept], *counts),
    ]
