"""One episode of a policy, and its figures: what `rtrl run` and `rtrl eval` share."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any

from rtrl_ros.core.run_stats import RunStats
from rtrl_ros.core.task import StepResult
from rtrl_ros.policies.agents import Agent
from rtrl_ros.system.progress import ProgressLine


def play_episode(env: Any, policy: Agent, seed: int | None, stats: RunStats) -> str:
    """Reset `env`, and play to the episode's end. Returns its cause."""
    observation, _ = env.reset(seed=seed)
    with contextlib.closing(ProgressLine()) as line:
        return count_steps(_steps(env, policy, observation, line, stats), stats)


def count_steps(steps: Iterable[StepResult], stats: RunStats) -> str:
    """Add one episode's steps to `stats` as they come. Returns the last one's cause."""
    stats.begin_episode()
    stepped_at, cause = time.monotonic(), ""
    for _, reward, _, _, info in steps:
        began_at, stepped_at, cause = stepped_at, time.monotonic(), info["cause"]
        stats.add_step(reward, info, stepped_at - began_at)
    return cause


def _steps(
    env: Any, policy: Agent, observation: Any, line: ProgressLine, stats: RunStats
) -> Iterator[StepResult]:
    while True:
        env.act(policy(observation))
        if line.due:  # here it delays no command
            line.show(stats.progress())
        yield (result := env.sense_wait())
        if result.info["cause"]:
            return
        observation = result.observation
