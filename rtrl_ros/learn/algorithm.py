"""A learning algorithm: a policy in the actor's process, and its updates in the learner's."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np

from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import Pace, Segment, Weights
from rtrl_ros.learn.settings import Settings

Origin = Literal["fresh", "recorded", "demonstration", "other run"]
"""Of steps: an actor has just made them, they are from the run's own bags, or `--from` has named them."""


class Policy(ABC):
    """The acting network alone, with no critic to evaluate and no optimizer."""

    weights: Weights
    """What the learner sends, and what `policy.npz` holds. New values are written into these arrays."""

    @abstractmethod
    def __init__(self, interface: Interface, settings: Any, explore: bool) -> None: ...

    @abstractmethod
    def draw(self, inputs: Inputs) -> np.ndarray:
        """A unit action. The robot's command waits for it."""

    def seed(self, seed: int) -> None:  # noqa: B027 - some draw nothing at random
        """Of its exploration."""

    def prepare(self) -> None:  # noqa: B027
        """In training, once a draw's command is out: do what the next draw need not wait for."""

    def warm_up(self, inputs: Inputs) -> None:  # noqa: B027
        """Just before a step ends: run `draw`'s code, to have it in the CPU's caches, but change nothing."""

    def begin_episode(self) -> None:  # noqa: B027 - most have no memory
        """Forget what is kept from one draw to the next."""

    def log_prob(self) -> float | None:
        """Of the latest draw, if learning needs it. Segments then hold actions as drawn, not as applied."""
        return None


class Algorithm(ABC):
    """Takes steps, and trains a copy of the policy's network."""

    settings_class: ClassVar[type[Settings]]
    policy_class: ClassVar[type[Policy]]
    takes_discrete_actions: ClassVar[bool] = False
    takes_images: ClassVar[bool] = True
    learns_from_bags: ClassVar[bool] = True
    learns_offline: ClassVar[bool] = False
    """Whether `pretrain` gives a policy with no step of the robot."""
    corrects_a_base: ClassVar[bool] = False

    updates = 0

    @abstractmethod
    def __init__(self, interface: Interface, settings: Any, seed: int, lockstep: bool) -> None: ...

    @abstractmethod
    def add(self, segment: Segment, origin: Origin) -> None: ...

    def pretrain(self) -> None:  # noqa: B027 - most learn only beside the robot
        """At each start, once the checkpoint and the bags are read. The robot waits for it."""

    @property
    def pace(self) -> Pace:
        """From now on. By it the run tells whether the learner is short of CPU."""
        return Pace(0, 0)

    @property
    @abstractmethod
    def due(self) -> bool:
        """Whether there is something to learn."""

    @abstractmethod
    def update(self) -> None:
        """Learn a little, and count it in `updates`. New steps and weights wait meanwhile."""

    @abstractmethod
    def weights(self) -> Weights:
        """With the names and shapes of the policy's."""

    def figures(self) -> dict[str, float]:
        """Of the latest update, by their names in TensorBoard."""
        return {}

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What the checkpoint keeps beside `updates`: tensors and plain values."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...


def not_finite(inputs: Inputs) -> ValueError:
    return ValueError(
        f"the policy has no action for the observation {inputs.get('state')}. "
        "Task.observe must give finite numbers"
    )
