"""`rtrl detector`: train a success detector from labelled episodes."""

import argparse
import json
import logging
import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtrl_ros import vision
from rtrl_ros.cli.options import add_encoder_argument
from rtrl_ros.core.terms.scope import cameras_of
from rtrl_ros.errors import did_you_mean
from rtrl_ros.record import Catalog, Episode, episodes
from rtrl_ros.record.replay.matching import whole_config
from rtrl_ros.ros.codec import make_decoder
from rtrl_ros.system.progress import counted

if TYPE_CHECKING:
    from rtrl_ros.vision.encoder import Encoder
    from rtrl_ros.vision.training import Example

_log = logging.getLogger("rtrl_ros")
_MAX_PIECE_BYTES = 64 << 20
_TARGET_RATE = 0.01


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "bags", nargs="+", metavar="BAG", help="a bag, a folder of bags, or a run of `rtrl train`"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder for the detector")
    parser.add_argument("--task", metavar="TASK", help="for a plain bag, or in place of the recorded one")
    parser.add_argument(
        "--camera", action="append", default=[], metavar="NAME", help="look through this one (default: all)"
    )
    add_encoder_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the report as one object")


def run(args: argparse.Namespace) -> None:
    vision.require_libraries()
    from rtrl_ros.vision.detector import Detector
    from rtrl_ros.vision.encoder import load_encoder
    from rtrl_ros.vision.training import train

    out = Path(args.out).expanduser()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ValueError(f"{out} is not empty: give another --out")
    catalogs = [Catalog(bag, args.task) for bag in args.bags]
    cameras = _cameras(catalogs, args.task, args.camera)
    encoder = load_encoder(args.encoder or vision.DEFAULT_ENCODER)
    examples = [it for catalog in catalogs for it in _examples(catalog, cameras, encoder)]
    classifier, report = train(examples)
    Detector(encoder, cameras, classifier).save(out, report)
    print(json.dumps(report) if args.json else "\n".join([*_findings(report), *_usage(out)]))


def _cameras(catalogs: list[Catalog], task: str | None, names: list[str]) -> dict[str, vision.Camera]:
    """Those that were asked for. All episodes must have them alike."""
    configs = {}
    for catalog in catalogs:
        catalog.require_episodes()
        for run in dict.fromkeys(summary.run for summary in catalog.select()):
            configs[str(catalog.path), run.id] = whole_config(task) if task else run.config
    chosen: dict[str, vision.Camera] = {}
    for (bag, _), config in configs.items():
        cameras = cameras_of(config, {name: make_decoder(config, name).layout for name in config.sensors})
        if not cameras:
            raise ValueError(f"a detector needs a camera, and the task of {bag} has none")
        for name in list(chosen) or names or cameras:
            if name not in cameras:
                raise ValueError(f"{bag} has no camera '{name}'.{did_you_mean(name, cameras)}")
            if chosen.setdefault(name, cameras[name]) != cameras[name]:
                raise ValueError(
                    f"camera '{name}' has {cameras[name]} in {bag}, but {chosen[name]} before it: give --task"
                )
    return chosen


def _examples(catalog: Catalog, cameras: dict[str, vision.Camera], encoder: "Encoder") -> Iterator["Example"]:
    from rtrl_ros.vision.training import Example

    unlabelled = 0
    pieces = groupby(episodes(catalog, max_bytes=_MAX_PIECE_BYTES), lambda piece: piece.number)
    for number, episode in counted(pieces, f"episodes of {catalog.path} are read"):
        rows: list[np.ndarray] = []
        for piece in episode:
            rows += map(encoder.of_cameras, zip(*_frames(piece, cameras), strict=True))
        if piece.success is None:
            unlabelled += 1
        else:
            yield Example(f"{catalog.name} {number}", piece.success, np.array(rows), piece.dt)
    if unlabelled:
        _log.warning(
            "%d episodes of %s have no label, and are left out: see `rtrl episodes`", unlabelled, catalog.path
        )


def _frames(episode: Episode, cameras: dict[str, vision.Camera]) -> Iterator[np.ndarray]:
    """Of each camera, the latest frame at each step."""
    for name, camera in cameras.items():
        if not (isinstance(episode.observations, dict) and name in episode.observations):
            raise ValueError(f"the Task's observation lacks camera '{name}': give a --task with no `observe`")
        yield episode.observations[name][..., -camera.shape[2] :]


def _findings(report: dict[str, Any]) -> Iterator[str]:
    def count(key: str, total: str, what: str) -> str:
        names = report[key]
        listed = f": {', '.join(names[:10])}{', …' * (len(names) > 10)}" if names else ""
        return f"  {len(names)} of {report[total]} {what}{listed}"

    yield "On episodes that it had not seen:"
    yield count("passed", "failures", "failed episodes passed as successes")
    yield count("missed", "successes", "successes were missed")
    yield count("early", "successes", "successes were called too early")
    confidence, bound = report["confidence"], report["pass_rate_bound"]
    yield f"With {confidence:.0%} confidence, under {math.ceil(1000 * bound) / 10:g}% of such failures pass."
    if bound > _TARGET_RATE:
        needed = math.ceil(math.log(1 - confidence) / math.log(1 - _TARGET_RATE))
        yield f"To show under {_TARGET_RATE:.0%} takes {needed} failed episodes, of which none passes."
    if report["passed"] or 2 * len(report["missed"]) > report["successes"]:
        yield "Do not rely on it yet. Check those episodes' labels and pictures, and record more like them."


def _usage(folder: Path) -> list[str]:
    return [
        "",
        "In the task file:",
        f"  signals: {{done: {{detector: {json.dumps(str(folder.absolute()), ensure_ascii=False)}}}}}",
        "  ends: {detected: {value: done, above: 0.5, success: true, reward: 1}}",
    ]
