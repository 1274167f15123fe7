"""A sonar or an infrared ranger, which sends infinities."""

from math import inf, isfinite, isnan, prod

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec.cdr import Malformed, Payload
from rtrl_ros.ros.codec.decoder import Decoder, row_layout
from rtrl_ros.ros.codec.readers import FieldReader

TYPES = ("sensor_msgs/msg/Range",)


def make(config: TaskConfig, name: str) -> Decoder | None:
    sensor = config.sensors[name]
    if sensor.fields not in ([], ["range"]) or prod(sensor.shape or ()) != 1:
        return None
    return Decoder(row_layout(["range"], [1]), RangeReader().read)


class RangeReader(FieldReader):
    """Infinities mean what they do in a scan."""

    def __init__(self) -> None:
        super().__init__(TYPES[0], ["range", "min_range", "max_range"])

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
