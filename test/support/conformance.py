"""The contract that every environment of this package keeps: live, lock-step, remote or frame-driven."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from rtrl_ros import RobotFault
from rtrl_ros.core import stoppable


def check_contract(env, steps=5):
    """Leaves `env` closed."""
    env.action_space.seed(0)
    observation, info = env.reset(seed=0)
    assert isinstance(info, dict)
    kept = [(observation, copy.deepcopy(observation))]
    for _ in range(steps):
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        kept.append((observation, copy.deepcopy(observation)))
        assert np.isfinite(reward).all()
        assert np.asarray(terminated).dtype == np.asarray(truncated).dtype == bool
        assert isinstance(info, dict)
        if np.any(terminated) or truncated:
            env.reset()
    for observation, as_it_was in kept:
        assert observation in env.observation_space
        assert data_equivalence(observation, as_it_was, exact=True), "a returned array is the caller's"

    if isinstance(env.action_space, spaces.Box):
        shape = env.action_space.shape
        for bad in (np.full(shape, np.nan), np.full(shape, np.inf), np.zeros((*shape, 2))):
            env.reset()
            with pytest.raises(ValueError):
                env.step(bad)
    _check_pause_and_interrupt(env)
    assert env.reset()[0] in env.observation_space
    env.close()
    env.close()


def _check_pause_and_interrupt(env):
    assert isinstance(env.unwrapped, stoppable.Stoppable)
    action = env.action_space.sample()
    env.reset()
    stoppable.pause(env)
    env.step(action)  # the episode goes on

    env.reset()
    stoppable.interrupt(env)
    for _ in range(2):
        with pytest.raises(RobotFault, match="interrupted"):
            env.step(action)
        stoppable.pause(env)  # which withdraws nothing

    is_pending = True
    stoppable.cancel(env, lambda: is_pending)
    with pytest.raises(RobotFault, match="interrupted"):
        env.reset()
    is_pending = False
    env.reset()
    env.step(action)
