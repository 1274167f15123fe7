"""The figures of episodes and of a run: live, in training or from a bag."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_KEPT_STEPS = 100_000


@dataclass(slots=True)
class StepStats:
    """Of some steps, usually those of one episode."""

    steps: int = 0
    total_reward: float = 0.0
    takeover_steps: int = 0
    unknown_steps: int = 0
    """Whose action is unknown in the Task's terms."""
    late_steps: int = 0
    stalls: int = 0
    cause: str = ""
    """Why the last step ended its episode, if it did."""
    is_success: bool | None = None
    """The verdict on that end, whoever drove. None if there is none."""

    def add(self, reward: Any, info: Mapping[str, Any]) -> None:
        self.steps += 1
        self.total_reward += reward if type(reward) is float else float(np.sum(reward))
        self.takeover_steps += bool(info["takeover"])
        self.unknown_steps += not info.get("action_known", True)
        self.late_steps += bool(info["overrun"] > 0)
        self.stalls += bool(info["stalled"])
        self.cause = info["cause"]
        is_judged = self.cause not in ("", "discard") and info.get("is_success") is not None
        self.is_success = bool(info["is_success"]) if is_judged else None

    @property
    def success(self) -> bool | None:
        """Whether the policy succeeded, which it never has where a person took over."""
        return self.is_success and not self.takeover_steps

    @property
    def takeover_share(self) -> float:
        return self.takeover_steps / max(self.steps, 1)

    def timing_line(self) -> str:
        share = self.late_steps / self.steps
        return f"late      {self.late_steps} steps ({share:.2%}), {self.stalls} watchdog stops"


def success_rate(successes: Iterable[bool | None]) -> float | None:
    """Among the episodes that have a verdict."""
    judged = [success for success in successes if success is not None]
    return sum(judged) / len(judged) if judged else None


def outcome_lines(
    successes: Iterable[bool | None], takeover_steps: int, unknown: int, steps: int
) -> list[str]:
    """What every summary says of successes and takeovers."""
    judged = [success for success in successes if success is not None]
    success = "not known: no episode ended with a verdict"
    if judged:
        success = f"{success_rate(judged):.1%}: {sum(judged)} of {len(judged)} episodes, with no takeover"
    takeover = f"{takeover_steps / max(steps, 1):.1%}: {takeover_steps} of {steps} steps"
    if unknown:
        takeover += f"; {unknown} have an unknown action, and are left out of learning"
    return [f"success   {success}", f"takeover  {takeover}"]


class RunStats:
    """Episode after episode. One with no step is none. The timing is that of the latest steps."""

    def __init__(self, episodes: Iterable[StepStats] = ()) -> None:
        self.episodes = [episode for episode in episodes if episode.steps]
        self.durations_s: deque[float] = deque(maxlen=_KEPT_STEPS)
        self.reactions_s: deque[float] = deque(maxlen=_KEPT_STEPS)
        self._episode = StepStats()

    def begin_episode(self) -> None:
        self._episode = StepStats()

    def add_step(self, reward: Any, info: Mapping[str, Any], duration_s: float) -> None:
        self._episode.add(reward, info)
        if self._episode.steps == 1:  # the first action may take its time
            self.episodes.append(self._episode)
        else:
            self.durations_s.append(duration_s)
            self.reactions_s.append(info["reaction"])

    def total(self, count: str) -> int:
        """The sum of that field of `StepStats`."""
        return sum(getattr(episode, count) for episode in self.episodes)

    @property
    def success_rate(self) -> float | None:
        return success_rate(episode.success for episode in self.episodes)

    @property
    def takeover_share(self) -> float:
        return self.total("takeover_steps") / max(self.total("steps"), 1)

    def as_plain(self) -> list[dict[str, Any]]:
        """What `--json` prints. Each episode's `success_rate` is that of the run up to it."""
        rows, successes, judged = [], 0, 0
        for episode in self.episodes:
            successes, judged = successes + bool(episode.success), judged + (episode.success is not None)
            rows.append(
                {
                    "steps": episode.steps,
                    "return": episode.total_reward,
                    "success": episode.success,
                    "success_rate": successes / judged if judged else None,
                    "takeover_share": episode.takeover_share,
                }
            )
        return rows

    def progress(self) -> str:
        """Of the latest episode, which on the command line counts from 1."""
        episode = self._episode
        return (
            f"episode {len(self.episodes) + (not episode.steps)}  step {episode.steps}  "
            f"return {episode.total_reward:.2f}  late {episode.late_steps}"
        )

    def outcomes(self) -> list[str]:
        counts = map(self.total, ("takeover_steps", "unknown_steps", "steps"))
        return outcome_lines((episode.success for episode in self.episodes), *counts)

    def summary(self) -> str:
        if not self.episodes:
            return "no step was taken"
        ended = [episode for episode in self.episodes if episode.cause]
        returns = [episode.total_reward for episode in ended or self.episodes]
        note = f", of the {len(ended)} that ended" if len(returns) < len(self.episodes) else ""
        steps, late = self.total("steps"), self.total("late_steps")
        lines = [
            f"episodes  {len(self.episodes)}, of {steps} steps in all",
            f"return    mean {np.mean(returns):.2f}, least {min(returns):.2f}, most {max(returns):.2f}{note}",
            *self.outcomes(),
        ]
        for name, seconds in (("step", self.durations_s), ("reaction", self.reactions_s)):
            if any(seconds):
                median, p99 = np.percentile(seconds, [50, 99]) * 1e3
                lines.append(f"{name:<9} median {median:.3f} ms, p99 {p99:.3f} ms")
        lines.append(StepStats(steps, late_steps=late, stalls=self.total("stalls")).timing_line())
        return "\n".join(lines)
