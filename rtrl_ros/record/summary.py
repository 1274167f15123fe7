"""What is known of an episode without its observations."""

import math
from dataclasses import dataclass, field
from typing import Any

from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.record.bag.labels import Label
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Run

CUT_OFF = "cut off"


@dataclass(eq=False, slots=True)
class Summary:
    bag: Bag = field(repr=False)
    run: Run = field(repr=False)
    index: int
    """Its `Step.episode`."""
    start_ns: int
    end_ns: int
    """Log times."""
    seed: int = 0
    last_step: int = 0
    duration_s: float = 0.0
    stats: StepStats = field(default_factory=StepStats)
    """As recorded, whatever its label."""
    number: int = 0
    """From 1, as in every command. Dropping an episode changes no number."""
    _label: Label | None = None

    @property
    def label(self) -> Label:
        return self._label or Label(
            run=self.run.id, index=self.index, start_ns=self.start_ns, end_ns=self.end_ns
        )

    @label.setter
    def label(self, label: Label) -> None:
        self._label = label

    @property
    def is_dated(self) -> bool:
        """A simulator's time begins in 1970."""
        return 10**18 < self.start_ns < 10**19

    @property
    def cause(self) -> str:
        return self.stats.cause or CUT_OFF

    @property
    def verdict(self) -> bool | None:
        """Whether a person called it a success, then or later."""
        return self.run.verdict(self.stats.cause) if self.label.success is None else self.label.success

    @property
    def success(self) -> bool | None:
        """Whoever drove. None if neither a person nor the task has said."""
        return self.stats.is_success if self.verdict is None else self.verdict

    @property
    def policy_success(self) -> bool | None:
        return self.success and not self.stats.takeover_steps

    @property
    def dropped(self) -> bool:
        return self.stats.cause == "discard" if self.label.dropped is None else self.label.dropped

    def as_plain(self) -> dict[str, Any]:
        """What `rtrl episodes --json` prints."""
        stats = self.stats
        return {
            "number": self.number,
            "start": self.start_ns / 1e9,
            "seconds": self.duration_s,
            "steps": stats.steps,
            "return": stats.total_reward if math.isfinite(stats.total_reward) else None,
            "success": self.success,
            "takeover_share": stats.takeover_share,
            "unknown_steps": stats.unknown_steps,
            "cause": self.cause,
            "dropped": self.dropped,
            "bag": str(self.bag.folder),
        }
