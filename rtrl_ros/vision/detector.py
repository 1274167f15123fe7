"""A success detector: a classifier on the encoder's features of each camera, and its folder."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from rtrl_ros.system.files import replacing
from rtrl_ros.vision import ENCODER_FILE, Camera, tensors
from rtrl_ros.vision.classifier import MOST_KEPT_FRAMES, Classifier
from rtrl_ros.vision.encoder import Encoder, load_encoder

_DESCRIPTION_FILE, _WEIGHTS_FILE = "detector.json", "detector.safetensors"
_MAX_DESCRIPTION_BYTES = 16 << 20


class _Description(BaseModel):
    format: Literal[1]
    cameras: Annotated[dict[str, Camera], Field(min_length=1)]
    kept_frames: int = Field(ge=1, le=MOST_KEPT_FRAMES)
    report: dict[str, Any]


@dataclass
class Detector:
    """Its probability is shifted, so that 0.5 is the threshold that training chose."""

    encoder: Encoder
    cameras: dict[str, Camera]
    """By the names of their sensors."""
    classifier: Classifier

    def probability(self, frames: Iterable[np.ndarray]) -> float:
        """Of success, from one frame of each camera."""
        (score,) = self.classifier.scores(self.encoder.of_cameras(frames)[None])
        return (1 + math.tanh(score / 2)) / 2

    def save(self, folder: Path, report: dict[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.encoder.save(folder)
        tensors.write(folder / _WEIGHTS_FILE, self.classifier._asdict())
        with replacing(folder / _DESCRIPTION_FILE) as draft:
            kept_frames = len(self.classifier.successes)
            description = _Description(format=1, cameras=self.cameras, kept_frames=kept_frames, report=report)
            draft.write_text(description.model_dump_json(indent=2), "utf-8")


def load_detector(folder: Path) -> Detector:
    """Raises `ValueError` unless `rtrl detector` wrote the folder."""
    file = folder / _DESCRIPTION_FILE
    if not file.is_file():
        raise ValueError(
            f"there is no detector in {folder}: train one with `rtrl detector BAG --out {folder}`"
        )
    try:
        with file.open("rb") as stream:
            text = stream.read(_MAX_DESCRIPTION_BYTES).decode("utf-8-sig", "replace")
        description = _Description.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"{key}: " for key in problem["loc"])
        raise ValueError(f"{file} is damaged, or of a later release: {place}{problem['msg']}") from None
    shapes = Classifier.shapes(len(description.cameras) * Encoder.size, description.kept_frames)
    with tensors.reading(folder / _WEIGHTS_FILE, "this detector's weights") as read:
        classifier = Classifier(*map(read, Classifier._fields, shapes))
    return Detector(load_encoder(folder / ENCODER_FILE), description.cameras, classifier)
