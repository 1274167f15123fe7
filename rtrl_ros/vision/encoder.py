"""A frozen, pretrained network that tells what is where in a frame."""

import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
import xxhash

from rtrl_ros.vision import DEFAULT_ENCODER, ENCODER_FILE, tensors
from rtrl_ros.vision.pictures import picture
from rtrl_ros.vision.stem import CHANNELS, SHAPES, SIDE, Stem

_HUB_FILE = "model.safetensors"
_REMEMBERED_FRAMES = 2048  # a bag's frames reach the learner some time after they have passed the detector


class Encoder:
    """Call it with a frame. It remembers the latest, so one that several users need is encoded once."""

    size = 3 * CHANNELS

    def __init__(self, network: Stem) -> None:
        self._network, self._lock, self.digest = network, threading.Lock(), _digest(network.weights)
        self._remembered: dict[tuple[object, ...], np.ndarray] = {}

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """`size` features, which are read-only. A frame is height × width × channels."""
        frame = np.ascontiguousarray(frame)
        key = frame.shape, frame.dtype, xxhash.xxh3_128_digest(frame.data)
        with self._lock:
            if (features := self._remembered.pop(key, None)) is None:
                features = keypoints(self._network.maps(picture(frame, SIDE)))
                features.flags.writeable = False
            self._remembered[key] = features
            if len(self._remembered) > _REMEMBERED_FRAMES:
                del self._remembered[next(iter(self._remembered))]
        return features

    def of_cameras(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([self(frame) for frame in frames])

    def of_window(self, frames: np.ndarray) -> np.ndarray:
        """The features of each frame of a camera's window, which lie along the channels."""
        return self.of_cameras(np.split(frames, _frames_in_window(frames.shape, frames.dtype), axis=2))

    def size_of_window(self, shape: tuple[int, ...], dtype: np.dtype) -> int:
        return self.size * _frames_in_window(shape, dtype)

    def save(self, folder: Path) -> None:
        """From then on, `load_encoder(folder)` needs no hub."""
        tensors.write(folder / ENCODER_FILE, self._network.weights)


def _frames_in_window(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return shape[2] // 3 if dtype == np.uint8 and shape[2] % 3 == 0 else shape[2]


def keypoints(maps: np.ndarray) -> np.ndarray:
    """For each channel: where it responds more than on average, as x and y from −1 to 1, and how strongly.

    Averaging over the picture, as a classifier does, would lose where things are.
    """
    _, height, width = maps.shape
    excess = np.maximum(maps - maps.mean(axis=(1, 2), keepdims=True), 0)
    by_row, by_column = excess.sum(axis=2), excess.sum(axis=1)
    total = by_row.sum(axis=1) + 1e-3  # a blank picture has no place to point at
    x = (by_column * np.linspace(-1, 1, width, dtype=np.float32)).sum(axis=1) / total
    y = (by_row * np.linspace(-1, 1, height, dtype=np.float32)).sum(axis=1) / total
    return np.concatenate([x, y, total / (height * width)])


_in_use = WeakValueDictionary[str, Encoder]()


def load_encoder(source: str | os.PathLike[str] = DEFAULT_ENCODER) -> Encoder:
    """From a file, a folder or a model on the Hugging Face hub. Equal weights give the same object."""
    with tensors.reading(_find(source), "a ResNet with the tensor names of timm") as read:
        weights = {name: read(name, shape) for name, shape in SHAPES.items()}
    digest = _digest(weights)
    return _in_use.get(digest) or _in_use.setdefault(digest, Encoder(Stem(weights)))


def _digest(weights: dict[str, np.ndarray]) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(values.tobytes() for values in weights.values()))


def _find(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))
    for file in path, path / ENCODER_FILE, path / _HUB_FILE:
        if file.is_file():
            return file
    if path.exists():
        raise ValueError(f"{path} has no {ENCODER_FILE} and no {_HUB_FILE}. Other formats are never loaded")
    if not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)):
        raise ValueError(f"there is no encoder at {path}")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, _HUB_FILE))
    except Exception as error:  # those of its HTTP library have no common base
        raise ValueError(
            f"the encoder '{source}' is no folder here, and the Hugging Face hub does not give it "
            f"({type(error).__name__}). Without a network, copy its {_HUB_FILE} into a folder, and give "
            "--encoder FOLDER"
        ) from None
