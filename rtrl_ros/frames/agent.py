"""What a simulator tells its agent after each frame, and what the agent may answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from rtrl_ros.core.contract import checked_action


@dataclass(frozen=True)
class Report:
    """What came of one frame."""

    frame: int
    observation: Any
    reward: float
    """0 in an episode's first frame, which no action has led to."""
    terminated: bool
    truncated: bool
    """The frame range is at its end."""
    info: dict[str, Any]
    image: np.ndarray | None
    """In the frames that are rendered."""

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


@dataclass(frozen=True)
class Step:
    """Compute the next frame under this action. With None, nothing is applied."""

    action: Any


@dataclass(frozen=True)
class Restart:
    """Begin a new episode."""

    seed: int | None = None
    options: dict[str, Any] | None = None


class Driver(ABC):
    """An agent as the simulator's thread sees it. It need not answer at once."""

    @abstractmethod
    def ask(self, wait_s: float) -> Step | Restart | None:
        """What to do in the coming frame, or None if there is to be no frame yet."""

    @abstractmethod
    def tell(self, report: Report) -> None:
        """The frame that was asked for has been computed."""

    @abstractmethod
    def fail(self, error: Exception) -> None:
        """A hook has raised `error`, which has ended the episode."""


class CallableDriver(Driver):
    """An agent that is called inside the simulator's loop, with each report."""

    def __init__(self, agent: Callable[[Report], Step | Restart], space: Space) -> None:
        self._agent, self._space = agent, space
        self._answer: Step | Restart = Restart()

    def ask(self, wait_s: float) -> Step | Restart:
        return self._answer

    def tell(self, report: Report) -> None:
        self._answer = Restart()
        match answer := self._agent(report):
            case Restart():
                self._answer = answer
            case Step(action):
                if not report.ended:
                    self._answer = answer if action is None else Step(checked_action(self._space, action))
            case _:
                raise ValueError(f"an agent must answer with Step(action) or Restart(), not {answer!r:.80}")

    def fail(self, error: Exception) -> None:
        self._answer = Restart()
        raise error
