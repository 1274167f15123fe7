"""A camera's frame as a browser shows it."""

import base64
import io

import numpy as np
from PIL import Image

_MOST_PIXELS = 640


def data_url(pixels: np.ndarray) -> str:
    """Of height × width × channels. Depth is grey, with the farthest white."""
    if pixels.dtype != np.uint8:
        depth = np.nan_to_num(pixels, posinf=0, neginf=0).clip(0)
        pixels = (depth * (255 / (depth.max() or 1))).astype(np.uint8)
    image, file = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0]), io.BytesIO()
    image.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    image.save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
