"""Keeps policies from along a run, and its best. Each is a folder that `--policy` takes."""

from collections.abc import Sequence
from statistics import fmean

from rtrl_ros.learn.folder import RECENT_EPISODES, EpisodeRow, RunFolder
from rtrl_ros.learn.segment import Weights
from rtrl_ros.learn.weights import save_weights

_PER_RUN = 10


class Checkpoints:
    """The best is the policy at the end of the best 20 episodes in a row, the latest of them if they tie."""

    def __init__(self, folder: RunFolder, total_steps: int, history: Sequence[EpisodeRow]) -> None:
        self._folder, self._every = folder, max(total_steps // _PER_RUN, 1)
        self._kept_step = history[-1].step if history else 0
        earlier = history if folder.best().policy_file.exists() else []
        self._best = max(_score(earlier, end) for end in range(len(earlier) + 1))

    def note_start(self, weights: Weights) -> None:
        """Before the run's first step."""
        self._keep(self._folder.kept(0), weights)
        self._keep(self._folder.best(), weights)

    def note_episode(self, history: Sequence[EpisodeRow], weights: Weights) -> None:
        step, score = history[-1].step, _score(history, len(history))
        if step // self._every > self._kept_step // self._every:
            self._keep(self._folder.kept(step), weights)
            self._kept_step = step
        if score >= self._best:
            self._keep(self._folder.best(), weights)
            self._best = score

    def _keep(self, place: RunFolder, weights: Weights) -> None:
        self._folder.copy_description(place)
        save_weights(place.policy_file, weights)


def _score(history: Sequence[EpisodeRow], end: int) -> tuple[float, ...]:
    """Unaided successes count first, then the return. With too few episodes it is empty, and so the least."""
    if end < RECENT_EPISODES:
        return ()
    recent = history[end - RECENT_EPISODES : end]
    unaided = [row for row in recent if not row.takeover_share]
    worst = min(row.total_reward for row in recent)  # what a person earned is not the policy's
    returns = [row.total_reward for row in unaided] + [worst] * (len(recent) - len(unaided))
    return sum(bool(row.success) for row in recent), fmean(returns)
