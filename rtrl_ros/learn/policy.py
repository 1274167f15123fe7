"""The acting side: one of SB3's policies, on the reaction path."""

import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC

from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.segment import Weights
from rtrl_ros.learn.settings import PpoSettings, Settings
from rtrl_ros.learn.tensors import loaded_tensors

POLICY_ALIAS = "MultiInputPolicy"


def load_policy(folder: str | os.PathLike[str], env: gymnasium.Env) -> Callable[[Any], Any]:
    """What `rtrl train` left in `folder`, as a function from `env`'s observation to its likeliest action.

    Raises `ValueError` if the folder is damaged or does not fit `env`. It limits torch to one thread.
    """
    run, interface = RunFolder(folder), Interface(env.observation_space, env.action_space)
    manifest = run.read_fitting_manifest(interface, env.get_wrapper_attr("dt"))
    policy = Policy(interface, manifest.settings, explore=False)
    with loaded_tensors(run.policy_file) as tensors:
        policy.network.load_state_dict(tensors)
    if not are_finite(weights_of(policy.network)):
        raise ValueError(f"{run.policy_file} is damaged: it has weights that are not finite")
    return lambda observation: interface.to_robot(policy.draw(interface.inputs(observation)))


class Policy:
    """The acting network alone, with no critic to evaluate and no optimizer."""

    def __init__(self, interface: Interface, settings: Settings, explore: bool) -> None:
        torch.set_num_threads(1)  # waking a pool takes longer than these networks do
        self.on_policy = isinstance(settings, PpoSettings)
        self.network = acting_part(
            (PPO if self.on_policy else SAC).policy_aliases[POLICY_ALIAS](
                interface.input_space,
                interface.unit_space,
                lr_schedule=lambda _: 0.0,
                **architecture(settings),
                optimizer_class=lambda *_, **__: None,  # torch takes a second to import a real one
            )
        )
        self.network.set_training_mode(False)
        self._weights = weights_of(self.network)
        self._deterministic = not explore
        self.draw(interface.input_space.sample())

    def draw(self, inputs: Inputs) -> np.ndarray:
        """A unit action. The first call is slow, so the constructor has made it."""
        with torch.inference_mode():
            batch = {name: torch.from_numpy(values[None]) for name, values in inputs.items()}
            try:
                # `predict` would check and reshape the observation anew, and set the mode of every layer.
                self._drawn = self.network._predict(batch, self._deterministic)
            except ValueError as error:  # torch's, for a distribution with NaN in it
                raise ValueError(
                    f"the policy has no action for the observation {inputs.get('state')}. Task.observe must "
                    "give finite numbers, best scaled to about ±1"
                ) from error
        return self._drawn.numpy()[0]

    def log_prob(self) -> float:
        """Of the latest draw, under the weights that drew it."""
        with torch.inference_mode():
            return self.network.action_dist.log_prob(self._drawn).item()

    def adopt(self, weights: Weights) -> None:
        for name, values in self._weights.items():
            values[...] = weights[name]


def architecture(settings: Settings) -> dict[str, Any]:
    return {
        "net_arch": settings.layers,
        "features_extractor_kwargs": {"cnn_output_dim": settings.image_features},
    }


def acting_part(policy: Any) -> Any:
    """SAC acts without its critics."""
    return getattr(policy, "actor", policy)


def weights_of(network: torch.nn.Module) -> Weights:
    """On the CPU these are views of the network's own memory."""
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def are_finite(weights: Weights) -> bool:
    return all(np.isfinite(values).all() for values in weights.values())
