"""How large each sensor's ring is."""

import math

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.ipc.buffer import SharedBuffer


def most_new_samples(window: int, layout: Layout) -> int:
    """How many samples one step can add to what a Task sees. A step that lasts longer loses the oldest."""
    if layout.is_image:
        return window
    return max(window, min(8192, max(512, (1 << 19) // layout.shape[0])))


def make_buffer(config: TaskConfig, name: str, layout: Layout, fd: int | None = None) -> SharedBuffer:
    """A sensor's ring, with room for the writer to go on while a Task reads."""
    visible = most_new_samples(config.sensors[name].window, layout)
    size = visible * math.prod(layout.shape) * np.dtype(layout.dtype).itemsize
    if size > 1 << 31:
        raise config.error(
            f"a window of {size >> 20} MB is above the limit of 2048", "sensors", name, "window"
        )
    return SharedBuffer(layout.shape, layout.dtype, visible + (3 if layout.is_image else 512), fd=fd)
