"""One actuator: the limits on what it is sent, and its stop."""

from collections.abc import Callable, Mapping, Sequence

from rtrl_ros.config import Hold, TaskConfig
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.core.layout import Layout, find_field
from rtrl_ros.ipc.buffer import SharedBuffer

Send = Callable[[Sequence[float]], None]


def held_field(config: TaskConfig, name: str, layouts: Mapping[str, Layout]) -> tuple[str, slice] | None:
    """The sensor and columns that an actuator's `hold` names."""
    spec, keys = config.actuators[name], ("actuators", name, "stop", "hold")
    if not isinstance(spec.stop, Hold):
        return None
    sensor, columns = find_field(spec.stop.hold, config, layouts, *keys)
    if (size := columns.stop - columns.start) != len(spec.low):
        raise config.error(f"{spec.stop.hold} has {size} values, but low has {len(spec.low)}", *keys)
    joints = config.sensors[sensor].joints
    if spec.joints and joints and spec.joints != joints:
        raise config.error(f"sensor '{sensor}' must list the same joints in the same order", *keys)
    return sensor, columns


class Actuator:
    def __init__(
        self,
        config: TaskConfig,
        name: str,
        layouts: Mapping[str, Layout],
        buffers: Mapping[str, SharedBuffer],
        send: Send,
    ) -> None:
        self.name, self.spec, self._send = name, config.actuators[name], send
        self._low, self._high = self.spec.low, self.spec.high
        self._dt_ns = ns(config.dt)
        self._rate_spent_until_ns = 0
        held = held_field(config, name, layouts)
        self.held_sensor = held[0] if held else None
        self._held = (buffers[held[0]], held[1]) if held else None
        self.moving = False
        self.sent: Sequence[float] = (
            self.spec.stop if isinstance(self.spec.stop, list) else [0.0] * len(self._low)
        )

    def command(self, values: Sequence[float], now_ns: int) -> None:
        """Send finite `values`, within the limits."""
        limited = [
            low if value < low else high if value > high else value
            for value, low, high in zip(values, self._low, self._high, strict=True)
        ]
        if self.spec.values:
            limited = [min(self.spec.values, key=lambda allowed: abs(allowed - value)) for value in limited]
        elif self.spec.max_rate:
            start = self.sent if self.moving else self._measured() or self.sent
            seconds = self._spend_rate(now_ns)
            limited = [
                min(max(value, last - rate * seconds), last + rate * seconds)
                for value, last, rate in zip(limited, start, self.spec.max_rate, strict=True)
            ]
        self.moving, self.sent = True, limited
        self._send(limited)

    def _spend_rate(self, now_ns: int) -> float:
        """The seconds of change that a command may use: a whole `dt` despite jitter, and never more."""
        slack_ns = self._dt_ns // 4
        start_ns = max(self._rate_spent_until_ns, now_ns - self._dt_ns - slack_ns)
        span_ns = max(0, min(self._dt_ns, now_ns + slack_ns - start_ns))
        self._rate_spent_until_ns = start_ns + span_ns
        return span_ns / SECOND

    def stop(self, blind: bool = False) -> bool:
        """Send the stop command, if there is one, and say whether there was.

        When `blind`, a hold keeps the last command: an old measurement would pull the robot back.
        """
        stop, was_moving, self.moving = self.spec.stop, self.moving, False
        if isinstance(stop, Hold):
            measured = None if blind else self._measured()
            if not measured and not was_moving:
                return False
            self.sent = measured or self.sent
        elif stop == "keep":
            return False
        else:
            self.sent = stop if isinstance(stop, list) else [0.0] * len(self._low)
        self._send(self.sent)
        return True

    def repeat_stop(self) -> None:
        if not self.moving:
            self._send(self.sent)

    def _measured(self) -> list[float] | None:
        if not self._held or not self._held[0].count:
            return None
        buffer, columns = self._held
        return buffer.read(1)[0][0, columns].tolist()
