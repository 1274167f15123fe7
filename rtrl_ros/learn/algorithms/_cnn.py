"""Stable-Baselines3's convolutions, which are all of a policy that needs torch."""

import numpy as np
import torch
from stable_baselines3.common.torch_layers import CombinedExtractor

from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.settings import Settings


class ImageFeatures(CombinedExtractor):
    """From a batch of inputs to each image's features, and then the state."""

    def __init__(self, interface: Interface, settings: Settings) -> None:
        torch.set_num_threads(1)  # waking a pool takes longer than these networks do
        super().__init__(interface.input_space, settings.image_features)
        self.weights = {f"features_extractor.{name}": it.numpy() for name, it in self.state_dict().items()}
        """Views of the network's own memory."""

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        return super().forward({key: it if key == "state" else it / 255 for key, it in observations.items()})

    def of(self, inputs: Inputs) -> np.ndarray:
        with torch.inference_mode():
            return self({name: torch.from_numpy(values[None]) for name, values in inputs.items()}).numpy()[0]
