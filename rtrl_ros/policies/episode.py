"""One episode of a policy, and its figures: what `rtrl run` and `rtrl eval` share."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rtrl_ros.core.run_stats import RunStats
from rtrl_ros.core.task import StepResult
from rtrl_ros.policies.agents import Agent
from rtrl_ros.policies.verdict_keys import verdict_keys
from rtrl_ros.system.progress import ProgressLine


def play_episode(
    env: Any,
    policy: Agent,
    seed: int | None,
    stats: RunStats,
    options: dict[str, Any] | None = None,
    keys: bool = False,
) -> str:
    """Reset `env`, and play to the episode's end. Returns its cause.

    With `keys`, or a `teleop`, the terminal's keys give verdicts. Otherwise they are left to the agent.
    """
    observation, _ = env.reset(seed=seed, options=options)
    is_attended = (keys or env.config.teleop) and not env.config.lockstep
    with (
        contextlib.closing(ProgressLine()) as line,
        verdict_keys() if is_attended else contextlib.nullcontext(str) as read_verdict,
    ):
        return count_steps(_steps(env, policy, observation, line, stats, read_verdict), stats)


def count_steps(steps: Iterable[StepResult], stats: RunStats) -> str:
    """Add one episode's steps to `stats` as they come. Returns the last one's cause."""
    stats.begin_episode()
    stepped_at, cause = time.monotonic(), ""
    for _, reward, _, _, info in steps:
        began_at, stepped_at, cause = stepped_at, time.monotonic(), info["cause"]
        stats.add_step(reward, info, stepped_at - began_at)
    return cause


def _steps(
    env: Any,
    policy: Agent,
    observation: Any,
    line: ProgressLine,
    stats: RunStats,
    read_verdict: Callable[[], str],
) -> Iterator[StepResult]:
    while True:
        env.act(policy(observation))
        if line.due:  # here it delays no command
            line.show(stats.progress())
        if verdict := read_verdict():
            env.give_verdict(verdict)
        yield (result := env.sense_wait())
        if result.info["cause"]:
            return
        observation = result.observation
