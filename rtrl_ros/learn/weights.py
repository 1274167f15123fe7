"""A policy's weights as a file of plain arrays, which needs no torch and holds no code."""

import zipfile
from pathlib import Path

import numpy as np

from rtrl_ros.learn.segment import Weights
from rtrl_ros.system.files import replacing

_MAX_HEADER_BYTES = 4096


def are_finite(weights: Weights) -> bool:
    return all(np.isfinite(values).all() for values in weights.values())


def save_weights(path: Path, weights: Weights) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **weights)  # type: ignore[arg-type]


def load_weights(path: Path, into: Weights) -> None:
    """Raises `ValueError` unless the file has arrays of just those names and shapes."""
    if not path.is_file():
        raise ValueError(f"{path} is missing")
    try:
        with zipfile.ZipFile(path) as archive:
            for name, values in into.items():
                if archive.getinfo(f"{name}.npy").file_size > values.nbytes + _MAX_HEADER_BYTES:
                    raise ValueError(f"{name} is too large")
                with archive.open(f"{name}.npy") as file:
                    copy_into(values, np.lib.format.read_array(file, allow_pickle=False))
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or holds something other than this run's weights ({type(error).__name__})"
        ) from error


def copy_into(values: np.ndarray, stored: np.ndarray) -> None:
    if stored.shape != values.shape:  # numpy would broadcast it
        raise ValueError(f"the shape is {stored.shape}, not {values.shape}")
    np.copyto(values, stored)
