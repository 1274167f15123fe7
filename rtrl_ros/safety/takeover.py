"""A person's control of one actuator."""

from collections.abc import Sequence

from rtrl_ros.core.clock import ns
from rtrl_ros.safety.actuator import Actuator


class Takeover:
    def __init__(self, actuator: Actuator) -> None:
        assert actuator.spec.takeover
        self._actuator, self._timeout_ns = actuator, ns(actuator.spec.takeover.timeout)
        self.until_ns = 0
        self.values: Sequence[float] | None = None
        """The person's command. After a stop it is None until their next one."""
        # A gripper's first 0 is a command, and any other actuator's is a device at rest.
        self._was_neutral = actuator.spec.stop != "keep"
        self._outwards: list[list[float]] = []
        """The directions of the commands that took the robot out of bounds."""

    def hear(self, values: Sequence[float], now_ns: int) -> bool:
        """Whether somebody means this message. Many devices repeat a neutral one while nobody holds them."""
        is_neutral = not any(values) or list(values) == self._actuator.neutral
        is_idle, self._was_neutral = is_neutral and self._was_neutral, is_neutral
        if not is_idle:
            self.until_ns = now_ns + self._timeout_ns
        return not is_idle

    def note_breach(self) -> None:
        """Call it before the stop."""
        if self._actuator.moving:
            self._outwards.append(self._direction(self._actuator.sent))

    def leads_outwards(self, values: Sequence[float]) -> bool:
        """A person who goes on pushing must not get the robot further out, one stop at a time."""
        direction = self._direction(values)
        return any(sum(a * b for a, b in zip(direction, way, strict=True)) > 0 for way in self._outwards)

    def forget_breaches(self) -> None:
        self._outwards.clear()

    def _direction(self, values: Sequence[float]) -> list[float]:
        origin = self._actuator.measured() or self._actuator.neutral
        return [value - start for value, start in zip(values, origin, strict=True)]
