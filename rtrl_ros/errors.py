"""The errors that cross layers, and the hint that goes with a mistyped name."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """A mistake in a task file, in a keyword that overrides one, or in a Task."""


class RobotFault(RuntimeError):
    """The robot cannot be driven now. It has been sent its stop, and a later `reset()` tries again."""


class EmergencyStop(RobotFault):
    """The emergency stop is latched. Only a person releases it."""


class NoReading(ValueError):
    """A sensor says that it measures nothing just now, which counts as silence."""


class Hopeless(str):
    """A reason for not being ready that waiting will not mend."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest of `known`, or else the first few."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f" Did you mean '{nearest[0]}'?"
    return f" Known: {', '.join(names[:30])}." if names else ""
