"""Writes episodes as a Minari dataset."""

import itertools
import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rtrl_ros import __version__
from rtrl_ros.core.step_spaces import leaves, nest
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import no_steps
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.episode import CUT_OFF, Episode

PIECE_BYTES = 32 << 20
"""Of observations. A longer episode is written in pieces, so that it need not fit in memory."""


def default_id(bag: str) -> str:
    return f"rtrl/{re.sub(r'[^A-Za-z0-9_-]', '_', Bag(bag).folder.resolve().name)}-v0"


def write_dataset(pieces: Iterator[Episode], dataset_id: str, bag: str) -> Any:
    """A new `minari.MinariDataset`. If anything fails, nothing of it is left."""
    try:
        import h5py  # noqa: F401 (minari would miss it only once the dataset is begun)
        import minari
    except ImportError as error:
        raise OSError(f"export needs {error.name}: pip install 'rtrl_ros[export]'") from None
    if not re.fullmatch(r"([\w-]{2,}/)*[\w-]+-v\d+", dataset_id, re.ASCII):
        raise ValueError(f"'{dataset_id}' is no dataset id of the form namespace/name-v0")
    path = Path(minari.storage.get_dataset_path(dataset_id))
    if path.exists():
        raise FileExistsError(f"the dataset {path} exists already: give another --id")
    first = next(pieces, None)
    if first is None:
        raise no_steps(Bag(bag))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # one for each field left empty, such as the author
            dataset = minari.create_dataset_from_buffers(
                dataset_id,
                [],
                observation_space=first.observation_space,
                action_space=first.action_space,
                description=f"Recorded on a robot in the bag {Path(bag).name}; rtrl_ros {__version__}",
                data_format="hdf5",
                jpeg_encoding=False,
            )
        _fill(dataset.storage, itertools.chain([first], pieces))
        return minari.load_dataset(dataset_id)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise


def _fill(storage: Any, pieces: Iterator[Episode]) -> None:
    from minari.data_collector import EpisodeBuffer

    ids = itertools.count()
    unfinished: dict[str, tuple[int, int]] = {}  # by run: the episode's id, and its steps so far
    for piece in pieces:
        if (piece.observation_space, piece.action_space) != (storage.observation_space, storage.action_space):
            raise BagError("the runs in this bag have different spaces, and a dataset has one: give --task")
        episode_id, steps = unfinished.pop(piece.run) if piece.run in unfinished else (next(ids), 0)
        truncations = piece.truncations.copy()
        truncations[-1] |= piece.cause == CUT_OFF  # Minari's users expect every episode to end
        skip = 1 if steps else 0  # a piece begins with the last observation of the one before
        buffer = EpisodeBuffer(
            id=episode_id,
            seed=None if steps else piece.seed,
            observations=_observations(piece, skip),
            actions=piece.actions,
            rewards=piece.rewards,
            terminations=piece.terminations.reshape(len(piece), -1).any(axis=1),
            truncations=truncations,
            # As Minari's collector has them: the first entry is the reset's.
            infos={name: np.append(False, getattr(piece, name))[skip:] for name in ("takeover", "stalled")},
        )
        storage.update_episodes([buffer])
        if piece.cause:
            metadata = {"total_steps": steps + len(piece), "cause": piece.cause}
            storage.update_episode_metadata([metadata], [episode_id])
        else:
            unfinished[piece.run] = episode_id, steps + len(piece)


def _observations(piece: Episode, skip: int) -> Any:
    columns = (column[skip:] for _, column in leaves(piece.observation_space, piece.observations))
    return nest(piece.observation_space, lambda _: next(columns))
