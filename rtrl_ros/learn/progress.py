"""How a run is going: on the terminal, in TensorBoard and in its folder."""

import sys
import time
from statistics import fmean

from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

from rtrl_ros.learn.curve import RECENT_EPISODES
from rtrl_ros.learn.folder import EpisodeRow, RunFolder
from rtrl_ros.learn.segment import Segment

_REDRAW_S, _LOG_LINE_S = 0.2, 10.0
_BAR_WIDTH = 10


class Progress:
    """Counts a run's steps and episodes, earlier starts included, and reports them."""

    def __init__(self, folder: RunFolder, total_steps: int, recorded_steps: int) -> None:
        self._folder, self._total_steps = folder, total_steps
        self.history = folder.read_history()
        # A fleet's bags are on other hosts, and a person may have deleted some.
        self.steps = max(recorded_steps, self.history[-1].step if self.history else 0)
        self.logger = Logger(str(folder.tensorboard), [TensorBoardOutputFormat(str(folder.tensorboard))])
        self._new_steps = self._late_steps = self._stalls = 0
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._began_at = self._shown_at = time.monotonic()

    def add(self, segment: Segment, updates: int) -> None:
        if not self._new_steps:
            self._began_at = time.monotonic()
        self.steps += len(segment)
        self._new_steps += len(segment)
        self._late_steps += segment.late_steps
        self._stalls += int(segment.stalled.sum())
        if segment.episode:
            self._log(EpisodeRow(self.steps, *segment.episode, time.time()), updates)
        if time.monotonic() - self._shown_at >= (_REDRAW_S if sys.stderr.isatty() else _LOG_LINE_S):
            self._show(updates)

    def finish(self, updates: int) -> str:
        """The summary."""
        self.logger.close()
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        lines = [f"steps     {self.steps}, in {len(self.history)} whole episodes", f"updates   {updates}"]
        if count := min(RECENT_EPISODES, (len(self.history) + 1) // 2):
            first, last = _mean_return(self.history[:count]), _mean_return(self.history[-count:])
            lines.append(
                f"return    {first:.2f} in the first {count} episodes, {last:.2f} in the last {count}"
            )
        if self._new_steps:
            late = f"{self._late_steps} steps ({self._late_share:.2%})"
            lines.append(f"late      {late}, {self._stalls} watchdog stops")
        return "\n".join(lines)

    @property
    def _late_share(self) -> float:
        return self._late_steps / self._new_steps

    def _log(self, row: EpisodeRow, updates: int) -> None:
        self.history.append(row)
        self._folder.append_history(row)
        self.logger.record("rollout/return", row.total_reward)
        self.logger.record("rollout/ep_rew_mean", _mean_return(self.history[-RECENT_EPISODES:]))
        self.logger.record("rollout/length", row.length)
        self.logger.record("timing/late_share", self._late_share)
        self.logger.record("timing/watchdog_stops", self._stalls)
        self.logger.record("train/updates", updates)
        self.logger.dump(self.steps)

    def _show(self, updates: int) -> None:
        self._shown_at = time.monotonic()
        seconds_a_step = (self._shown_at - self._began_at) / self._new_steps
        minutes, seconds = divmod(int(max(self._total_steps - self.steps, 0) * seconds_a_step), 60)
        recent = f"{_mean_return(self.history[-RECENT_EPISODES:]):.2f}" if self.history else "-"
        text = (
            f"{self.steps}/{self._total_steps}  return {recent}  late {self._late_share:.1%}  "
            f"stops {self._stalls}  updates {updates}  {minutes}:{seconds:02}"
        )
        if not sys.stderr.isatty():
            print(text, file=sys.stderr, flush=True)
            return
        # Not rich's live display: it hides the cursor, and a killed learner could not bring that back.
        row = Table.grid(padding=(0, 1))
        row.add_column(min_width=_BAR_WIDTH)
        row.add_column(no_wrap=True, max_width=max(self._console.width - _BAR_WIDTH - 2, 1))
        row.add_row(ProgressBar(self._total_steps, self.steps, _BAR_WIDTH), text)
        with self._console.capture() as capture:
            self._console.print(row)
        # The cursor stays at the left, where other processes' messages then begin.
        print(f"\r{capture.get().rstrip()}\x1b[K\r", end="", file=sys.stderr, flush=True)


def _mean_return(rows: list[EpisodeRow]) -> float:
    return fmean(row.total_reward for row in rows)
