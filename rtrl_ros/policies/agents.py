"""Agents by name, for `rtrl run` and the launch file."""

from collections.abc import Callable
from typing import Any

import gymnasium

from rtrl_ros.config.code import load_code
from rtrl_ros.errors import ConfigError
from rtrl_ros.policies.policy import FunctionPolicy

Agent = Callable[[Any], Any]


def load_agent(reference: str, env: gymnasium.Env) -> Agent:
    """A function from observation to action, or a class that is built with `env` and then called so."""
    agent = load_code(reference)
    agent = agent(env) if isinstance(agent, type) else agent
    if not callable(agent):
        raise ConfigError(f"the agent '{reference}' cannot be called with an observation")
    return agent


def agent_policy(reference: str, env: gymnasium.Env) -> FunctionPolicy:
    """`reference` may be `random` too. An agent's `reset()`, if it has one, is called before each episode."""
    agent = Random(env) if reference == "random" else load_agent(reference, env)
    return FunctionPolicy(env, agent, getattr(agent, "reset", None))


class Random:
    """Uniform over the action space."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._space = env.action_space

    def __call__(self, observation: Any) -> Any:
        return self._space.sample()
