"""Resizing 8-bit pixels, in steps that each let go of the GIL: a command may be waiting for it."""

import math

import numpy as np
from PIL import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBX"}  # RGBA would weigh the colours by their alpha
_STRIP_PIXELS = 1 << 16


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Averages where it shrinks. Pixels that already have that size are not copied."""
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = pixels.shape[0] >= height and pixels.shape[1] >= width
    if shrinks and pixels.shape[0] >= 2 * height:
        pixels = _average_rows(pixels, height)
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
    return to_array(to_image(pixels).resize((width, height), method))


def _average_rows(pixels: np.ndarray, height: int) -> np.ndarray:
    """numpy adds whole rows in less time than Pillow needs just to load them."""
    band = math.ceil(len(pixels) / height)  # bands may overlap by a row, so that none is left out
    tops = np.arange(height) * (len(pixels) - band) // max(height - 1, 1)
    sums = np.full((height, *pixels.shape[1:]), band // 2, np.min_scalar_type(256 * band))
    for offset in range(band):
        sums += pixels[tops + offset]
    sums //= band
    return sums.astype(np.uint8)


def to_image(pixels: np.ndarray) -> Image.Image:
    height, width, channels = pixels.shape
    mode = _MODES[channels]
    return Image.frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)


def to_array(image: Image.Image) -> np.ndarray:
    """Height × width × channels. Strip by strip, as Pillow holds the GIL while it hands pixels over."""
    pixels = np.empty((image.height, image.width, len(image.getbands())), np.uint8)
    rows = max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = np.atleast_3d(np.asarray(strip))
    return pixels
