"""A run as its actors see it. It counts their steps itself, since the learner may be far behind or dead."""

import contextlib
import logging
import time
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from rtrl_ros.core.run_stats import StepStats, outcome_lines, success_rate
from rtrl_ros.learn.checkpoints import Checkpoints
from rtrl_ros.learn.folder import RECENT_EPISODES, EpisodeRow, RunFolder
from rtrl_ros.learn.segment import Segment, Weights
from rtrl_ros.system.progress import ProgressLine

if TYPE_CHECKING:
    from rtrl_ros.learn.learner.client import LearnerProcess
    from rtrl_ros.learn.learner.trainer import Trainer

_log = logging.getLogger("rtrl_ros")
_LOG_LINE_S = 10.0
_ENOUGH_UPDATES = 0.75  # of those that the learner means to make; its reports lag a little
_FIRST_JUDGEMENT_STEPS = 200


class Training:
    """Passes steps to the learner, and reports them on the terminal, in TensorBoard and in `episodes.csv`.

    Leaving its `with` block saves the run and prints the summary, which covers earlier starts too.
    """

    def __init__(self, folder: RunFolder, total_steps: int, learner: "LearnerProcess | Trainer") -> None:
        self._folder, self._total_steps, self._learner = folder, total_steps, learner
        self._history = folder.read_history()
        if self._history:
            folder.write_history(self._history)  # with today's columns
        # A fleet's bags are on other hosts, and a person may have deleted some.
        self.steps = max(learner.recorded_steps, self._history[-1].step if self._history else 0)
        self._earlier, self._new = _sum_of(self._history), StepStats()
        self._weights: Weights = {}
        self._updates, self._figures = 0, dict[str, float]()
        self._unsent_weights = self._newest_weights()
        self._earlier_updates, self._judged_at_steps = self._updates, _FIRST_JUDGEMENT_STEPS
        self._checkpoints = Checkpoints(folder, total_steps, self._history)
        if not self.steps:
            self._checkpoints.note_start(self._weights)
        self._tensorboard, self._line = EventFileWriter(str(folder.tensorboard)), ProgressLine(_LOG_LINE_S)
        self._began_at_s = time.monotonic()

    def take(self, segment: Segment) -> None:
        new = self._new
        if not new.steps:
            self._began_at_s = time.monotonic()
        self.steps += len(segment)
        new.steps += len(segment)
        new.late_steps += segment.late_steps
        new.stalls += int(segment.stalled.sum())
        new.takeover_steps += int(segment.takeover.sum())
        new.unknown_steps += int((~segment.action_known).sum())
        if segment.episode:
            self._log(StepStats(**segment.episode))
            self._checkpoints.note_episode(self._history, self._weights)
        if new.steps >= self._judged_at_steps and (shortage := self._shortage()):
            _log.warning("the learner is %s", shortage)
            self._judged_at_steps = 4 * new.steps
        self._learner.take(segment, "fresh")
        if self._line.due:
            self._line.show(self._progress())

    def take_recorded(self, segment: Segment) -> None:
        """Steps of an earlier bag, which the run has counted already."""
        self._learner.take(segment, "recorded")

    def new_weights(self) -> Weights | None:
        weights, self._unsent_weights = self._newest_weights() or self._unsent_weights, None
        return weights

    def __enter__(self) -> "Training":
        return self

    def __exit__(self, error_class: Any, *_: Any) -> None:
        if error_class:  # a kill may follow a signal, so the summary does not wait for the learner
            try:
                self._close()
            finally:  # even if the terminal has gone
                with contextlib.suppress(Exception):  # the first error is the one to report
                    self._learner.finish()
            return
        try:
            self._updates = self._learner.finish()
        finally:
            self._close()

    def _newest_weights(self) -> Weights | None:
        if not (report := self._learner.report()):
            return None
        self._weights, self._updates, self._figures = report
        return self._weights

    def _shortage(self) -> str:
        """By how much the learner is short of CPU in this start, if it is."""
        new, (updates_per_step, idle_steps) = self._new, self._learner.pace
        usable_steps = new.steps - new.unknown_steps - new.stalls
        made, wanted = self._updates - self._earlier_updates, int(usable_steps * updates_per_step)
        if usable_steps < max(2 * idle_steps, _FIRST_JUDGEMENT_STEPS) or made >= int(
            _ENOUGH_UPDATES * wanted
        ):
            return ""
        return (
            f"short of CPU: it has made {made} of the {wanted} updates that {new.steps} steps call for "
            f"({made / wanted:.0%}), so learning takes more of the robot's time. "
            "Close other programs, or free a core"
        )

    def _close(self) -> None:
        self._tensorboard.close()
        self._line.close()
        print(self._summary(), flush=True)

    def _log(self, episode: StepStats) -> None:
        earlier = self._history[1 - RECENT_EPISODES :]
        rate = success_rate([*(row.success for row in earlier), episode.success])
        row = EpisodeRow(
            self.steps,
            episode.steps,
            episode.total_reward,
            time.time(),
            episode.success,
            rate,
            episode.takeover_share,
            episode.unknown_steps,
        )
        self._history.append(row)
        self._folder.append_history(row)
        scalars = {
            "rollout/return": row.total_reward,
            "rollout/ep_rew_mean": _mean_return([*earlier, row]),
            "rollout/length": row.length,
            "rollout/success_rate": rate,
            "rollout/takeover_share": row.takeover_share,
            "timing/late_share": self._new.late_steps / self._new.steps,
            "timing/watchdog_stops": self._new.stalls,
            "train/updates": self._updates,
        }
        values = [
            Summary.Value(tag=name, simple_value=value)
            for name, value in (scalars | self._figures).items()
            if value is not None
        ]
        self._tensorboard.add_event(
            Event(wall_time=row.unix_time, step=self.steps, summary=Summary(value=values))
        )

    def _progress(self) -> str:
        new, recent = self._new, self._history[-RECENT_EPISODES:]
        seconds_a_step = (time.monotonic() - self._began_at_s) / new.steps
        minutes, seconds = divmod(int(max(self._total_steps - self.steps, 0) * seconds_a_step), 60)
        outcome = f"return {_mean_return(recent):.2f}  " if recent else ""
        if recent and recent[-1].success_rate is not None:
            outcome += f"success {recent[-1].success_rate:.0%}  "
        return (
            f"{self.steps}/{self._total_steps}  {outcome}late {new.late_steps / new.steps:.1%}  "
            f"stops {new.stalls}  updates {self._updates}  {minutes}:{seconds:02}"
        )

    def _summary(self) -> str:
        history, earlier, new = self._history, self._earlier, self._new
        lines = [f"steps     {self.steps}, in {len(history)} whole episodes", f"updates   {self._updates}"]
        if shortage := self._shortage():
            lines.append(f"learner   {shortage}")
        if count := min(RECENT_EPISODES, (len(history) + 1) // 2):
            first, last = _mean_return(history[:count]), _mean_return(history[-count:])
            lines.append(
                f"return    {first:.2f} in the first {count} episodes, {last:.2f} in the last {count}"
            )
        if not self.steps:
            return "\n".join(lines)
        lines += outcome_lines(
            (row.success for row in history),
            earlier.takeover_steps + new.takeover_steps,
            earlier.unknown_steps + new.unknown_steps,
            earlier.steps + new.steps,
        )
        return "\n".join([*lines, new.timing_line()] if new.steps else lines)


def _sum_of(history: list[EpisodeRow]) -> StepStats:
    """Of the episodes whose takeovers are known."""
    total = StepStats()
    for row in history:
        if row.takeover_share is not None:
            total.steps += row.length
            total.takeover_steps += round(row.takeover_share * row.length)
            total.unknown_steps += row.unknown_steps or 0
    return total


def _mean_return(rows: list[EpisodeRow]) -> float:
    return fmean(row.total_reward for row in rows)
