"""What a Task sees: each sensor as it stood at one instant."""

from functools import cached_property

import numpy as np

from rtrl_ros.buffer import SharedBuffer
from rtrl_ros.layout import Layout, Sample


class Sensor(Sample):
    """One sensor at one step. Its latest sample is in `values`, and by field: `sensor.position`."""

    window: np.ndarray
    """The last `window` samples, oldest first."""

    age: float
    """Seconds since the latest sample arrived."""

    def __init__(
        self, buffer: SharedBuffer, layout: Layout, window: np.ndarray, first_new: int, end: int, age: float
    ) -> None:
        self.values, self.columns = window[-1], layout.columns
        self.window, self.age = window, age
        self._buffer, self._first_new, self._end = buffer, first_new, end

    @property
    def indices(self) -> np.ndarray:
        """The running number of each sample of the window."""
        return np.arange(self._end - len(self.window), self._end)

    @cached_property
    def times(self) -> np.ndarray:
        """When each sample of the window arrived, in seconds on the step clock."""
        return self._buffer.timestamps(self._end - len(self.window), self._end) / 1e9

    @cached_property
    def since_last_step(self) -> np.ndarray:
        """Every sample since the last step, oldest first; maybe none. A camera gives at most its window."""
        count = self._end - self._first_new
        if count <= len(self.window):
            return self.window[len(self.window) - count :]
        return self._buffer.data(self._first_new, self._end)


class Sensors(dict[str, Sensor]):
    """The sensors by name, in file order."""

    time: float
    """Seconds on the step clock."""

    applied: np.ndarray
    """What the actuators were last sent, in file order: after limits, a stop or a takeover."""
