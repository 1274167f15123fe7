"""Arrays in a safetensors file, which holds no code."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rtrl_ros.system.files import replacing


@contextmanager
def reading(file: Path, what: str) -> Iterator[Callable[[str, tuple[int, ...]], np.ndarray]]:
    """A function from a name and a shape to that tensor. Raises `ValueError` if the file is not `what`."""

    def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if (found := tuple(tensors.get_slice(name).get_shape())) != shape:
            raise ValueError(f"{name} has the shape {found}, not {shape}")
        if not np.isfinite(values := tensors.get_tensor(name).astype(np.float32)).all():
            raise ValueError(f"{name} is not finite")
        return values

    try:
        with safe_open(file, "numpy") as tensors:
            yield read
    except (SafetensorError, ValueError, TypeError, OSError) as error:
        raise ValueError(f"{file} is damaged, or is not {what}: {error}") from None


def write(file: Path, tensors: Mapping[str, np.ndarray]) -> None:
    with replacing(file) as draft:
        draft.write_bytes(save(dict(tensors)))
