"""The commands in a plain bag: when somebody drove, and what was in force at each time."""

import logging
from array import array

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import SECOND, ns
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.ros.codec import Malformed, make_encoder

_log = logging.getLogger("rtrl_ros")


class Commands:
    """Of one actuator, on one topic."""

    def __init__(self, bag: Bag, config: TaskConfig, name: str, topic: str) -> None:
        self.spec, decode = config.actuators[name], make_encoder(config, name).decode
        times_ns, values, problem = array("q"), array("d"), ""
        for _, _, time_ns, payload in bag.messages([topic]):
            times_ns.append(time_ns)
            try:
                values.extend(decode(payload))
            except Malformed as error:
                values.extend([np.nan] * len(self.spec.low))
                problem = str(error)
        times = np.frombuffer(times_ns, np.int64)
        if np.any(np.diff(times) < -SECOND):
            raise BagError(f"time goes back on {topic} in {bag.path}: record each start of a simulator apart")
        order = np.argsort(times, kind="stable")
        self.times_ns, self._values = (
            times[order],
            np.frombuffer(values).reshape(-1, len(self.spec.low))[order],
        )
        if problem and np.isnan(self._values).all():
            raise BagError(f"the messages of {topic} do not fit actuator '{name}': {problem}")
        low, high = np.array(self.spec.low) - 1e-6, np.array(self.spec.high) + 1e-6
        if beyond := int(np.any((self._values < low) | (self._values > high), axis=1).sum()):
            _log.warning("%d commands on %s lie beyond the limits of actuator '%s'", beyond, topic, name)
        self.period_ns = float(np.median(np.diff(self.times_ns))) if len(times) > 2 else 0.0
        self.timeout_ns = ns(self.spec.timeout or 0) or max(
            ns(config.actuator_timeout(name)), 3 * self.period_ns
        )

    def before(self, time_ns: int, driven_since_ns: int) -> list[float] | None:
        """The command in force: NaN if it cannot be read, and None if there has been none."""
        index = int(np.searchsorted(self.times_ns, time_ns)) - 1
        stop = [0.0] * len(self.spec.low) if self.spec.stop == "zero" else self.spec.stop
        if isinstance(stop, list) and (index < 0 or self.times_ns[index] < driven_since_ns):
            return stop
        return self._values[index].tolist() if index >= 0 else None

    def any_between(self, start_ns: int, end_ns: int) -> bool:
        first, after_last = np.searchsorted(self.times_ns, [start_ns, end_ns])
        return bool(first < after_last)


def driven_spans(actuators: list[Commands]) -> list[np.ndarray]:
    """The times of the commands in each stretch that has no gap."""
    longest_ns = max(commands.timeout_ns for commands in _streams(actuators))
    times_ns = np.sort(np.concatenate([commands.times_ns for commands in actuators]))
    return np.split(times_ns, np.flatnonzero(np.diff(times_ns) > longest_ns) + 1) if len(times_ns) else []


def observation_times(actuators: list[Commands], span: np.ndarray, dt_ns: int) -> range:
    """Every `dt` from the first command of `span`."""
    stream, start_ns = _streams(actuators)[0], int(span[0])
    if abs(stream.period_ns - dt_ns) < dt_ns / 10:  # or jitter would give one step two commands, and one none
        own = stream.times_ns[slice(*np.searchsorted(stream.times_ns, [span[0], span[-1] + 1]))]
        own = np.split(own, np.flatnonzero(np.diff(own) > 1.5 * dt_ns) + 1)[0]  # a pause may shift the rest
        start_ns += int(((own - start_ns + dt_ns // 2) % dt_ns - dt_ns // 2).min(initial=0))
    return range(start_ns, int(span[-1]) + dt_ns + 1, dt_ns)


def _streams(actuators: list[Commands]) -> list[Commands]:
    """A gripper is commanded when it is to change, so its silence is no gap."""
    return [commands for commands in actuators if commands.spec.stop != "keep"] or actuators
