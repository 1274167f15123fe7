"""Stable-Baselines3's models, fed with segments in place of an environment, and their policies in numpy.

torch is imported only where it is needed: by the learner, and by a policy that is given whole images.
"""

from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from rtrl_ros.learn.algorithm import Algorithm, Policy
from rtrl_ros.learn.algorithms._mlp import Layer, Mlp, finite_state
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import EpisodeNumbers, Weights
from rtrl_ros.learn.settings import Settings

if TYPE_CHECKING:
    from rtrl_ros.learn.algorithms._cnn import ImageFeatures


class Sb3Policy(Policy):
    """Its weights have the names and shapes of SB3's. A subclass builds `mlp`, and draws from its output."""

    mlp: Mlp
    images: "ImageFeatures | None" = None

    def __init__(self, interface: Interface, settings: Settings, explore: bool) -> None:
        self.weights, features = {}, interface.state_size
        if interface.has_images:
            from rtrl_ros.learn.algorithms._cnn import ImageFeatures

            self.images = ImageFeatures(interface, settings)
            self.weights, features = dict(self.images.weights), self.images.features_dim
        self._sizes, self._explores = [features, *settings.layers], explore
        self._outputs = gymnasium.spaces.flatdim(interface.unit_space)
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.prepare()

    def prepare(self) -> None:
        self._noise = self._rng.standard_normal(self._outputs, np.float32)

    def warm_up(self, inputs: Inputs) -> None:
        if self.images is None:
            self.draw(inputs)

    def _hidden_layers(self, name: str) -> list[Layer]:
        """Of a `Sequential`, in which every second module is an activation."""
        sizes = self._sizes
        return [self._linear(f"{name}.{2 * at}", sizes[at], sizes[at + 1]) for at in range(len(sizes) - 1)]

    def _output_layer(self, name: str) -> Layer:
        return self._linear(name, self._sizes[-1], self._outputs)

    def _linear(self, name: str, inputs: int, outputs: int) -> Layer:
        weight = self.weights[f"{name}.weight"] = np.zeros((outputs, inputs), np.float32)
        bias = self.weights[f"{name}.bias"] = np.zeros(outputs, np.float32)
        return weight.T, bias

    def _features(self, inputs: Inputs) -> np.ndarray:
        if self.images is None:
            return finite_state(inputs)
        if "state" in inputs:
            finite_state(inputs)
        return self.images.of(inputs)


class Sb3Algorithm(Algorithm):
    def _build(self, name: str, interface: Interface, settings: Settings, seed: int, **own: Any) -> None:
        import stable_baselines3
        from stable_baselines3.common.logger import Logger

        from rtrl_ros.learn.algorithms._torch import set_up_torch

        set_up_torch(settings)
        spaces_only: gymnasium.Env = gymnasium.Env()
        spaces_only.observation_space, spaces_only.action_space = interface.input_space, interface.unit_space
        self.model = getattr(stable_baselines3, name)(
            "MultiInputPolicy",
            spaces_only,
            seed=seed,
            policy_kwargs={
                "net_arch": settings.layers,
                "features_extractor_kwargs": {"cnn_output_dim": settings.image_features},
                "optimizer_kwargs": {"fused": True},
            },
            **settings.model_dump(include={"gamma", "learning_rate", "batch_size", "device"}),
            **own,
        )
        self.model.set_logger(Logger(None, []))
        self._episodes = EpisodeNumbers()

    def weights(self) -> Weights:
        network = getattr(self.model.policy, "actor", self.model.policy)  # SAC acts without its critics
        return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}

    def figures(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.model.logger.name_to_value.items()}

    def state(self) -> dict[str, Any]:
        return {"parameters": self.model.get_parameters()}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.set_parameters(state["parameters"])
