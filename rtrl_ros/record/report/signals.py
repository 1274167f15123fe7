"""One episode in a report: its signals, and what its cameras saw."""

import base64
import io
import math

import numpy as np
from PIL import Image

from rtrl_ros.record.report.charts import Chart, frame
from rtrl_ros.record.trace import Trace

SHOWN_VALUES = 48
_THUMBNAILS, _THUMBNAIL_PIXELS = 8, 240


def signals(trace: Trace) -> list[tuple[str, Chart]]:
    """A named chart for the reward, and for each of the first values of the action and the observation."""
    points, names = trace.points, trace.run.names
    times_s = [point.time_s for point in points]

    def chart(**lines: list[float]) -> Chart:
        result = frame(340, 104, times_s, [value for line in lines.values() for value in line])
        for start_s, end_s in trace.takeovers:
            result.add_band(start_s, end_s)
        for style, line in lines.items():
            result.add_line(style, times_s, line)
        return result

    def values(field: str, index: int) -> list[float]:
        return [row[index] if (row := getattr(point, field)) else math.nan for point in points]

    charts = [("reward", chart(reward=[math.nan, *(point.reward for point in points[1:])]))]
    for index, name in enumerate(names["action"][:SHOWN_VALUES]):
        charts.append((name, chart(asked=values("asked", index), applied=values("applied", index))))
    for index, name in enumerate(names["observation"][:SHOWN_VALUES]):
        charts.append((name, chart(observed=values("observation", index))))
    return charts


def thumbnails(trace: Trace) -> dict[str, list[tuple[float, str]]]:
    """By camera: the times and the data URLs of some frames."""
    picks = np.unique(np.linspace(0, len(trace.points) - 1, _THUMBNAILS).round().astype(int))
    points = [trace.points[pick] for pick in picks]
    return {
        camera: [(point.time_s, _data_url(pixels)) for point, pixels in trace.frames(camera, points)]
        for camera in trace.run.cameras
    }


def _data_url(pixels: np.ndarray) -> str:
    if pixels.dtype != np.uint8:  # depth
        pixels = (pixels * (255 / (pixels.max() or 1))).astype(np.uint8)
    image, file = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0]), io.BytesIO()
    image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
