"""Commands that differ in their numbers and mean the same: a continuous joint's turns, and q and −q."""

import math
from collections.abc import Sequence

from rtrl_ros.core.terms.commands import command_kind, held_value
from rtrl_ros.core.terms.geometry import short_way
from rtrl_ros.core.terms.scope import Scope

_ROUNDING_RAD = 0.02  # ±3.14 is meant as a whole turn


class Equivalents:
    """Those of one actuator. Only one with a `hold` has any, since they are chosen by where the robot is."""

    def __init__(self, scope: Scope, actuator: str) -> None:
        config, held = scope.config, held_value(scope, actuator)
        spec = config.actuators[actuator]
        self._low, self._high = spec.low, spec.high
        spans = {
            index: spec.high[index] - spec.low[index]
            for index, joint in enumerate(held.joints[: len(spec.low)] if held else ())
            if joint in config.continuous_joints
        }
        self.turning = [index for index, span in spans.items() if span > math.tau - _ROUNDING_RAD]
        """The continuous joints whose limits allow every angle."""
        self.endless = [index for index in self.turning if spans[index] < math.tau + _ROUNDING_RAD]
        """Those of them whose limits are one turn, which is a range of angles and no barrier."""
        self._is_pose = held is not None and len(spec.low) == 7 and command_kind(config, actuator) == "pose"

    def __bool__(self) -> bool:
        return bool(self.turning) or self._is_pose

    def nearest(self, values: Sequence[float], reference: Sequence[float]) -> list[float]:
        """What means the same as `values`, and lies nearest to `reference`."""
        values = list(values)
        for index in self.turning:
            if abs(gap := values[index] - reference[index]) > math.pi:
                angle = reference[index] + short_way(gap)
                if index in self.endless or self._low[index] <= angle <= self._high[index]:
                    values[index] = angle
        if self._is_pose and sum(a * b for a, b in zip(values[3:], reference[3:], strict=True)) < 0:
            values[3:] = [-value for value in values[3:]]
        return values
