"""Distance sensors, which send infinities: a laser scan as the nearest returns by sector, and a ranger."""

from functools import lru_cache
from math import inf, isfinite, isnan

import numpy as np

from rtrl_ros.ros.codec.cdr import Malformed, Payload
from rtrl_ros.ros.codec.paths import MAX_VALUES
from rtrl_ros.ros.codec.readers import BulkReader, FieldReader

SCAN_TYPE = "sensor_msgs/msg/LaserScan"
RANGE_TYPE = "sensor_msgs/msg/Range"


class ScanReader:
    """Sectors divide `angle_min` to `angle_max` evenly, and go from the lowest angle to the highest."""

    MAX_SECTORS = 100_000

    def __init__(self, sectors: int) -> None:
        fields = ["angle_min", "angle_max", "angle_increment", "range_min", "range_max", "ranges"]
        self._read, self._sectors = BulkReader(SCAN_TYPE, fields).read, sectors
        self._divide = lru_cache(maxsize=32)(self._division)

    def read(self, payload: Payload) -> np.ndarray:
        (first, last, increment, nearest, farthest), ranges = self._read(payload)
        if not 0 < len(ranges) <= MAX_VALUES:
            raise Malformed(f"'ranges' has {len(ranges)} beams, but should have 1 to {MAX_VALUES}")
        if not 0 <= nearest < farthest < inf:
            raise Malformed(f"'range_min' and 'range_max' are {nearest} and {farthest}, which is no range")
        starts, sectors = self._divide(first, last, increment, len(ranges))
        # LaserScan says to discard readings below range_min. NaN fails both comparisons, and so goes too.
        returns = np.where(ranges >= nearest if nearest else ranges > 0, ranges, farthest)
        returns[ranges == -inf] = nearest
        row = np.full(self._sectors, farthest)
        row[sectors] = np.minimum(np.minimum.reduceat(returns, starts), farthest)
        return row

    def _division(self, first: float, last: float, increment: float, beams: int) -> tuple[np.ndarray, ...]:
        """The first beam of each sector that has any, and that sector."""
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
        return starts, sectors[starts]


class RangeReader(FieldReader):
    """The distance of a sonar or infrared ranger. Infinities mean what they do in a scan."""

    def __init__(self) -> None:
        super().__init__(RANGE_TYPE, ["range", "min_range", "max_range"])

    def read(self, payload: Payload) -> tuple[float]:
        distance, nearest, farthest = self._find(payload)(payload)
        if isfinite(distance):
            return (distance,)
        if isnan(distance):  # a scan has other beams to go by
            raise Malformed("'range' is nan")
        if not 0 <= nearest <= farthest < inf or not farthest:
            raise Malformed(f"'range' is {distance}, and {nearest} to {farthest} is no range")
        if distance == inf:
            return (farthest,)
        # A ranger that only detects has equal limits, and its two answers must still differ.
        return (nearest if nearest < farthest else 0.0,)
