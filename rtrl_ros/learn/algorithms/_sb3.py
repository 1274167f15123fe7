"""Stable-Baselines3's policies and models, fed with segments in place of an environment."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from rtrl_ros.learn.algorithm import Algorithm, Policy, not_finite
from rtrl_ros.learn.algorithms._torch import set_up_torch
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import Weights
from rtrl_ros.learn.settings import Settings

_POLICY_ALIAS = "MultiInputPolicy"


class Sb3Policy(Policy):
    model_class: ClassVar[Any]
    network: Any

    def __init__(self, interface: Interface, settings: Settings, explore: bool) -> None:
        torch.set_num_threads(1)  # waking a pool takes longer than these networks do
        self.network = _acting_part(
            self.model_class.policy_aliases[_POLICY_ALIAS](
                interface.input_space,
                interface.unit_space,
                lr_schedule=lambda _: 0.0,
                **_architecture(settings),
                optimizer_class=lambda *_, **__: None,  # torch takes a second to import a real one
            )
        )
        self.network.set_training_mode(False)
        self.weights, self._deterministic = _weights_of(self.network), not explore

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def draw(self, inputs: Inputs) -> np.ndarray:
        with torch.inference_mode():
            batch = {name: torch.from_numpy(values[None]) for name, values in inputs.items()}
            try:
                # `predict` would check and reshape the observation anew, and set the mode of every layer.
                self._drawn = self.network._predict(batch, self._deterministic)
            except ValueError as error:  # torch's, for a distribution with NaN in it
                raise not_finite(inputs) from error
        return self._drawn.numpy()[0]


class Sb3Algorithm(Algorithm):
    policy_class: ClassVar[type[Sb3Policy]]

    def _build(self, interface: Interface, settings: Settings, seed: int, **own: Any) -> None:
        set_up_torch(settings)
        spaces_only: gymnasium.Env = gymnasium.Env()
        spaces_only.observation_space, spaces_only.action_space = interface.input_space, interface.unit_space
        self.model = self.policy_class.model_class(
            _POLICY_ALIAS,
            spaces_only,
            seed=seed,
            policy_kwargs={**_architecture(settings), "optimizer_kwargs": {"fused": True}},
            **settings.model_dump(include={"gamma", "learning_rate", "batch_size", "device"}),
            **own,
        )
        self.model.set_logger(Logger(None, []))
        self.network = _acting_part(self.model.policy)

    def weights(self) -> Weights:
        return _weights_of(self.network)

    def figures(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.model.logger.name_to_value.items()}

    def state(self) -> dict[str, Any]:
        return {"parameters": self.model.get_parameters()}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.set_parameters(state["parameters"])


def _weights_of(network: torch.nn.Module) -> Weights:
    """On the CPU these are views of the network's own memory."""
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def _architecture(settings: Settings) -> dict[str, Any]:
    return {
        "net_arch": settings.layers,
        "features_extractor_kwargs": {"cnn_output_dim": settings.image_features},
    }


def _acting_part(policy: Any) -> Any:
    """SAC acts without its critics."""
    return getattr(policy, "actor", policy)
