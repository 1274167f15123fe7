"""Writes episodes as a LeRobot dataset, version 3."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rtrl_ros.core.step_spaces import leaves
from rtrl_ros.record.bag.lock import locked
from rtrl_ros.record.episode import Episode
from rtrl_ros.record.export import Request
from rtrl_ros.record.lerobot import layout
from rtrl_ros.record.lerobot.stats import Stats
from rtrl_ros.record.lerobot.video import VideoWriter

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_PER_CHUNK, _DATA_MB, _VIDEO_MB = 1000, 100, 200
_MB = 1 << 20
_STATS_PIXELS, _ENTRIES_AT_ONCE = 1 << 13, 256
# LeRobot reads the tasks with pandas, and expects their texts in the index.
_TASKS_AS_INDEX = {
    "index_columns": ["task"],
    "columns": [
        {
            "name": "task",
            "field_name": "task",
            "pandas_type": "unicode",
            "numpy_type": "object",
            "metadata": None,
        }
    ],
}


def write(pieces: Iterator[Episode], request: Request) -> list[str]:
    if request.id or not request.out:
        raise ValueError("a LeRobot dataset is named by its folder: give --out DIR, and no --id")
    out = request.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out} exists already: give another --out")
    with _drafting(out) as folder, ExitStack() as files:
        first = next(pieces)
        dataset = _Dataset(folder, first, files)
        for piece in chain([first], pieces):
            dataset.add(piece, request.instruction or piece.instruction or request.name.replace("_", " "))
        dataset.write_meta()
    return [str(out), f"LeRobotDataset({f'local/{out.name}'!r}, root={str(out)!r})"]


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """A hidden folder that becomes `out` once it is whole. What a killed export left is cleared."""
    home = out.with_name(f".{out.name}.draft")
    home.mkdir(parents=True, exist_ok=True)
    with locked(home, wait=True):
        try:
            shutil.rmtree(draft := home / out.name, ignore_errors=True)
            yield draft
            draft.replace(out)
        finally:
            shutil.rmtree(home, ignore_errors=True)


class _Dataset:
    def __init__(self, folder: Path, first: Episode, files: ExitStack) -> None:
        self._folder, self._fps, self._files = folder, layout.fps_of(first.dt), files
        self._pictures = layout.pictures(first.observation_space)
        self._names = {layout.STATE: first.observation_names, layout.ACTION: first.action_names}
        self._features: dict[str, dict[str, Any]] = {}
        self._data: pq.ParquetWriter | None = None
        self._videos: dict[str, VideoWriter] = {}
        self._file_count = self._frames = 0
        self._tasks: dict[str, int] = {}
        self._episode_count = 0
        self._episode_table: pq.ParquetWriter | None = None
        self._unwritten_entries: list[dict[str, Any]] = []
        self._entry: dict[str, Any] = {}
        """Of the episode in progress."""
        self._stats: dict[str, Stats] = {}
        self._episode_stats: dict[str, Stats] = {}

    def add(self, piece: Episode, instruction: str) -> None:
        if not self._entry:
            self._begin_episode(piece, instruction)
        columns = self._columns(piece, self._tasks.setdefault(instruction, len(self._tasks)))
        parts = [part[:-1] for _, part in leaves(piece.observation_space, piece.observations)]
        for picture in self._pictures:
            frames = parts[picture.part].reshape(len(piece), *picture.shape[:2], -1)[..., picture.channels]
            if picture.is_video:
                self._videos[picture.key].write(frames)
                self._note(picture.key, _some_pixels(frames) * np.full(3, 1 / 255), len(piece))
            else:
                columns[picture.key] = frames.astype(np.float32)
        table = pa.table({key: _arrow(values) for key, values in columns.items()})
        if not self._data:
            self._data = self._files.enter_context(pq.ParquetWriter(self._path(_DATA_PATH), table.schema))
        self._data.write_table(table)
        for key, values in columns.items():
            shape = list(values.shape[1:]) or [1]
            self._features[key] = {"dtype": values.dtype.name, "shape": shape, "names": self._names.get(key)}
            self._note(
                key, _some_pixels(values) if values.ndim > 2 else values.reshape(len(piece), -1), len(piece)
            )
        self._frames += len(piece)
        if piece.cause:
            self._end_episode(piece)

    def write_meta(self) -> None:
        self._files.close()
        for key, video in self._videos.items():
            shape = [video.info["video.height"], video.info["video.width"], 3]
            names = ["height", "width", "channels"]
            self._features[key] = {"dtype": "video", "shape": shape, "names": names, "info": video.info}
        info = {
            "codebase_version": layout.VERSION,
            "robot_type": "rtrl",
            "fps": self._fps,
            "total_episodes": self._episode_count,
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "splits": {"train": f"0:{self._episode_count}"},
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": _DATA_MB,
            "video_files_size_in_mb": _VIDEO_MB,
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH if self._videos else None,
            "features": self._features,
        }
        self._write_entries()
        assert self._episode_table
        self._episode_table.close()
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        tasks = tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS_AS_INDEX)})
        pq.write_table(tasks, self._folder / "meta/tasks.parquet")
        stats = {key: figures.as_plain() for key, figures in self._stats.items()}
        for name, content in ((layout.INFO, info), ("meta/stats.json", stats)):
            (self._folder / name).write_text(json.dumps(content, indent=2), "utf-8")

    def _columns(self, piece: Episode, task_index: int) -> dict[str, np.ndarray]:
        count = len(piece)
        index = self._frames + np.arange(count)
        frame_index = index - self._entry["dataset_from_index"]
        done = (index == index[-1]) & bool(piece.cause)
        vectors = {
            layout.STATE: layout.rows_of(piece.observation_space, piece.observations)[:-1],
            layout.ACTION: layout.rows_of(piece.action_space, piece.actions),
        }
        return {key: rows for key, rows in vectors.items() if rows.size} | {
            layout.REWARD: piece.rewards.reshape(count, -1).sum(axis=1).astype(np.float32),
            layout.DONE: done,
            layout.TRUNCATED: done & ~piece.terminations[-1].any(),
            layout.SUCCESS: done & bool(piece.success),
            layout.TAKEOVER: piece.takeover,
            layout.STALLED: piece.stalled,
            layout.TIME: piece.times[:-1],
            "timestamp": (frame_index / self._fps).astype(np.float32),
            "frame_index": frame_index,
            "episode_index": np.full(count, self._episode_count),
            "index": index,
            "task_index": np.full(count, task_index),
        }

    def _begin_episode(self, piece: Episode, instruction: str) -> None:
        is_full = self._data and (
            self._path(_DATA_PATH).stat().st_size > _DATA_MB * _MB
            or any(video.size > _VIDEO_MB * _MB for video in self._videos.values())
        )
        if is_full or not self._data:
            self._files.close()
            self._data, self._file_count = None, self._file_count + 1
            for picture in (picture for picture in self._pictures if picture.is_video):
                video = VideoWriter(self._path(_VIDEO_PATH, picture.key), self._fps, *picture.shape[:2])
                self._files.callback(video.close)
                self._videos[picture.key] = video
        self._entry = {
            "episode_index": self._episode_count,
            "number": piece.number,
            "tasks": [instruction],
            "dataset_from_index": self._frames,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        for prefix in ("data", *(f"videos/{key}" for key in self._videos)):
            self._entry |= {f"{prefix}/{name}": value for name, value in self._place().items()}
        self._note_video_times("from_timestamp")

    def _end_episode(self, piece: Episode) -> None:
        self._note_video_times("to_timestamp")
        length = self._frames - self._entry["dataset_from_index"]
        entry = self._entry | {"length": length, "dataset_to_index": self._frames}
        entry |= {"success": piece.success, "cause": piece.cause}
        for key, stats in self._episode_stats.items():
            entry |= {f"stats/{key}/{name}": values for name, values in stats.as_plain().items()}
        if len(self._unwritten_entries) == _ENTRIES_AT_ONCE:
            self._write_entries()
        self._unwritten_entries.append(entry)
        self._entry, self._episode_stats, self._episode_count = {}, {}, self._episode_count + 1

    def _write_entries(self) -> None:
        table = pa.Table.from_pylist(self._unwritten_entries)
        success = table["success"].cast(pa.bool_())  # it may be unknown in all of these
        table = table.drop_columns("success").append_column("success", success)
        if not self._episode_table:
            path = self._folder / f"meta/episodes/{_FILE}.parquet".format(chunk_index=0, file_index=0)
            path.parent.mkdir(parents=True)
            self._episode_table = pq.ParquetWriter(path, table.schema)
        self._episode_table.write_table(table)
        self._unwritten_entries = []

    def _note_video_times(self, name: str) -> None:
        self._entry |= {
            f"videos/{key}/{name}": video.frames / self._fps for key, video in self._videos.items()
        }

    def _note(self, key: str, rows: np.ndarray, frames: int) -> None:
        is_image = any(picture.key == key for picture in self._pictures)
        for stats in (self._stats, self._episode_stats):
            if key not in stats:
                stats[key] = Stats(is_image)
            stats[key].add(rows, frames)

    def _place(self) -> dict[str, int]:
        return dict(
            zip(("chunk_index", "file_index"), divmod(self._file_count - 1, _FILES_PER_CHUNK), strict=True)
        )

    def _path(self, template: str, video_key: str = "") -> Path:
        path = self._folder / template.format(video_key=video_key, **self._place())
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _some_pixels(frames: np.ndarray) -> np.ndarray:
    """A row for each, from all over these frames."""
    total = math.prod(frames.shape[:3])
    picks = (
        np.arange(total)
        if total <= _STATS_PIXELS
        else np.random.default_rng(0).integers(total, size=_STATS_PIXELS)
    )
    return frames[np.unravel_index(picks, frames.shape[:3])]


def _arrow(values: np.ndarray) -> pa.Array:
    """As LeRobot has them: one number alone is no list, and only a vector has a fixed length."""
    array = pa.array(values.ravel())
    if values.ndim == 2 and values.shape[1] > 1:
        return pa.FixedSizeListArray.from_arrays(array, values.shape[1])
    for size in reversed(values.shape[1:] if values.ndim > 2 else ()):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array
