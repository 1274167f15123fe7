"""A policy's weights as a file of plain arrays, which needs no torch and holds no code."""

import contextlib
import pickletools
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtrl_ros.learn.segment import Weights
from rtrl_ros.system.files import replacing

_MAX_HEADER_BYTES = 4096
_MAX_PICKLE_BYTES = 1 << 20


def are_finite(weights: Weights) -> bool:
    return all(np.isfinite(values).all() for values in weights.values())


def save_weights(path: Path, weights: Weights) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **weights)  # type: ignore[arg-type]


def load_weights(path: Path, into: Weights) -> None:
    """Raises `ValueError` unless the file has arrays of just those names and shapes."""
    with _opened(path) as archive:
        for name, values in into.items():
            if archive.getinfo(f"{name}.npy").file_size > values.nbytes + _MAX_HEADER_BYTES:
                raise ValueError(f"{name} is too large")
            with archive.open(f"{name}.npy") as file:
                stored = np.lib.format.read_array(file, allow_pickle=False)
            if stored.shape != values.shape:  # numpy would broadcast it
                raise ValueError(f"the shape is {stored.shape}, not {values.shape}")
            np.copyto(values, stored)


def load_format_1_weights(path: Path, into: Weights) -> None:
    """From a state dict that torch saved: a file of float32 for each tensor, and a pickle that lists them.

    The pickle is never run. Among its texts, a tensor's name is followed by "storage" and its file's name.
    """
    with _opened(path) as archive:
        with archive.open("archive/data.pkl") as file:
            texts = list(_texts_of_pickle(file.read(_MAX_PICKLE_BYTES)))
        for name, values in into.items():
            with archive.open(f"archive/data/{texts[texts.index(name) + 2]}") as file:
                values[...] = np.frombuffer(file.read(values.nbytes + 1), "<f4").reshape(values.shape)


def _texts_of_pickle(data: bytes) -> Iterator[str]:
    """In order. One that comes again is stored as a reference to the first."""
    text, memo = None, dict[object, object]()
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith("BINPUT"):
            memo[argument] = text
            continue
        text = memo[argument] if opcode.name.endswith("BINGET") else argument
        if isinstance(text, str) and " " not in text:  # with a space, it names a class or a function
            yield text


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise ValueError(f"{path} is missing")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or holds something other than this run's weights ({type(error).__name__})"
        ) from error
