"""What a user subclasses for a device that has no ROS driver."""

import numpy as np
from numpy.typing import ArrayLike


class Communicator:
    """Override `read` for a sensor side, `write` for an actuator side, or both.

    The task file names the class with `communicator:` and gives `__init__` its keywords with `options:`.
    A sensor and an actuator that name the same class share one instance, unless both have options and
    these differ. It lives in the communicators' process, behind the same limits and watchdog as a topic.

    An exception from any method is a `RobotFault`, and the next `reset()` opens a new instance.
    """

    def open(self) -> None:
        """Connect to the device. `__init__` must not."""

    def read(self) -> ArrayLike | None:
        """Wait for the next sample. Return None if there is none within about 0.1 s.

        It is called in a loop, on a thread of its own.
        """
        raise NotImplementedError

    def write(self, values: np.ndarray) -> None:
        """Send a command, which may be the stop. It runs on another thread than `read`.

        If the device is slower than the commands, those that have been overtaken are left out.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Disconnect. The stop has been written by now."""
