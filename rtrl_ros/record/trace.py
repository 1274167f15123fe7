"""One episode for people to look at: its numbers and its cameras' frames. It needs no Task's code."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rtrl_ros.record.bag.message_index import Horizon
from rtrl_ros.record.bag.runs import Entry
from rtrl_ros.record.catalog import Catalog
from rtrl_ros.record.replay.player import sensor_messages
from rtrl_ros.ros.codec import make_decoder

_FRAME_AGE_NS = 10**9


@dataclass(slots=True)
class Point:
    """One step. The run's `names` are those of its numbers."""

    time_s: float
    """Since the reset, at the end of the step."""
    reward: float
    observation: list[float]
    asked: list[float]
    applied: list[float]
    """Empty if it is unknown."""
    digests: list[int]
    """Of each sensor's latest sample."""
    horizon: Horizon


class Trace:
    """Every `stride`-th step of the episode with that number, with the first `most_values` of each vector."""

    def __init__(self, catalog: Catalog, number: int, most_points: int = 1000, most_values: int = 48) -> None:
        self.summary = catalog.summary(number)
        self.run, self.stride = self.summary.run, 1
        self.points: list[Point] = []
        self.takeovers: list[tuple[float, float]] = []
        """From when to when a person drove."""
        self._topics: list[str] = []
        self._digests = [0] * len(self.run.config.sensors)
        self._time_s = 0.0
        for count, (_, entry) in enumerate(catalog.steps([self.summary])):
            self._follow(entry)
            if not count % self.stride:
                self.points.append(self._point(entry, most_values))
            if len(self.points) > most_points:
                self.points, self.stride = self.points[::2], self.stride * 2

    def frames(self, camera: str, points: Iterable[Point]) -> Iterator[tuple[Point, np.ndarray]]:
        """As the Task got them at these points, which are in order. One that the bag lacks is passed over."""
        config, messages = self.run.config, None
        index, decoder = list(config.sensors).index(camera), make_decoder(config, camera)
        for point in points:
            near_ns = point.horizon.log_time_ns - _FRAME_AGE_NS
            messages = messages or sensor_messages(
                self.summary.bag, self._topics[index], config.sensors[camera], near_ns
            )
            if item := messages.find(point.digests[index], None, near_ns, point.horizon):
                yield point, np.asarray(decoder.decode(item.payload))

    def _follow(self, entry: Entry) -> None:
        step, before_s = entry.step, self._time_s
        self._time_s += step.duration
        self._topics = self._topics or [samples.topic for samples in step.samples]
        for index, samples in enumerate(step.samples):
            if len(samples.digests):
                self._digests[index] = int(samples.digests[-1])
        if step.takeover and step.index:
            goes_on = self.takeovers and self.takeovers[-1][1] == before_s
            self.takeovers.append((self.takeovers.pop()[0] if goes_on else before_s, self._time_s))

    def _point(self, entry: Entry, most_values: int) -> Point:
        step = entry.step
        return Point(
            time_s=self._time_s,
            reward=step.reward,
            observation=step.observation[:most_values].tolist(),
            asked=step.action[:most_values].tolist(),
            applied=step.applied_action[:most_values].tolist() if self.run.knows_action(step) else [],
            digests=self._digests.copy(),
            horizon=Horizon(entry.place, entry.log_time_ns),
        )
