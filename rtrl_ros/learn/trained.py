"""The acting side of whichever algorithm a run uses."""

import logging
import os

import gymnasium
import torch

from rtrl_ros.learn.algorithm import Policy, are_finite, weights_of
from rtrl_ros.learn.algorithms import algorithm_named
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.resolved_task import differences
from rtrl_ros.learn.settings import Settings
from rtrl_ros.learn.tensors import loaded_tensors
from rtrl_ros.policies.policy import FunctionPolicy

_log = logging.getLogger("rtrl_ros")


def load_trained(folder: str | os.PathLike[str], env: gymnasium.Env) -> FunctionPolicy:
    """What `rtrl train` left in `folder`, as a function from `env`'s observation to its likeliest action.

    Raises `ValueError` if the folder is damaged or does not fit `env`, and logs how else `env`'s task differs
    from the run's. It limits torch to one thread.
    """
    run, interface = RunFolder(folder), Interface(env.observation_space, env.action_space)
    manifest = run.read_fitting_manifest(interface, env.get_wrapper_attr("dt"))
    config = getattr(env.unwrapped, "config", None)  # a remote environment has none
    if manifest.resolved and config and (changes := differences(manifest.resolved.config, config.as_plain())):
        _log.warning("this task differs from the one that %s was trained on:\n%s", run.path, changes)
    policy = make_policy(interface, manifest.settings, explore=False)
    with loaded_tensors(run.policy_file) as tensors:
        policy.network.load_state_dict(tensors)
    if not are_finite(weights_of(policy.network)):
        raise ValueError(f"{run.policy_file} is damaged: it has weights that are not finite")
    return FunctionPolicy(
        env, lambda it: interface.to_robot(policy.draw(interface.inputs(it))), policy.begin_episode
    )


def make_policy(interface: Interface, settings: Settings, explore: bool) -> Policy:
    torch.set_num_threads(1)  # waking a pool takes longer than these networks do
    policy = algorithm_named(settings.algorithm).policy_class(interface, settings, explore)
    policy.draw(interface.input_space.sample())  # the first call is slow
    return policy
