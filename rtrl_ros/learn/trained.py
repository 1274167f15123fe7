"""The acting side of whichever algorithm a run uses."""

import logging
import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from rtrl_ros.learn.algorithm import Policy
from rtrl_ros.learn.algorithms import algorithm_named
from rtrl_ros.learn.base import load_base
from rtrl_ros.learn.cameras import kept_encoder
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.resolved_task import differences
from rtrl_ros.learn.segment import Weights
from rtrl_ros.learn.settings import Settings
from rtrl_ros.learn.weights import are_finite, load_format_1_weights, load_weights
from rtrl_ros.policies.observation import zero_observation
from rtrl_ros.policies.policy import FunctionPolicy

_log = logging.getLogger("rtrl_ros")


class TrainedPolicy(FunctionPolicy):
    def __init__(self, env: gymnasium.Env, interface: Interface, network: Policy) -> None:
        def act(observation: Any) -> Any:
            return interface.to_robot(network.draw(interface.inputs(observation)))

        super().__init__(env, act, network.begin_episode, warm_up_of(interface, network))
        self.interface, self.network = interface, network

    def reset(self) -> None:
        if self.interface.base:
            self.interface.base.reset()
        super().reset()

    def close(self) -> None:
        super().close()
        if self.interface.base:
            self.interface.base.close()


def load_trained(folder: str | os.PathLike[str], env: gymnasium.Env) -> TrainedPolicy:
    """What `rtrl train` left in `folder`, as a function from `env`'s observation to its likeliest action.

    Raises `ValueError` if the folder is damaged or does not fit `env`, and logs how else `env`'s task differs
    from the run's.
    """
    run = RunFolder(folder)
    manifest = run.read_manifest()
    encoder, base = kept_encoder(run, manifest), load_base(run, manifest, env)
    interface = Interface(env.observation_space, env.action_space, base, encoder=encoder)
    run.read_fitting_manifest(interface, env.get_wrapper_attr("dt"))
    config = getattr(env.unwrapped, "config", None)  # a remote environment has none
    if manifest.resolved and config and (changes := differences(manifest.resolved.config, config.as_plain())):
        _log.warning("this task differs from the one that %s was trained on:\n%s", run.path, changes)
    policy = make_policy(interface, manifest.settings, explore=False)
    _load_weights(run, policy.weights)
    return TrainedPolicy(env, interface, policy)


def _load_weights(run: RunFolder, weights: Weights) -> None:
    file = run.policy_file
    if file.exists() or not run.format_1_policy_file.exists():
        load_weights(file, weights)
    else:
        load_format_1_weights(file := run.format_1_policy_file, weights)
    if not are_finite(weights):
        raise ValueError(f"{file} is damaged: it has weights that are not finite")


def make_policy(interface: Interface, settings: Settings, explore: bool) -> Policy:
    policy = algorithm_named(settings.algorithm).policy_class(interface, settings, explore)
    policy.draw(interface.input_space.sample())  # the first call is slow
    return policy


def warm_up_of(interface: Interface, network: Policy) -> Callable[[], None]:
    """For `set_warm_up`. After a few idle ms, acting takes several times as long."""
    zeros = zero_observation(interface.input_space)
    unit_action = np.zeros(interface.unit_space.shape or (), np.float32)

    def warm_up() -> None:
        network.warm_up(interface.inputs(zeros["state"]) if interface.is_state_alone else zeros)
        interface.to_robot(unit_action)

    return warm_up
