"""The interface of an action term, and the plainest kind."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rtrl_ros.config import ActuatorConfig
from rtrl_ros.core.sensors import Sensors


class ActionTerm:
    """Subclass it for an action term of your own. `__init__` gets the task file's `options` as keywords."""

    actuator: ActuatorConfig
    low: Sequence[float]
    high: Sequence[float]
    """The limits of the term's share of the action."""
    labels: Sequence[str] = ()
    """A name for each of its numbers, if they have any."""

    def restart(self, sensors: Sensors) -> None:
        """The robot is at rest: an episode begins, or goes on after a pause."""

    def command(self, action: np.ndarray, sensors: Sensors) -> ArrayLike:
        """The actuator's values for `action`, which is within the limits."""
        raise NotImplementedError

    def action_for(self, command: np.ndarray, sensors: Sensors) -> ArrayLike:
        """The way back: the action that would have sent `command`, from the same `sensors`."""
        raise NotImplementedError


class Scaled(ActionTerm):
    def __init__(self, low: ArrayLike, high: ArrayLike, offset: ArrayLike, scale: ArrayLike) -> None:
        self._offset, self._scale = np.array(offset), np.array(scale)
        self.low, self.high = np.sort((np.array([low, high]) - self._offset) / self._scale, axis=0).tolist()

    def command(self, action: np.ndarray, sensors: Sensors) -> np.ndarray:
        return self._offset + self._scale * action

    def action_for(self, command: np.ndarray, sensors: Sensors) -> np.ndarray:
        return (command - self._offset) / self._scale
