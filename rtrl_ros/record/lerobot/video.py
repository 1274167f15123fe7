"""A dataset's MP4 files."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rtrl_ros.record.bag.storage import BagError

# With a key frame at every second frame, as LeRobot has them, any frame is quick to reach.
_OPTIONS = {"g": 2, "crf": 18, "preset": "superfast"}


class VideoWriter:
    """H.264, which is much quicker to write than LeRobot's own default, AV1."""

    def __init__(self, path: Path, fps: int, height: int, width: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file, self._fps = av.open(str(path), "w", format="mp4"), fps
        options = {key: str(value) for key, value in _OPTIONS.items()} | {"bf": "0"}
        self._stream: Any = self._file.add_stream("libx264", fps, options)
        self._pixel_format = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        codec = self._stream.codec_context
        codec.height, codec.width, codec.pix_fmt, codec.thread_type = (
            height,
            width,
            self._pixel_format,
            "FRAME",
        )
        self._reformatter = VideoReformatter()
        self.frames = self.size = 0
        self.info = {
            "video.height": height,
            "video.width": width,
            "video.codec": "h264",
            "video.pix_fmt": self._pixel_format,
            "video.fps": fps,
            "video.channels": 3,
            "has_audio": False,
            "is_depth_map": False,
        } | {f"video.{key}": value for key, value in _OPTIONS.items()}

    def write(self, images: np.ndarray) -> None:
        """Frames × height × width × 1 or 3 channels."""
        for image in images:
            pixels = np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))
            frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
            frame = self._reformatter.reformat(frame, format=self._pixel_format)
            frame.pts, frame.time_base = self.frames, Fraction(1, self._fps)
            self._encode(frame)
            self.frames += 1

    def close(self) -> None:
        with self._file:
            self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            self.size += packet.size
            self._file.mux(packet)


def read_frames(path: Path, start_s: float, fps: float, height: int, width: int) -> Iterator[np.ndarray]:
    """RGB, from that time on."""
    try:
        with av.open(str(path), format="mp4") as file:  # a playlist could name other files
            stream, reformatter = file.streams.video[0], VideoReformatter()
            file.seek(max(0, int(start_s / (stream.time_base or 1)) - 1), stream=stream)
            for frame in file.decode(stream):
                if (frame.time or 0) > start_s - 0.5 / fps:
                    yield reformatter.reformat(
                        frame, width, height, "rgb24", interpolation="AREA"
                    ).to_ndarray()
    except (av.FFmpegError, IndexError) as error:
        raise BagError(f"{path} cannot be read as a video: {error}") from None
