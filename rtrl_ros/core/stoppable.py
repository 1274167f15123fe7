"""`pause` and `interrupt`, which mean the same on every environment of this package."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import gymnasium


class Stoppable(ABC):
    """An environment whose robot moves on between calls. Its `reset()` begins with `_withdraw_interrupt`."""

    _is_cancelled: Callable[[], bool] = staticmethod(lambda: False)

    @abstractmethod
    def pause(self) -> None:
        """Stop the robot, with no deadline. The next action goes on with the episode."""

    @abstractmethod
    def interrupt(self) -> None:
        """From any thread: stop the robot and end the episode.

        The call in progress raises `RobotFault`, and so does every step until `reset()` is next called.
        """

    @abstractmethod
    def _clear_interrupt(self) -> None: ...

    def _withdraw_interrupt(self) -> None:
        self._clear_interrupt()
        if self._is_cancelled():  # asked after the clearing, so that `cancel` wins in either order
            self.interrupt()


def pause(env: gymnasium.Env) -> None:
    """If it can be. The outermost `pause` is the one, since a wrapper may hold unplayed actions."""
    if callable(method := _outermost(env, "pause")):
        method()


def interrupt(env: gymnasium.Env) -> None:
    """If it can be."""
    if callable(method := _outermost(env, "interrupt")):
        method()


def cancel(env: gymnasium.Env, is_pending: Callable[[], bool]) -> None:
    """Interrupt another thread's call, even a `reset()` that is yet to begin, while it `is_pending`."""
    if isinstance(inner := env.unwrapped, Stoppable):
        inner._is_cancelled = is_pending
    interrupt(env)


def can_pause(env: gymnasium.Env) -> bool:
    return callable(_outermost(env, "pause"))


def _outermost(env: gymnasium.Env, name: str) -> object:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
