"""Returns and timing of a run."""

from collections import deque
from typing import Any

import numpy as np

_KEPT_STEPS = 100_000


class RunStats:
    """What `rtrl run` prints. The timing is that of the latest steps."""

    def __init__(self) -> None:
        self.episodes: list[dict[str, Any]] = []
        self.steps = self.late = self.stalls = 0
        self.durations_s: deque[float] = deque(maxlen=_KEPT_STEPS)
        self.reactions_s: deque[float] = deque(maxlen=_KEPT_STEPS)

    def begin_episode(self) -> None:
        self.episodes.append({"steps": 0, "return": 0.0})

    def add_step(self, reward: Any, info: dict[str, Any], duration_s: float) -> None:
        episode = self.episodes[-1]
        episode["steps"] += 1
        episode["return"] += reward if type(reward) is float else float(np.sum(reward))
        self.steps += 1
        self.late += info["overrun"] > 0
        self.stalls += info["stalled"]
        if episode["steps"] > 1:  # the first action may take its time
            self.durations_s.append(duration_s)
            self.reactions_s.append(info["reaction"])

    def progress(self) -> str:
        episode = self.episodes[-1] if self.episodes else {"steps": 0, "return": 0.0}
        steps, total = episode["steps"], episode["return"]
        return f"episode {len(self.episodes)}  step {steps}  return {total:.2f}  late {self.late}"

    def summary(self) -> str:
        episodes = [episode for episode in self.episodes if episode["steps"]]
        if not episodes:
            return "no step was taken"
        returns = [episode["return"] for episode in episodes]
        lines = [
            f"episodes  {len(episodes)}, of {self.steps} steps in all",
            f"return    mean {np.mean(returns):.2f}, least {min(returns):.2f}, most {max(returns):.2f}",
        ]
        for name, seconds in (("step", self.durations_s), ("reaction", self.reactions_s)):
            if any(seconds):
                median, p99 = np.percentile(seconds, [50, 99]) * 1e3
                lines.append(f"{name:<9} median {median:.3f} ms, p99 {p99:.3f} ms")
        lines.append(
            f"late      {self.late} steps ({self.late / self.steps:.1%}), {self.stalls} watchdog stops"
        )
        return "\n".join(lines)
