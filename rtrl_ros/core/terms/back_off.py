"""`reset: {back_off: …}`: a fixed command for a fixed time, which frees a base after a bump."""

from collections.abc import Generator, Mapping

from rtrl_ros.config.terms import BackOffConfig
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.commands import command_kind
from rtrl_ros.core.terms.ends import watched_end
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.values import one_each
from rtrl_ros.errors import ConfigError, did_you_mean


class BackOff:
    """The sensors decide, not the last episode: somebody may have moved the robot since."""

    def __init__(self, scope: Scope, spec: BackOffConfig) -> None:
        config, keys = scope.config, ("reset", "back_off")
        if spec.end not in config.ends:
            raise config.error(f"'{spec.end}' is no end." + did_you_mean(spec.end, config.ends), *keys, "if")
        if spec.duration >= config.reset.timeout:
            raise config.error(f"must be less than reset.timeout, {config.reset.timeout:g}", *keys, "for")
        self._watched = watched_end(scope, spec.end, config.ends[spec.end])
        self._steps = max(1, round(spec.duration / config.dt))
        self._packets: dict[str, list[float]] = {}
        for name, numbers in spec.send.items():
            with config.blame(*keys, "send", name):
                if not (actuator := config.actuators.get(name)):
                    raise ConfigError("is no actuator." + did_you_mean(name, config.actuators))
                if command_kind(config, name) in ("position", "pose"):
                    raise ConfigError("takes positions: drive it with reset.to")
                self._packets[name] = command = one_each(numbers, len(actuator.low), f"actuator '{name}'")
                for number, low, high in zip(command, actuator.low, actuator.high, strict=True):
                    if not low <= number <= high:
                        raise ConfigError(f"{number:g} is outside the actuator's limits, [{low:g}, {high:g}]")

    def drive(self, sensors: Sensors) -> Generator[Mapping[str, list[float]], Sensors, None]:
        if self._watched.end.holds(self._watched.value.read(sensors.rows)):
            for _ in range(self._steps):
                yield self._packets
