"""The encoder through which a run sees its cameras. The run's folder keeps a copy, and then needs no hub."""

import os
import tempfile
from typing import TYPE_CHECKING

from rtrl_ros import vision
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.job import Job

if TYPE_CHECKING:
    from rtrl_ros.vision.encoder import Encoder


def open_encoder(source: str | os.PathLike[str]) -> "Encoder":
    vision.require_libraries()
    from rtrl_ros.vision.encoder import load_encoder

    return load_encoder(source)


def kept_encoder(folder: RunFolder, manifest: Manifest) -> "Encoder | None":
    return open_encoder(folder.encoder_file) if "cameras" in manifest.interface else None


def job_encoder(job: Job) -> "Encoder | None":
    """A fleet's host has no copy of the folder."""
    if not job.encoder:
        return None
    with tempfile.NamedTemporaryFile() as file:
        file.write(bytes.fromhex(job.encoder))
        file.flush()
        return open_encoder(file.name)
