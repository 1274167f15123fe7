"""What a Task sees: each sensor as it stood at one instant."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from rtrl_ros.core.layout import Layout, Sample
from rtrl_ros.core.terms.scope import Rows, Scope
from rtrl_ros.errors import did_you_mean
from rtrl_ros.ipc.buffer import SharedBuffer

_T = TypeVar("_T")


class _computed_once(Generic[_T]):
    """`functools.cached_property` without the lock that it takes until Python 3.12, here in every step."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, owner: Any, cls: object = None) -> _T:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self._name] = self._compute(owner)
        return value


class Sensor(Sample):
    """One sensor at one step. Its latest sample is in `values`, and by field: `sensor.position`."""

    window: np.ndarray
    """The last `window` samples, oldest first."""

    age: float
    """Seconds since the latest sample arrived, plus the lag that its stamp shows."""

    _packed_times = b""

    def __init__(self, buffer: SharedBuffer, layout: Layout, size: int, first_new: int, end: int) -> None:
        self.columns, self.window = layout.columns, buffer.data(end - size, end)
        self.buffer, self.new_range = buffer, (first_new, end)

    @property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return self.window[-1]

    @property
    def indices(self) -> np.ndarray:
        """The running number of each sample of the window."""
        end = self.new_range[1]
        return np.arange(end - len(self.window), end)

    @_computed_once
    def times(self) -> np.ndarray:
        """When each sample of the window arrived, in seconds on the step clock."""
        end = self.new_range[1]
        packed = self._packed_times or self.buffer.marks(end - len(self.window), end)[0]
        return np.frombuffer(packed, np.int64) / 1e9

    @_computed_once
    def stacked(self) -> np.ndarray:
        """A camera's window as one image, with the frames along the channels."""
        return self.window[0] if len(self.window) == 1 else np.concatenate(self.window, axis=2)

    @_computed_once
    def since_last_step(self) -> np.ndarray:
        """Every sample since the last step, oldest first; maybe none. A camera gives at most its window."""
        start, end = self.new_range
        if end - start <= len(self.window):
            return self.window[len(self.window) - (end - start) :]
        return self.buffer.data(start, end)

    @property
    def new_times(self) -> np.ndarray:
        """When each sample of `since_last_step` arrived. Not for cameras."""
        return np.frombuffer(self.buffer.marks(*self.new_range)[0], np.int64) / 1e9


class Camera(Sensor):
    """Its ring is too short to be asked later."""

    def __init__(self, buffer: SharedBuffer, layout: Layout, size: int, first_new: int, end: int) -> None:
        super().__init__(buffer, layout, size, first_new, end)
        self._packed_times = buffer.marks(end - size, end)[0]


class Sensors(dict[str, Sensor]):
    """The sensors by name, in file order. Signals can be looked up too."""

    time: float
    """Seconds on the step clock."""

    ages: dict[str, float]
    applied_values: Sequence[float]

    previous: "Sensors | None" = None
    """Those of the step before, in this episode."""

    held_since: Mapping[str, float] = {}
    """For each end whose condition holds but has not lasted long enough, since when it does."""

    scope: Scope
    given: dict[str, np.ndarray]
    """The values that no sample gives: the episode's random signals, and the last action."""

    def __missing__(self, name: str) -> Any:
        known = [*self, *self.scope.config.signals, *self.given]
        if name not in known:
            raise KeyError(f"no sensor '{name}'." + did_you_mean(str(name), known))
        return Sample(self.rows[name].copy(), self.scope.sources[name].parts)

    @_computed_once
    def rows(self) -> Rows:
        """What values are read from. It must not refer to `self`, or frames would wait for the collector."""
        return Rows(self.scope, self.given, self.copy())

    @property
    def applied(self) -> np.ndarray:
        """What the actuators were last sent, in file order: after limits, a stop or a takeover."""
        return np.array(self.applied_values)
