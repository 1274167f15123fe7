"""Unaided trials from fixed seeds, and how far their success rate can be trusted."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist, fmean
from typing import Any

from rtrl_ros.core.run_stats import RunStats, StepStats
from rtrl_ros.errors import RobotFault
from rtrl_ros.policies.agents import Agent
from rtrl_ros.policies.episode import play_episode

CONFIDENCE = 0.95


class Trials:
    """Of one policy."""

    def __init__(self, name: str, policy: Agent) -> None:
        self.name, self._policy = name, policy
        self.stats = RunStats()
        self._finished: dict[int, StepStats] = {}

    def play(self, env: Any, seed: int) -> str:
        """A fault is raised. If it cut the trial short, the trial has failed."""
        env.action_space.seed(seed)
        before = len(self.stats.episodes)
        try:
            return play_episode(env, self._policy, seed, self.stats, keys=True)
        except RobotFault:
            for trial in self.stats.episodes[before:]:
                trial.cause, trial.is_success = "fault", False if env.config.knows_success else None
            raise
        finally:
            for trial in self.stats.episodes[before:]:
                if trial.cause:
                    self._finished[seed] = trial

    def as_plain(self) -> dict[str, Any]:
        """A trial in which a person took over has failed. One that they discarded is left out."""
        trials = {seed: trial for seed, trial in self._finished.items() if trial.cause != "discard"}
        kept = trials.values()
        is_judged = any(trial.success is not None for trial in kept)
        successes = sum(bool(trial.success) for trial in kept)
        return {
            "policy": self.name,
            "episodes": len(kept),
            "successes": successes if is_judged else None,
            "success_rate": successes / len(kept) if is_judged else None,
            "interval": wilson_interval(successes, len(kept)) if is_judged else None,
            "confidence": CONFIDENCE,
            "mean_return": fmean(trial.total_reward for trial in kept) if kept else None,
            "mean_steps": fmean(trial.steps for trial in kept) if kept else None,
            "takeovers": sum(trial.takeover_steps > 0 for trial in kept),
            "late_steps": sum(trial.late_steps for trial in kept),
            "causes": dict(Counter(trial.cause.partition(":")[0] for trial in kept)),
            "trials": [
                {"seed": seed, "steps": it.steps, "return": it.total_reward, "success": it.success}
                | {"cause": it.cause}
                for seed, it in trials.items()
            ],
        }


def in_turn(policies: Sequence[Trials], seeds: Iterable[int]) -> Iterator[tuple[Trials, int]]:
    """Each seed is played by all, and each goes first as often, so a robot that drifts favours none."""
    for number, seed in enumerate(seeds):
        for offset in range(len(policies)):
            yield policies[(number + offset) % len(policies)], seed


def wilson_interval(successes: int, trials: int) -> list[float]:
    """Unlike the mean ± two standard errors, it is not empty at 0% or 100%."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    centre = (successes + z**2 / 2) / (trials + z**2)
    reach = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4) / (trials + z**2)
    return [centre - reach if successes else 0.0, centre + reach if successes < trials else 1.0]
