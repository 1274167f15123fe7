"""How far a run of `rtrl train` has come, from its folder."""

import math
import time
from pathlib import Path
from typing import Any

from rtrl_ros.learn.folder import RECENT_EPISODES, RunFolder

_MOST_POINTS = 300


def is_run(path: str | Path) -> bool:
    return RunFolder(path).manifest_file.is_file()


def read_progress(path: Path) -> dict[str, Any]:
    folder = RunFolder(path)
    manifest, rows = folder.read_manifest(), folder.read_history()
    ends = range(len(rows), 0, -max(1, math.ceil(len(rows) / _MOST_POINTS)))[::-1]
    windows = [rows[max(0, end - RECENT_EPISODES) : end] for end in ends]
    return {
        "name": folder.path.name,
        "planned_steps": manifest.steps,
        "episodes": len(rows),
        "recent_episodes": RECENT_EPISODES,
        "age_s": time.time() - rows[-1].unix_time if rows else None,
        "steps": [window[-1].step for window in windows],
        "returns": [sum(row.total_reward for row in window) / len(window) for window in windows],
        "success_rates": [window[-1].success_rate for window in windows],
        "takeover_shares": [
            sum((row.takeover_share or 0) * row.length for row in window)
            / (sum(row.length for row in window) or 1)
            for window in windows
        ],
    }
