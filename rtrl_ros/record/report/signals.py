"""One episode in a report: its signals, and what its cameras saw."""

import base64
import contextlib
import io
import itertools
import math
from collections.abc import Iterator

import numpy as np
from gymnasium import Space, spaces
from PIL import Image

from rtrl_ros.core.step_spaces import children, is_stored
from rtrl_ros.errors import ConfigError
from rtrl_ros.record.bag.message_index import MessageIndex
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Run
from rtrl_ros.record.report.charts import Chart, frame
from rtrl_ros.record.report.overview import SHOWN_VALUES, Trace
from rtrl_ros.ros.codec import make_decoder
from rtrl_ros.ros.codec.decoders import IMAGE_TYPES

_THUMBNAILS, _THUMBNAIL_PIXELS = 8, 240


def signals(trace: Trace) -> list[tuple[str, Chart]]:
    """A named chart for the reward, and for each of the first values of the action and the observation."""
    points, run = trace.points, trace.run
    duration = [points[0].time_s, points[-1].time_s]

    def chart(**lines: list[tuple[float, float]]) -> Chart:
        result = frame(340, 104, duration, [value for line in lines.values() for _, value in line])
        for style, line in lines.items():
            result.add_line(style, [time_s for time_s, _ in line], [value for _, value in line])
        return result

    acted = [point for point in points if point.asked and point.applied]
    charts = [("reward", chart(reward=[(point.time_s, point.reward) for point in points[1:]]))]
    for index, name in enumerate(itertools.islice(_names("action", run.action_space), SHOWN_VALUES)):
        asked = [(point.time_s, point.asked[index]) for point in acted]
        charts.append(
            (name, chart(asked=asked, applied=[(point.time_s, point.applied[index]) for point in acted]))
        )
    for index, name in enumerate(_observation_names(run)[: len(points[0].observation)]):
        charts.append((name, chart(observed=[(point.time_s, point.observation[index]) for point in points])))
    return charts


def thumbnails(bag: Bag, trace: Trace) -> dict[str, list[tuple[float, str]]]:
    """By camera: the times and the data URLs of some frames, as the Task got them."""
    config, cameras = trace.run.config, {}
    picks = np.unique(np.linspace(0, len(trace.points) - 1, _THUMBNAILS).round().astype(int))
    for index, (name, spec) in enumerate(config.sensors.items()):
        if spec.type not in IMAGE_TYPES or not (decoder := make_decoder(config, name)).layout.is_image:
            continue
        messages, frames = MessageIndex(bag.messages([trace.topics[index]])), []
        for point in (trace.points[pick] for pick in picks):
            near_ns = point.horizon.log_time_ns - 10**9  # a frame comes before its Step
            if item := messages.find(point.digests[index], None, near_ns, point.horizon):
                frames.append((point.time_s, _data_url(np.asarray(decoder.decode(item.payload)))))
        cameras[name] = frames
    return cameras


def _data_url(pixels: np.ndarray) -> str:
    if pixels.dtype != np.uint8:  # depth
        pixels = (pixels * (255 / (pixels.max() or 1))).astype(np.uint8)
    image, file = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0]), io.BytesIO()
    image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _names(name: str, space: Space) -> Iterator[str]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in children(space):
            yield from _names(f"{name}.{key}", part)
    elif is_stored(space):
        size = math.prod(space.shape or ())
        yield from (f"{name}[{index}]" if size > 1 else name for index in range(size))


def _observation_names(run: Run) -> list[str]:
    if not run.config.task:
        with contextlib.suppress(ConfigError):  # a sensor's type is not installed here
            return list(itertools.islice(_field_names(run), SHOWN_VALUES))
    return list(itertools.islice(_names("observation", run.observation_space), SHOWN_VALUES))


def _field_names(run: Run) -> Iterator[str]:
    """Of the default observation."""
    for name, spec in run.config.sensors.items():
        layout = make_decoder(run.config, name).layout
        for back in reversed(range(0 if layout.is_image else spec.window)):
            for path, columns in layout.columns.items():
                size = columns.stop - columns.start
                for label in spec.joints if len(spec.joints) == size else range(size):
                    suffix = f"[{label}]" if size > 1 or spec.joints else ""
                    yield f"{name}.{path}{suffix}" + (f", {back} back" if back else "")
