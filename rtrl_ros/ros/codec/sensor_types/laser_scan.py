"""A laser scan, as the nearest return in each sector."""

from functools import lru_cache
from math import inf, isfinite

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.sensor import SensorConfig
from rtrl_ros.ros.codec.cdr import Blind, Malformed, Payload
from rtrl_ros.ros.codec.decoder import Decoder, row_layout
from rtrl_ros.ros.codec.paths import MAX_VALUES
from rtrl_ros.ros.codec.readers import BulkReader

TYPES = ("sensor_msgs/msg/LaserScan",)
MAX_SECTORS = 100_000


def gives_sectors(sensor: SensorConfig) -> bool:
    return sensor.type in TYPES and sensor.fields in ([], ["ranges"])


def make(config: TaskConfig, name: str) -> Decoder | None:
    sensor = config.sensors[name]
    if not gives_sectors(sensor):
        return None
    if not sensor.shape or len(sensor.shape) > 1 or sensor.shape[0] > MAX_SECTORS:
        message = f"a scan needs shape: [sectors], with at most {MAX_SECTORS}"
        raise config.error(message, "sensors", name, "shape")
    reader = ScanReader(sensor.shape[0], sensor.range_max or inf)
    return Decoder(row_layout(["ranges"], sensor.shape), reader.read)


class ScanReader:
    """Sectors divide `angle_min` to `angle_max` evenly, and go from the lowest angle to the highest."""

    def __init__(self, sectors: int, range_max: float = inf) -> None:
        fields = ["angle_min", "angle_max", "angle_increment", "range_min", "range_max", "ranges"]
        self._read, self._sectors = BulkReader(TYPES[0], fields).read, sectors
        self._range_max = range_max
        self._divide = lru_cache(maxsize=32)(self._division)

    def read(self, payload: Payload) -> np.ndarray:
        (first, last, increment, nearest, farthest), ranges = self._read(payload)
        if not 0 < len(ranges) <= MAX_VALUES:
            raise Malformed(f"'ranges' has {len(ranges)} beams, but should have 1 to {MAX_VALUES}")
        if not 0 <= nearest < farthest < inf:
            raise Malformed(f"'range_min' and 'range_max' are {nearest} and {farthest}, which is no range")
        starts, sectors, nearest_run = self._divide(first, last, increment, len(ranges))
        # LaserScan says to discard readings below range_min. NaN fails both comparisons, and so goes too.
        returns = np.where(ranges >= nearest if nearest else ranges > 0, ranges, np.nan)
        returns[ranges == -inf] = nearest
        by_run = np.fmin.reduceat(returns, starts)
        if (is_empty := np.isnan(by_run)).all():
            raise Blind("every beam is zero, NaN or below range_min, as from a covered or resting scanner")
        if is_empty.any():  # with no other reading to go by, one that is too near is no free space
            by_run[is_empty & np.logical_or.reduceat(ranges > 0, starts)] = nearest
        farthest = min(farthest, self._range_max)
        row = np.full(self._sectors, farthest)
        row[sectors] = np.fmin(by_run, farthest)[nearest_run]
        return row

    def _division(self, first: float, last: float, increment: float, beams: int) -> tuple[np.ndarray, ...]:
        """Where each run of beams in one sector starts, the sectors that are swept, and the run for each."""
        if not isfinite(first + last + increment):
            raise Malformed(
                f"'angle_min', 'angle_max' and 'angle_increment' are {first}, {last}, {increment}"
            )
        # In beams. Drivers differ on whether angle_max is the last beam's angle or one past it.
        span = max(abs((last - first) / increment) if increment else 0, beams - 1, 1)
        places = np.arange(beams) if increment >= 0 else span - np.arange(beams)
        rounding = 1e-6 * beams  # of float32 angles, which must not move a beam off a sector's edge
        sectors = np.minimum((places + rounding) * (self._sectors / span), self._sectors - 1).astype(np.intp)
        starts = np.flatnonzero(np.diff(sectors, prepend=-1))
        # A sector that is narrower than the gap between two beams takes the nearer one: it is no free space.
        swept, rising = np.arange(sectors.min(), sectors.max() + 1), np.argsort(sectors[starts])
        ranks = np.interp(swept, sectors[starts][rising], np.arange(len(starts))).round().astype(np.intp)
        return starts, swept, rising[ranks]
