"""Image and CompressedImage messages as frames of a sensor's shape."""

import io
import struct
from collections.abc import Callable
from string import digits

import numpy as np
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.ros.codec.cdr import Malformed, Payload, text
from rtrl_ros.ros.codec.pixels import MAX_PIXELS, Converter, Frame, check_size
from rtrl_ros.ros.codec.readers import BulkReader
from rtrl_ros.ros.codec.resize import to_array

MAX_JPEG_SCANS = 100  # a progressive file has about ten, and each is a pass over all pixels
_DEPTH_HEADER = struct.Struct("<4x2f")  # of compressedDepth: the two constants of its quantization


def make_image_reader(config: TaskConfig, name: str) -> tuple[Layout, Callable[[Payload], np.ndarray]]:
    sensor, where = config.sensors[name], ("sensors", name)
    assert sensor.type
    given = sensor.shape or []
    shape = (*given, 1) if len(given) == 2 else tuple(given)
    if len(shape) != 3 or shape[2] not in (1, 3) or shape[0] * shape[1] > MAX_PIXELS:
        message = f"an image needs shape: [height, width, 3 or 1], with at most {MAX_PIXELS} pixels"
        raise config.error(message, *where, "shape")
    if sensor.depth and shape[2] != 1:
        raise config.error("depth has one channel", *where, "shape")
    if sensor.crop and not all(sensor.crop[2:]):
        raise config.error("is [top, left, height, width], and leaves no pixel", *where, "crop")
    is_guess = sensor.depth is None and shape[2] == 1 and "depth" in f"{name} {sensor.topic}".lower()
    converter = Converter(shape, sensor.crop, sensor.depth or is_guess, is_guess)
    reader = (CompressedReader if sensor.type.endswith("CompressedImage") else RawReader)(converter)
    return Layout(shape, "float32" if converter.is_depth else "uint8"), reader.read


class RawReader:
    def __init__(self, converter: Converter) -> None:
        fields = ["height", "width", "encoding", "is_bigendian", "step", "data"]
        self._read, self._convert = BulkReader("sensor_msgs/msg/Image", fields).read, converter.convert

    def read(self, payload: Payload) -> np.ndarray:
        (height, width, encoding, big_endian, step), data = self._read(payload)
        return self._convert(Frame(data, height, width, step, big_endian), text(encoding))


class CompressedReader:
    def __init__(self, converter: Converter) -> None:
        self._read = BulkReader("sensor_msgs/msg/CompressedImage", ["format", "data"]).read
        self._convert = converter.convert
        self._least_size = None if converter.crop else (converter.width, converter.height)

    def read(self, payload: Payload) -> np.ndarray:
        (raw_format,), data = self._read(payload)
        pixels, encoding = decompress(text(raw_format), data, self._least_size)
        height, width = pixels.shape[:2]
        frame = Frame(pixels.reshape(-1).view(np.uint8), height, width, pixels.strides[0], big_endian=False)
        return self._convert(frame, encoding)


def decompress(
    format_text: str, data: np.ndarray, least_size: tuple[int, int] | None = None
) -> tuple[np.ndarray, str]:
    """A CompressedImage's pixels, and their encoding. A JPEG may shrink, down to `least_size`.

    Formats are image_transport's: `jpeg`, `rgb8; png compressed bgr8`, `32FC1; compressedDepth`.
    """
    original = format_text.partition(";")[0]
    has_header, is_mosaic = "compressedDepth" in format_text, original.startswith("bayer")
    pixels = _pixels(data[_DEPTH_HEADER.size :] if has_header else data, None if is_mosaic else least_size)
    if pixels.shape[2] == 3:
        return pixels, "rgb8"
    if is_mosaic:
        return pixels, f"{original.rstrip(digits)}{8 * pixels.itemsize}"
    if pixels.itemsize == 1:
        return pixels, "mono8"
    if has_header and original == "32FC1":
        scale, shift = _DEPTH_HEADER.unpack_from(data.data)
        with np.errstate(all="ignore"):
            return np.where(pixels, scale / (pixels - np.float32(shift)), 0), original
    return pixels, "16UC1" if has_header or original == "16UC1" else "mono16"


def _pixels(data: np.ndarray, least_size: tuple[int, int] | None) -> np.ndarray:
    try:
        image = _open(data)
        check_size(image.height, image.width)
        if least_size:
            image.draft(None, least_size)
        if image.mode.startswith("I"):
            return np.asarray(image).astype("<u2", copy=False)[..., None]
        return to_array(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    except Malformed:
        raise
    except Exception as error:  # Pillow's have no common base
        raise Malformed(f"'data' is a broken image: {error}") from None


def _open(data: np.ndarray) -> ImageFile:
    file = data.tobytes()
    if file.startswith(b"\x89PNG"):
        return PngImageFile(io.BytesIO(_pixel_chunks(file)))
    if not file.startswith(b"\xff\xd8"):
        raise Malformed("'data' is neither JPEG nor PNG")
    # Each scan starts with these two bytes. `bytes.count` would hold the GIL.
    if np.count_nonzero((data[:-1] == 0xFF) & (data[1:] == 0xDA)) > MAX_JPEG_SCANS:
        raise Malformed(f"'data' is a JPEG with more than {MAX_JPEG_SCANS} scans")
    return JpegImageFile(io.BytesIO(file))


def _pixel_chunks(png: bytes) -> bytes:
    """Only what makes the pixels: Pillow would unpack any number of compressed notes and profiles."""
    kept, start, kind = [png[:8]], 8, b""
    while start < len(png) and kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", png, start)
        end = start + size + 12
        if kind in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):
            kept.append(png[start:end])
        start = end
    return b"".join(kept)
