"""One actuator: the limits on what it is sent, and its stop."""

import math
import re
from collections.abc import Mapping, Sequence
from operator import le
from typing import Protocol

import numpy as np

from rtrl_ros.config import Hold, TaskConfig
from rtrl_ros.config.actuator import TWISTS
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.core.layout import Layout
from rtrl_ros.core.terms.commands import HeldPosition
from rtrl_ros.core.terms.equivalents import Equivalents
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.ipc.buffer import SharedBuffer

_DEFAULT_LEAD_S = 0.5
_LONGEST_RETREAT_S = 0.2  # of `max_rate`
_SHORTEST_RETREAT_NS = ns(0.001)


class Output(Protocol):
    """Where an actuator's values go."""

    def send(self, values: Sequence[float]) -> None: ...

    def send_stop(self, values: Sequence[float] | None) -> None:
        """Drop any command that still waits to be sent. With None the actuator has no stop to send."""
        if values is not None:
            self.send(values)

    def warm_up(self, values: Sequence[float]) -> None:
        """Do the work of `send` that has no effect."""
        return


def check_zero_stop(config: TaskConfig, name: str, fields: Sequence[str]) -> None:
    """Raises `ConfigError` where `stop: zero` would move the robot. `fields` are those that are commanded.

    The task file's model does not check this, as bags that hold such a task must still open.
    """
    spec = config.actuators[name]
    if spec.stop != "zero" or spec.type in TWISTS:
        return
    advice = f"Use {{hold: sensor.field}} for a position, or {[0] * len(spec.low)} if zero is really meant"
    places = [field for field in fields if re.search(r"(^|\.)(positions?|poses?|q)\b", field)]
    if places or re.search(r"position_\w*controller|position_commands?$", spec.target):
        what = places[0] if places else spec.target
        raise config.error(f"would throw {what} to zero. {advice}", "actuators", name, "stop")
    for path, value in spec.constants.items():
        if re.search(r"(^|\.)(velocity|velocities|twist)\b", path) and value and np.any(value):
            message = "the stop would send this velocity too. Put it in fields, with the same low and high"
            raise config.error(message, "actuators", name, "constants", path)
    for low, high in zip(spec.low, spec.high, strict=True):
        if not low <= 0 <= high:
            raise config.error(f"zero is outside [{low:g}, {high:g}]. {advice}", "actuators", name, "stop")


class Actuator:
    def __init__(
        self,
        config: TaskConfig,
        name: str,
        layouts: Mapping[str, Layout],
        buffers: Mapping[str, SharedBuffer],
        output: Output,
    ) -> None:
        self.name, self.output, self._send = name, output, output.send
        self.spec = spec = config.actuators[name]
        self.label = f"actuator '{name}' ({spec.target or spec.communicator})"
        scope = Scope(config, layouts)
        self._held = HeldPosition.of(scope, name)
        self.held_sensor = self._held.sensor if self._held else None
        self._held_buffer = buffers[self._held.sensor] if self._held else None
        equivalents = Equivalents(scope, name)
        self._nearest = equivalents.nearest if equivalents else None
        self._low, self._high = list(spec.low), list(spec.high)
        for index in equivalents.endless:
            self._low[index], self._high[index] = -math.inf, math.inf
        self._allowed, self._rates, self._dt_ns = spec.values, spec.max_rate, ns(config.dt)
        self._rate_spent_until_ns = 0
        lead_s = max(_DEFAULT_LEAD_S, config.dt)
        self.max_lead = spec.max_lead or [rate * lead_s for rate in spec.max_rate or ()]
        self.neutral = spec.stop if isinstance(spec.stop, list) else [0.0] * len(spec.low)
        """The stop, unless that is `hold` or `keep`."""
        self.moving = False
        self._retreat: list[float] | None = None
        self.sent: Sequence[float] = self.neutral

    def command(self, values: Sequence[float], now_ns: int) -> None:
        """Send finite `values`, within the limits."""
        limited = self._limit(values, self._spend_rate(now_ns) if self._rates else 0.0)
        self.moving, self.sent = True, limited
        self._send(limited)

    def warm_up(self) -> None:
        """Bring the code of `command` into the CPU's caches. Nothing is sent, and nothing changes."""
        self.output.warm_up(self._limit(self.sent, 0.0))

    def _limit(self, values: Sequence[float], seconds: float) -> list[float]:
        limited = _clip(values, self._low, self._high)
        if self._allowed:
            return [min(self._allowed, key=lambda allowed: abs(allowed - value)) for value in limited]
        return self._ramp(limited, self._rates, seconds) if self._rates else limited

    def _ramp(self, target: list[float], rates: list[float], seconds: float) -> list[float]:
        measured = self.measured()
        start = self.sent if self.moving or not measured else measured
        if self._nearest and measured:  # so commands wrap round where the driver's own positions do
            start = self._nearest(start, measured)
            target = self._nearest(target, start)
        values = _within(target, start, [rate * seconds for rate in rates])
        if not measured:  # the ramp may have started from a stop that lies outside the limits
            return _clip(values, self._low, self._high)
        # An arm that stands outside the limits is led back in, as a command inside them would be a leap.
        low, high = list(map(min, self._low, start)), list(map(max, self._high, start))
        return _clip(_within(values, measured, self.max_lead), low, high)

    def _spend_rate(self, now_ns: int) -> float:
        """The seconds of change that a command may use: a whole `dt` despite jitter, and never more."""
        slack_ns = self._dt_ns // 4
        start_ns = max(self._rate_spent_until_ns, now_ns - self._dt_ns - slack_ns)
        span_ns = max(0, min(self._dt_ns, now_ns + slack_ns - start_ns))
        self._rate_spent_until_ns = start_ns + span_ns
        return span_ns / SECOND

    def resume(self, values: Sequence[float]) -> None:
        """Send again what was sent before, with no stop between for which any time has passed."""
        self.moving, self.sent = True, values
        self._send(values)

    def stop(self, measurement_is_old: bool = False, back_off_ns: int = 0, is_renewal: bool = False) -> bool:
        """Send the stop command, if there is one, and say whether there was.

        A hold on an old measurement would pull the robot back, so it keeps the last command instead.
        With `back_off_ns` it goes to where the robot was that long ago, and a renewal goes on with that.
        """
        stop, was_moving, self.moving = self.spec.stop, self.moving, False
        values: Sequence[float] | None = None if stop == "keep" else self.neutral
        if isinstance(stop, Hold):
            if not is_renewal:
                self._retreat = self._way_back(back_off_ns) if was_moving else None
            values = (None if measurement_is_old else self.measured()) or (self.sent if was_moving else None)
            if values and self._retreat and not measurement_is_old:
                retreat = self._nearest(self._retreat, values) if self._nearest else self._retreat
                values = _within(retreat, values, self.max_lead)
        self.sent = values or self.sent
        self.output.send_stop(values)
        return values is not None

    def _way_back(self, ago_ns: int) -> list[float] | None:
        """A place on the robot's path since then, and near enough that going there at once is no leap."""
        reach = [rate * _LONGEST_RETREAT_S for rate in self.spec.max_rate or ()]
        while (
            ago_ns > _SHORTEST_RETREAT_NS and (here := self.measured()) and (there := self.measured(ago_ns))
        ):
            there = self._nearest(there, here) if self._nearest else there
            if _within(there, here, reach) == there:
                return there
            ago_ns = ago_ns * 3 // 4
        return None

    def measured(self, ago_ns: int = 0) -> list[float] | None:
        """The position that a `hold` names, at its newest sample or that long before."""
        if not self._held or (buffer := self._held_buffer) is None or not buffer.count:
            return None
        rows, times_ns, _ = buffer.read(min(buffer.count, buffer.length // 2) if ago_ns else 1)
        return self._held.read(rows[times_ns.searchsorted(times_ns[-1] - ago_ns) if ago_ns else 0])


def _clip(values: Sequence[float], lows: Sequence[float], highs: Sequence[float]) -> list[float]:
    if all(map(le, lows, values)) and all(map(le, values, highs)):
        return list(values)
    return [
        low if value < low else high if value > high else value
        for value, low, high in zip(values, lows, highs, strict=True)
    ]


def _within(values: Sequence[float], centres: Sequence[float], distances: Sequence[float]) -> list[float]:
    return [
        min(max(value, centre - distance), centre + distance)
        for value, centre, distance in zip(values, centres, distances, strict=True)
    ]
