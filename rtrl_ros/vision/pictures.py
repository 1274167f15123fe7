"""Any camera's frame as the RGB picture that a pretrained network expects."""

import numpy as np
from PIL import Image

_NEAREST_M, _FARTHEST_M = 0.05, 20.0
_TURN = np.float32(2 * np.pi / np.log(1.5))  # the hue goes round once while the depth grows by half


def picture(frame: np.ndarray, side: int) -> np.ndarray:
    """`frame` is height × width × channels: colour or grey as bytes, or depth in metres."""
    if frame.dtype != np.uint8:
        frame = _coloured(frame[..., 0])
    elif frame.shape[2] == 1:
        frame = frame.repeat(3, axis=2)
    if frame.shape[:2] == (side, side):
        return frame
    return np.asarray(Image.fromarray(frame).resize((side, side), Image.Resampling.BILINEAR))


def _coloured(depth: np.ndarray) -> np.ndarray:
    """One channel tells the distance. The other two cycle, so that a small step in depth is a strong edge.

    Where nothing was measured, it is black.
    """
    is_known = np.isfinite(depth) & (depth > 0)
    level = np.log(np.where(is_known, depth, 1).clip(_NEAREST_M, _FARTHEST_M) / _NEAREST_M)
    distance = 2 * level / float(np.log(_FARTHEST_M / _NEAREST_M)) - 1
    channels = np.stack([np.sin(_TURN * level), distance, np.cos(_TURN * level)], axis=2)
    return ((channels + 1) * 127.5 * is_known[..., None]).astype(np.uint8)
