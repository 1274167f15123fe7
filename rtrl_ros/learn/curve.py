"""The learning-curve picture."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rtrl_ros.learn.folder import RECENT_EPISODES, EpisodeRow, RunFolder
from rtrl_ros.system.files import replacing


def running_mean(history: Sequence[EpisodeRow]) -> np.ndarray:
    """After each episode, the mean return of the recent ones."""
    sums = np.convolve([row.total_reward for row in history], np.ones(RECENT_EPISODES))[: len(history)]
    return sums / np.minimum(np.arange(len(history)) + 1, RECENT_EPISODES)


def plot_returns(axes: Axes, history: Sequence[EpisodeRow], label: str) -> None:
    steps = [row.step for row in history]
    (line,) = axes.plot(steps, running_mean(history), label=label)
    axes.plot(steps, [row.total_reward for row in history], ".", color=line.get_color(), alpha=0.2, ms=4)
    axes.set(xlabel="steps", ylabel="return")
    axes.grid(visible=True, alpha=0.3)


def save_curve(folder: RunFolder, title: str) -> None:
    if not (history := folder.read_history()):
        return
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    plot_returns(axes, history, f"mean of {RECENT_EPISODES} episodes")
    axes.set_title(title, parse_math=False)
    axes.legend(loc="lower right")
    with replacing(folder.curve_file) as draft:
        figure.savefig(draft, format="png", dpi=120)
