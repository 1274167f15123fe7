"""A learning algorithm: a policy in the actor's process, and its updates in the learner's."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import Segment, Weights
from rtrl_ros.learn.settings import Settings

Origin = Literal["fresh", "recorded", "demonstration"]
"""Of steps: an actor has just made them, they are from the run's own bags, or from those of `--from`."""


class Policy(ABC):
    """The acting network alone, with no critic to evaluate and no optimizer."""

    network: torch.nn.Module
    """Its `state_dict` is what the learner sends, and what `policy.pt` holds."""

    @abstractmethod
    def __init__(self, interface: Interface, settings: Any, explore: bool) -> None: ...

    @abstractmethod
    def draw(self, inputs: Inputs) -> np.ndarray:
        """A unit action. The robot's command waits for it."""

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
    learns_from_bags: ClassVar[bool] = True

    network: torch.nn.Module
    """With the same `state_dict` as the policy's."""
    updates = 0

    @abstractmethod
    def __init__(self, interface: Interface, settings: Any, seed: int, lockstep: bool) -> None: ...

    @staticmethod
    def rank(has_demonstrations: bool) -> int:
        """Without `--algo`, the highest among those that fit the task is chosen."""
        return 0

    @abstractmethod
    def add(self, segment: Segment, origin: Origin) -> None: ...

    def pretrain(self) -> None:  # noqa: B027 - most learn only beside the robot
        """At each start, once the checkpoint and the bags are read. The robot waits for it."""

    @property
    @abstractmethod
    def due(self) -> bool:
        """Whether there is something to learn."""

    @abstractmethod
    def update(self) -> None:
        """Learn a little, and count it in `updates`. New steps and weights wait meanwhile."""

    def figures(self) -> dict[str, float]:
        """Of the latest update, by their names in TensorBoard."""
        return {}

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What the checkpoint keeps beside `updates`: tensors and plain values."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...


def weights_of(network: torch.nn.Module) -> Weights:
    """On the CPU these are views of the network's own memory."""
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def are_finite(weights: Weights) -> bool:
    return all(np.isfinite(values).all() for values in weights.values())
