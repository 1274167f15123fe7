"""Writes episodes as a Minari dataset."""

import itertools
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py  # noqa: F401 (minari would miss it only once the dataset is begun)
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from rtrl_ros import __version__
from rtrl_ros.core.step_spaces import leaves, nest
from rtrl_ros.record.episode import Episode
from rtrl_ros.record.export import Request
from rtrl_ros.record.summary import CUT_OFF


def write(pieces: Iterator[Episode], request: Request) -> list[str]:
    dataset_id = request.id or f"rtrl/{re.sub(r'[^A-Za-z0-9_-]', '_', request.name)}-v0"
    if not re.fullmatch(r"([\w-]{2,}/)*[\w-]+-v\d+", dataset_id, re.ASCII):
        raise ValueError(f"'{dataset_id}' is no dataset id of the form namespace/name-v0")
    if request.out:
        os.environ["MINARI_DATASETS_PATH"] = str(request.out.absolute())  # Minari's only way to be told
    path = Path(minari.storage.get_dataset_path(dataset_id))
    if path.exists():
        raise FileExistsError(f"the dataset {path} exists already: give another --id")
    first = next(pieces)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # one for each field left empty, such as the author
            dataset = minari.create_dataset_from_buffers(
                dataset_id,
                [],
                observation_space=first.observation_space,
                action_space=first.action_space,
                description=request.instruction
                or first.instruction
                or f"Recorded on a robot in the bag {request.name}; rtrl_ros {__version__}",
                data_format="hdf5",
                jpeg_encoding=False,
            )
        _fill(dataset.storage, itertools.chain([first], pieces))
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    where = f"  # with MINARI_DATASETS_PATH={request.out.absolute()}" if request.out else ""
    return [str(path), f'minari.load_dataset("{dataset_id}"){where}']


def _fill(storage: Any, pieces: Iterator[Episode]) -> None:
    episode_id = steps = 0
    for piece in pieces:
        truncations = piece.truncations.copy()
        truncations[-1] |= piece.cause == CUT_OFF  # Minari's users expect every episode to end
        success = np.zeros(len(piece), bool)
        success[-1] = bool(piece.cause and piece.success)
        infos = {"takeover": piece.takeover, "stalled": piece.stalled, "is_success": success}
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
            infos={name: np.append(False, flags)[skip:] for name, flags in infos.items()},
        )
        storage.update_episodes([buffer])
        steps += len(piece)
        if piece.cause:
            verdict = {} if piece.success is None else {"success": piece.success}
            metadata = {"total_steps": steps, "cause": piece.cause, "number": piece.number, **verdict}
            storage.update_episode_metadata([metadata], [episode_id])
            episode_id, steps = episode_id + 1, 0


def _observations(piece: Episode, skip: int) -> Any:
    columns = (column[skip:] for _, column in leaves(piece.observation_space, piece.observations))
    return nest(piece.observation_space, lambda _: next(columns))
