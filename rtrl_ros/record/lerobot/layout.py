"""Where a Task's observations and actions lie in a dataset."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from rtrl_ros.core.step_spaces import children, is_stored, leaves
from rtrl_ros.record.bag.storage import BagError

VERSION, INFO = "v3.0", "meta/info.json"
STATE, ACTION = "observation.state", "action"
REWARD, DONE, TRUNCATED, SUCCESS = "next.reward", "next.done", "next.truncated", "next.success"
TAKEOVER, STALLED, TIME = "intervention", "stalled", "ros_time"


class Picture(NamedTuple):
    """One feature out of an image of the observation, whose channels may be a window of frames."""

    key: str
    part: int
    """Among the `leaves` of the space."""
    channels: slice
    shape: tuple[int, ...]
    """Of the feature."""
    is_video: bool
    """Depth is not: it is stored without loss, among the numbers."""


def fps_of(dt: float) -> int:
    """LeRobot's is a whole number."""
    return max(1, round(1 / dt))


def pictures(space: Space) -> list[Picture]:
    found = []
    for index, (name, part) in enumerate(_named_leaves(space, "")):
        if is_stored(part):
            continue
        name = re.sub(r"[^\w.-]", "_", name) or "image"
        if part.dtype != np.uint8:
            found.append(Picture(f"depth.{name}", index, slice(None), part.shape, False))
            continue
        if len(part.shape) > 3:
            raise BagError(f"'{name}' has the shape {part.shape}, but an image is height × width × channels")
        height, width, channels = (*part.shape, 1)[:3]
        size = 1 if channels % 3 else 3
        for back, end in enumerate(range(channels, 0, -size)):
            key = f"observation.images.{name}" + (f"_{back}_back" if back else "")
            found.append(Picture(key, index, slice(end - size, end), (height, width, 3), True))
    if len({picture.key for picture in found}) < len(found):
        raise BagError("two cameras would get the same name in the dataset: rename one")
    return found


def rows_of(space: Space, values: Any) -> np.ndarray:
    """A row of numbers for each of many values, images aside."""
    columns = [np.reshape(part, (len(part), -1)) for kind, part in leaves(space, values) if is_stored(kind)]
    return np.concatenate(columns, axis=1, dtype=np.float32) if columns else np.empty((0, 0), np.float32)


def _named_leaves(space: Space, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in children(space):
            yield from _named_leaves(part, f"{name}.{key}" if name else str(key))
    else:
        yield name, space
