"""A run's folder. It may come from a stranger or from an earlier release, so nothing in it is code."""

import contextlib
import csv
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from rtrl_ros.config.values import Section
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.resolved_task import ResolvedTask
from rtrl_ros.learn.settings import MAX_SEED, AnySettings
from rtrl_ros.system.files import replacing
from rtrl_ros.vision import ENCODER_FILE

FORMAT = 2
"""Of the whole folder. Raise it with any change that an earlier release would misread."""
RECENT_EPISODES = 20
"""How many a running mean covers."""
BASE_FOLDER, BASE_FILE = "base", "base.onnx"
_MAX_MANIFEST_BYTES = 16 << 20
_COLUMNS = "step,length,return,unix_time,success,success_rate,takeover_share,unknown_steps"


class Manifest(Section):
    """`run.json`."""

    format: int = FORMAT
    task: str
    dt: float
    interface: dict[str, Any]
    settings: AnySettings
    steps: int = Field(ge=0)
    """How many the run is to take."""
    seed: int = Field(ge=0, le=MAX_SEED)
    sources: list[str]
    """The bags that `--from` added."""
    base: str | None = Field(None, pattern=r"^(base|base\.onnx|agent|wss?://.+)$")
    """The policy that this one corrects: a copy in the folder, the task's own agent, or a server."""
    resolved: ResolvedTask | None = None
    """Format 1 has none."""
    meaning_of_steps: str | None = None
    changed_at: str = ""
    """When that last changed, as the name of a bag. Earlier bags are judged anew by the present Task."""


class EpisodeRow(NamedTuple):
    """A line of `episodes.csv`."""

    step: int
    length: int
    total_reward: float
    unix_time: float
    success: bool | None = None
    """The policy's own, so never with a takeover. None if the end had no verdict."""
    success_rate: float | None = None
    """Of the recent episodes."""
    takeover_share: float | None = None
    """Format 1 did not keep it."""
    unknown_steps: int | None = None


class RunFolder:
    """Where each file of a run lies, and how the plain ones are read and written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.manifest_file = self.path / "run.json"
        self.policy_file = self.path / "policy.npz"
        self.format_1_policy_file = self.path / "policy.pt"
        self.encoder_file = self.path / ENCODER_FILE
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.history_file = self.path / "episodes.csv"
        self.curve_file = self.path / "learning_curve.png"
        self.tensorboard = self.path / "tensorboard"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder, and keep other runs out of it. The claim dies with this process."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"another `rtrl train` is still writing to {self.path}") from None
            yield
        finally:
            os.close(descriptor)

    def read_manifest(self) -> Manifest:
        if not self.manifest_file.is_file():
            raise ValueError(f"{self.path} is no folder that `rtrl train` wrote: it has no run.json")
        with self.manifest_file.open("rb") as file:
            text = file.read(_MAX_MANIFEST_BYTES)
        try:
            content = json.loads(text)
            if content["format"] in range(1, FORMAT + 1):
                return Manifest.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise ValueError(f"{self.manifest_file} is damaged: {place}: {problem['msg']}") from None
        except (ValueError, TypeError, KeyError, RecursionError):
            raise ValueError(f"{self.manifest_file} is damaged: it is no JSON object with a format") from None
        raise ValueError(
            f"{self.path} has format {content['format']!r:.20}, and this release reads up to {FORMAT}: "
            "upgrade rtrl_ros"
        )

    def read_fitting_manifest(self, interface: Interface, dt: float) -> Manifest:
        """Raises `ValueError` if the run's policy was made for other observations, actions or steps."""
        manifest = self.read_manifest()
        trained = {**manifest.interface, "dt": manifest.dt}
        for key, value in {**interface.describe(), "dt": dt}.items():
            if trained.get(key) != value:
                raise ValueError(
                    f"{self.path} was trained on {manifest.task!r} with {key} {trained.get(key)}, "
                    f"but this task has {value}"
                )
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        with replacing(self.manifest_file) as draft:
            draft.write_text(manifest.model_dump_json(indent=2), "utf-8")

    def kept(self, step: int) -> "RunFolder":
        return RunFolder(self.path / "checkpoints" / f"{step:07}")

    def best(self) -> "RunFolder":
        return RunFolder(self.path / "best")

    def copy_policy(self, to: "RunFolder") -> None:
        self.copy_description(to)
        for file in self.weight_files():
            shutil.copyfile(file, to.path / file.name)

    def weight_files(self) -> list[Path]:
        return [file for file in (self.policy_file, self.format_1_policy_file) if file.exists()]

    def copy_description(self, to: "RunFolder") -> None:
        """All that a policy needs beside its weights. None of it changes in ways that matter to acting."""
        if to.manifest_file.exists():
            return
        to.path.mkdir(parents=True, exist_ok=True)
        if (self.path / BASE_FOLDER).is_dir():
            RunFolder(self.path / BASE_FOLDER).copy_policy(RunFolder(to.path / BASE_FOLDER))
        for name in BASE_FILE, ENCODER_FILE:
            if (self.path / name).is_file():
                shutil.copyfile(self.path / name, to.path / name)
        to.write_manifest(self.read_manifest())

    def bags(self) -> list[Path]:
        """Oldest first."""
        return sorted(bag for bag in self.path.glob("bags/*") if bag.is_dir())

    def new_bag(self, suffix: str = "") -> Path:
        return self.path / "bags" / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S_%f}{suffix}"

    def read_history(self) -> list[EpisodeRow]:
        if not self.history_file.exists():
            return []
        lines = self.history_file.read_text().splitlines()[1:]
        try:
            return [_parse_row(*cells) for cells in csv.reader(lines) if cells]
        except (ValueError, TypeError, csv.Error) as error:
            raise ValueError(f"{self.history_file} is damaged ({error}): mend or delete it") from None

    def write_history(self, rows: Sequence[EpisodeRow]) -> None:
        with replacing(self.history_file) as draft:
            draft.write_text("".join([f"{_COLUMNS}\n", *map(_line, rows)]))

    def append_history(self, row: EpisodeRow) -> None:
        with self.history_file.open("a") as file:
            file.write(_line(row) if file.tell() else f"{_COLUMNS}\n{_line(row)}")


def _parse_row(step: str, length: str, total_reward: str, unix_time: str, *more: str) -> EpisodeRow:
    kinds = (lambda cell: bool(int(cell))), float, float, int
    later: list[Any] = [kind(cell) if cell else None for kind, cell in zip(kinds, more, strict=False)]
    return EpisodeRow(int(step), int(length), float(total_reward), float(unix_time), *later)


def _line(row: EpisodeRow) -> str:
    formats = "d", "d", ".6g", ".3f", "d", ".6g", ".9g", "d"
    return ",".join("" if v is None else format(v, spec) for v, spec in zip(row, formats, strict=True)) + "\n"
