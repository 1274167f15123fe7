"""Pixels of any encoding as RGB, grey or metres of one size. Colours are converted after resizing."""

import re
from collections.abc import Sequence

import numpy as np
from PIL import Image

from rtrl_ros.ros.codec.cdr import Malformed
from rtrl_ros.ros.codec.resize import resize, to_array, to_image

MAX_PIXELS = 4096 * 4096
DEPTH_ENCODINGS = {"16UC1": "u2", "32FC1": "f4", "64FC1": "f8"}
# OpenCV's names say nothing of colours, but its images are BGR.
_ALIASES = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC3": "bgr16", "16UC4": "bgra16"}
_PACKED = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_YUV422 = {"yuv422": "uyvy", "uyvy": "uyvy", "yuv422_yuy2": "yuyv", "yuyv": "yuyv"}
_SEMIPLANAR = {"nv12": (2, "uv"), "nv21": (2, "vu"), "nv24": (1, "uv")}  # pixels a side for one chroma pair
# Limited-range BT.601. A row gives red, green or blue from Y, U, V and a constant.
_YUV_TO_RGB = (
    *(1.164, 0.0, 1.596, -222.912),
    *(1.164, -0.392, -0.813, 135.616),
    *(1.164, 2.017, 0.0, -276.8),
)


def check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise Malformed(f"'height' × 'width' is {height} × {width}, but should be 1 to {MAX_PIXELS} pixels")


class Frame:
    """The bytes of an image, as `sensor_msgs/Image` describes them."""

    def __init__(self, data: np.ndarray, height: int, width: int, step: int, big_endian: bool) -> None:
        check_size(height, width)
        self.data, self.height, self.width, self.step = data, height, width, step
        self.order = ">" if big_endian else "<"

    def view(self, dtype: str, channels: int) -> np.ndarray:
        return self.plane(0, self.step, (self.height, self.width, channels), np.dtype(self.order + dtype))

    def plane(self, offset: int, step: int, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
        height, width, channels = shape
        if step < (row := width * channels * dtype.itemsize):
            raise Malformed(f"'step' is {step}, but a row of {width} pixels takes {row} bytes")
        if len(self.data) < (size := offset + step * (height - 1) + row):
            raise Malformed(f"'data' has {len(self.data)} bytes, but the image takes {size}")
        return np.ndarray(shape, dtype, self.data, offset, (step, channels * dtype.itemsize, dtype.itemsize))


class Converter:
    """Crops, resizes and converts. The result may be a view of what was given.

    With `is_guess`, only a name suggests depth, so each frame's encoding has to confirm it.
    """

    def __init__(
        self, shape: tuple[int, ...], crop: Sequence[int] | None, is_depth: bool, is_guess: bool
    ) -> None:
        self.height, self.width, self.channels = shape
        self.crop, self.is_depth, self._is_guess = crop, is_depth, is_guess

    def convert(self, frame: Frame, encoding: str) -> np.ndarray:
        if self.crop:
            top, left, height, width = self.crop
            if top + height > frame.height or left + width > frame.width:
                raise Malformed(f"crop {self.crop} leaves the image of {frame.height} × {frame.width} pixels")
        if self.is_depth:
            return self._metres(frame, encoding)
        if encoding in DEPTH_ENCODINGS:
            raise Malformed(f"'encoding' is {encoding}, which is depth: set depth: true and shape: [H, W, 1]")
        pixels = self._colours(frame, _ALIASES.get(encoding, encoding))
        if pixels.shape[2] == self.channels:
            return pixels
        if self.channels == 3:
            return np.dstack([pixels] * 3)  # `repeat` would hold the GIL
        return to_array(to_image(pixels).convert("L"))

    def _metres(self, frame: Frame, encoding: str) -> np.ndarray:
        if encoding == "mono16" and self._is_guess:
            raise Malformed("'encoding' is mono16, which may be depth or grey: set depth: true or false")
        dtype = "u2" if encoding == "mono16" else DEPTH_ENCODINGS.get(encoding)
        if dtype is None:
            raise Malformed(f"'encoding' is {encoding[:40]!r}, which is no depth: set depth: false")
        depth = self._cropped(frame.view(dtype, 1), 1, 1)
        if depth.shape[:2] != (self.height, self.width):
            # The nearest pixel: an average across an edge or a hole is a surface that is not there.
            rows = (2 * np.arange(self.height) + 1) * depth.shape[0] // (2 * self.height)
            columns = (2 * np.arange(self.width) + 1) * depth.shape[1] // (2 * self.width)
            depth = depth[rows[:, None], columns]
        if dtype == "u2":
            return depth / np.float32(1000)
        with np.errstate(invalid="ignore"):
            valid = (depth >= 0) & (depth <= np.finfo(np.float32).max)
            return (depth if valid.all() else np.where(valid, depth, 0)).astype(np.float32, copy=False)

    def _colours(self, frame: Frame, encoding: str) -> np.ndarray:
        if encoding in _YUV422 or encoding in _SEMIPLANAR:
            if frame.width % 2 or (frame.height % 2 and encoding in _SEMIPLANAR):
                raise Malformed(f"'height' × 'width' is {frame.height} × {frame.width}: odd, for {encoding}")
            return self._yuv(frame, encoding)
        if not (match := _PACKED.fullmatch(encoding)):
            raise Malformed(f"'encoding' is {encoding[:40]!r}, which cannot be read")
        colours, bits = match.groups()
        channels = len(colours) if colours.startswith(("rgb", "bgr")) else 1
        if bits == "8":
            pixels = frame.view("u1", channels)
        else:  # the high bytes
            pixels = frame.view("u1", 2 * channels)[..., int(frame.order == "<") :: 2]
        if colours.startswith("bayer"):
            return self._demosaic(pixels, colours[-4:])
        pixels = self._fit(pixels)
        if colours in ("mono", "rgb"):
            return pixels
        # Plane by plane: numpy is several times slower at copying a view with its channels reversed.
        return np.stack([pixels[..., colours.index(colour)] for colour in "rgb"], axis=2)

    def _demosaic(self, mosaic: np.ndarray, pattern: str) -> np.ndarray:
        if min(mosaic.shape[:2]) < 2:
            raise Malformed("'height' and 'width' of a Bayer image must be at least 2")
        places = [divmod(pattern.index(colour), 2) for colour in "rgb"]
        return np.dstack([self._fit(mosaic[row::2, column::2], 2, 2) for row, column in places])

    def _yuv(self, frame: Frame, encoding: str) -> np.ndarray:
        if order := _YUV422.get(encoding):
            pairs = frame.view("u1", 2)
            luma = pairs[..., order.index("y"), None]
            u, v = (self._fit(pairs[:, first::2, order.index("u"), None], 1, 2) for first in (0, 1))
        else:
            side, order = _SEMIPLANAR[encoding]
            luma, shape = frame.view("u1", 1), (frame.height // side, frame.width // side, 2)
            chroma = frame.plane(frame.step * frame.height, frame.step * 2 // side, shape, luma.dtype)
            u, v = (self._fit(chroma[..., order.index(name), None], side, side) for name in "uv")
        yuv = Image.merge("RGB", [to_image(plane) for plane in (self._fit(luma), u, v)])
        return to_array(yuv.convert("RGB", _YUV_TO_RGB))

    def _cropped(self, plane: np.ndarray, down: int, across: int) -> np.ndarray:
        """The crop in a plane that has one sample for `down` × `across` pixels."""
        if not self.crop:
            return plane
        top, left, height, width = self.crop
        top, left = min(top // down, plane.shape[0] - 1), min(left // across, plane.shape[1] - 1)
        return plane[top : top + max(height // down, 1), left : left + max(width // across, 1)]

    def _fit(self, plane: np.ndarray, down: int = 1, across: int = 1) -> np.ndarray:
        return resize(self._cropped(plane, down, across), self.height, self.width)
