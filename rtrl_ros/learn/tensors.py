"""Files of tensors and plain values. Reading one runs nothing that is in it."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from rtrl_ros.system.files import replacing


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    packed = io.BytesIO()  # torch would report a full disk as a failed assertion of its own
    torch.save(content, packed)
    with replacing(path) as draft:
        draft.write_bytes(packed.getbuffer())


@contextlib.contextmanager
def loaded_tensors(path: Path) -> Iterator[dict[str, Any]]:
    """The file's content. If it cannot be read, or the block cannot use it, that is a `ValueError`."""
    if not path.is_file():
        raise ValueError(f"{path} is missing")
    try:
        # Mapped, so that a file costs no more memory than its size.
        yield torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or holds something other than this run's tensors ({type(error).__name__})"
        ) from error
