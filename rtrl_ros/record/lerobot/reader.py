"""A dataset as a Task's episodes. It holds observations and no sensors, so it must fit the Task as it is."""

import io
import json
import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
from gymnasium import Space
from PIL import Image

from rtrl_ros.core.step_spaces import from_numbers, is_stored, leaves, nest
from rtrl_ros.core.task import Task, number_names
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.episode import Episode
from rtrl_ros.record.lerobot import layout
from rtrl_ros.record.lerobot.video import read_frames

_log = logging.getLogger("rtrl_ros")
_MAX_INFO_BYTES = 16 << 20
_BY_STEP = "rewards", "terminations", "truncations", "stalled", "takeover", "action_known"


def read_dataset(folder: Path, task: Task, max_bytes: float = math.inf) -> Iterator[Episode]:
    """A dataset lacks the observation after an episode's last action. Unless that action ended the task,
    it is left out. If it did, nothing is learned from what follows, and the last observation is repeated.

    `max_bytes` is as for `episodes`.
    """
    try:
        yield from _Dataset(folder, task).episodes(max_bytes)
    except BagError:
        raise
    except (
        ArithmeticError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OSError,
        RecursionError,
        SyntaxError,  # of a broken PNG
        Image.DecompressionBombError,
        pa.ArrowException,
    ) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BagError(f"{folder} is a damaged LeRobot dataset: {problem}") from None


class _Dataset:
    def __init__(self, folder: Path, task: Task) -> None:
        self._folder, self._task, self._names = folder, task, number_names(task)
        with (folder / layout.INFO).open("rb") as file:
            self._info = info = json.loads(file.read(_MAX_INFO_BYTES))
        self._features, dt = info["features"], task.config.dt
        if not str(info["codebase_version"]).startswith("v3."):
            raise BagError(
                f"its LeRobot version is {info['codebase_version']!r:.20}, and rtrl_ros reads v3: "
                "convert it with LeRobot's convert_dataset_v21_to_v30"
            )
        if round(info["fps"]) != layout.fps_of(dt):
            raise BagError(f"it has {info['fps']} frames a second, but the task's dt is {dt:g}")
        self._state = self._columns(layout.STATE, self._names["observation"])
        self._action = self._columns(layout.ACTION, self._names["action"])
        self._pictures = layout.pictures(task.observation_space)
        for picture in self._pictures:
            self._check_picture(picture)
        self._success_reward = 0.0 if layout.REWARD in self._features else self._sparse_reward()

    def _columns(self, key: str, wanted: list[str]) -> list[int]:
        """Where the Task's numbers are in a feature: by name, or in order if the dataset has other names."""
        if not wanted:
            return []
        feature = self._features.get(key, {"shape": [0]})
        names = feature["names"] if isinstance(feature.get("names"), list) else []
        if names == wanted:
            return list(range(len(wanted)))
        places = {name: index for index, name in enumerate(names)}
        if not (missing := [name for name in wanted if name not in places]):
            return [places[name] for name in wanted]
        if len(missing) < len(wanted):
            raise BagError(f"its {key} lacks {', '.join(missing[:5])}, which the task has")
        if feature["shape"] != [len(wanted)]:
            raise BagError(
                f"its {key} has the shape {feature['shape']}, but the task's has {len(wanted)} numbers"
            )
        pairs = ", ".join(
            f"{theirs} as {ours}" for theirs, ours in islice(zip(names, wanted, strict=False), 8)
        )
        _log.warning(
            "%s: %s has other names than the task's, and is taken in order. %s", self._folder, key, pairs
        )
        return list(range(len(wanted)))

    def _check_picture(self, picture: layout.Picture) -> None:
        if picture.key not in self._features:
            cameras = [key for key, feature in self._features.items() if len(feature["shape"]) == 3]
            raise BagError(
                f"it lacks {picture.key}, which the task sees. It has: {', '.join(cameras) or 'no camera'}"
            )
        shape, (height, width) = self._features[picture.key]["shape"], picture.shape[:2]
        its_height, its_width = shape[1:] if picture.is_video and shape[0] == 3 != shape[2] else shape[:2]
        if abs(its_height * width / (its_width * height) - 1) > 0.02:
            raise BagError(
                f"its {picture.key} is {its_height} × {its_width}, which does not scale to {height} × {width}"
            )

    def _sparse_reward(self) -> float:
        """What a success is worth, in a task that rewards nothing else."""
        config = self._task.config
        rewards = {end.reward for end in config.ends.values() if end.success}
        if len(rewards) != 1 or config.reward or type(self._task).evaluate is not Task.evaluate:
            raise BagError(
                f"it has no {layout.REWARD}, and the task's reward cannot be computed without its sensors. "
                "That is possible only for a task whose one reward is that of an end with `success: true`"
            )
        if layout.SUCCESS not in self._features:
            _log.warning(
                "%s does not say which episodes succeeded: each is taken for a success", self._folder
            )
        return rewards.pop()

    def episodes(self, max_bytes: float) -> Iterator[Episode]:
        files = sorted(self._folder.glob("meta/episodes/*/*.parquet"))
        if not files:
            raise BagError("it has no episodes in meta/episodes: was it finalized?")
        opened = lru_cache(1)(_parquet_file)  # its index grows with the episodes, so it is read only once
        for file in files:
            columns = [name for name in pq.read_schema(file).names if not name.startswith("stats/")]
            for entry in pq.read_table(file, columns=columns).to_pylist():
                data = self._path(self._info["data_path"], entry, "data")
                table = opened(data).to_table(
                    filter=pyarrow.dataset.field("episode_index") == entry["episode_index"]
                )
                if not len(table) or len(table) != entry["length"]:
                    raise ValueError(f"{data} has {len(table)} of the {entry['length']} frames of an episode")
                yield from self._pieces(
                    self._episode(entry, table), self._observations(entry, table), max_bytes
                )

    def _pieces(
        self, whole: Episode, frames: Iterator[list[np.ndarray]], max_bytes: float
    ) -> Iterator[Episode]:
        rows, space = [next(frames)], self._task.observation_space
        size = int(min(len(whole), max_bytes / max(1, sum(part.nbytes for part in rows[0])))) or 1
        for start in range(0, len(whole), size):
            stop = min(start + size, len(whole))
            rows = [rows[-1], *islice(frames, stop - start)]
            rows += rows[-1:] * (1 + stop - start - len(rows))
            actions = from_numbers(self._task.action_space, whole.actions[start:stop])
            yield replace(
                whole,
                observations=_nested(space, map(np.array, zip(*rows, strict=True))),
                actions=actions,
                asked=actions,
                times=whole.times[start : stop + 1],
                first_step=start,
                cause=whole.cause if stop == len(whole) else "",
                **{name: getattr(whole, name)[start:stop] for name in _BY_STEP},
            )

    def _path(self, template: str, entry: dict[str, Any], prefix: str) -> Path:
        """Not by `str.format`, which would do whatever the template says."""
        path = re.sub(
            r"\{(chunk_index|file_index)(?::0([0-9])d)?\}",
            lambda field: str(int(entry[f"{prefix}/{field[1]}"])).zfill(int(field[2] or 0)),
            template.replace("{video_key}", prefix.removeprefix("videos/")),
        )
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise ValueError(f"it names a file outside its folder, {path!r:.100}")
        return self._folder / path

    def _episode(self, entry: dict[str, Any], table: pa.Table) -> Episode:
        """With no observations, and with its actions as rows of numbers."""
        task, frames = self._task, len(table)

        def column(key: str, default: Any = 0) -> np.ndarray:
            return _array(table[key]).ravel() if key in table.column_names else np.full(frames, default)

        success = bool(column(layout.SUCCESS).any()) if layout.SUCCESS in self._features else None
        success = entry.get("success", success)  # ours may say that nobody knows
        rewards = column(layout.REWARD).astype(np.float64)
        if layout.REWARD not in self._features:
            success = bool(success) or layout.SUCCESS not in self._features
            rewards[-1] = self._success_reward * success
        if layout.TRUNCATED in self._features:
            terminated = bool(column(layout.DONE)[-1] and not column(layout.TRUNCATED)[-1])
        else:  # LeRobot's `done` is also set at a time limit
            terminated = bool(column(layout.DONE)[-1] and rewards[-1] > 0) if success is None else success
        terminated = terminated or bool(success)
        steps = frames if terminated else frames - 1
        seen = np.minimum(np.arange(steps + 1), frames - 1)
        actions = _array(table[layout.ACTION])[:steps, self._action]
        is_last = np.arange(steps) == steps - 1
        return Episode(
            None,
            actions,
            actions,
            rewards[:steps],
            is_last & terminated,
            is_last & (not terminated),
            column(layout.STALLED)[:steps].astype(bool),
            column(layout.TAKEOVER)[:steps].astype(bool),
            seed=0,
            cause=str(
                entry.get("cause") or ("success" if success else "task" if terminated else "step limit")
            ),
            run="",
            index=entry["episode_index"],
            first_step=0,
            observation_space=task.observation_space,
            action_space=task.action_space,
            number=entry["episode_index"] + 1,
            success=success,
            times=column(layout.TIME if layout.TIME in self._features else "timestamp")[seen],
            action_known=np.isfinite(_array(table[layout.ACTION])[:steps]).all(axis=1),
            dt=task.config.dt,
            observation_names=self._names["observation"],
            action_names=self._names["action"],
            instruction=(entry.get("tasks") or [""])[0],
        )

    def _observations(self, entry: dict[str, Any], table: pa.Table) -> Iterator[list[np.ndarray]]:
        """Of each frame, the parts of the space."""
        kinds: list[Any] = [part for part, _ in leaves(self._task.observation_space)]
        state = _array(table[layout.STATE])[:, self._state] if self._state else np.empty((len(table), 0))
        stored, start = {}, 0
        for index, kind in enumerate(kinds):
            if is_stored(kind):
                end = start + math.prod(kind.shape)
                stored[index], start = from_numbers(kind, state[:, start:end]), end
        pictures = [(picture, self._frames(picture, entry, table)) for picture in self._pictures]
        for row in range(len(table)):
            parts = [
                stored[index][row] if index in stored else np.empty(kind.shape, kind.dtype)
                for index, kind in enumerate(kinds)
            ]
            for picture, frames in pictures:
                target = parts[picture.part].reshape(*picture.shape[:2], -1)[..., picture.channels]
                frame = next(frames)
                target[:] = (
                    frame[..., : target.shape[-1]] if picture.is_video else frame.reshape(target.shape)
                )
            yield parts

    def _frames(
        self, picture: layout.Picture, entry: dict[str, Any], table: pa.Table
    ) -> Iterator[np.ndarray]:
        """It raises rather than ends."""
        height, width = picture.shape[:2]
        if not picture.is_video:
            yield from _array(table[picture.key])
        elif picture.key in table.column_names:  # a dataset may have images in place of a video
            for cell in table[picture.key]:
                file = Image.open(io.BytesIO(cell["bytes"].as_py()), formats=["PNG", "JPEG"])
                yield np.asarray(file.convert("RGB").resize((width, height), Image.Resampling.BOX))
        else:
            prefix = f"videos/{picture.key}"
            path = self._path(self._info["video_path"], entry, prefix)
            yield from read_frames(path, entry[f"{prefix}/from_timestamp"], self._info["fps"], height, width)
        raise ValueError(f"{picture.key} ends before its last episode does")


def _parquet_file(path: Path) -> Any:
    (fragment,) = pyarrow.dataset.dataset(path, format="parquet").get_fragments()
    fragment.ensure_complete_metadata()
    return fragment


def _nested(space: Space, parts: Iterator[np.ndarray]) -> Any:
    return nest(space, lambda _: next(parts))


def _array(column: pa.ChunkedArray) -> np.ndarray:
    """A row for each frame."""
    values = column.combine_chunks()
    while hasattr(values, "flatten"):
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(len(column), -1)
