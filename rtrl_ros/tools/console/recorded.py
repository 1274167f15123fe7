"""What the page asks of a bag or a run: its episodes, to look at and to label. Use it from one thread."""

from pathlib import Path
from typing import Any

from rtrl_ros.record import BagError, Catalog
from rtrl_ros.record.summary import Summary
from rtrl_ros.record.trace import Trace
from rtrl_ros.tools.console.pictures import data_url
from rtrl_ros.tools.console.robot_view import SHOWN_VALUES, shown_names

_MOST_POINTS, _FRAMES_AT_ONCE = 2000, 25
_LABELS = {"success": True, "failure": False, "unlabel": None}
_DROPS = {"drop": True, "keep": False}
_BAG_FILES = ("*.mcap*", "*.db3*")


class Recorded:
    """An episode is asked for by its `id`: while bags grow side by side, its number can change."""

    def __init__(self, path: str, task: str | None) -> None:
        self.path, self._task = Path(path).expanduser(), task
        self._catalog: Catalog | None = None
        self._sizes: dict[Path, int] = {}
        self._trace: Trace | None = None

    def open(self) -> Catalog:
        """Anew, if more has been recorded."""
        files = (file for kind in _BAG_FILES for file in self.path.rglob(kind))
        sizes = {file: file.stat().st_size for file in (files if self.path.is_dir() else ())}
        if not self._catalog or sizes != self._sizes:
            self._catalog, self._sizes = Catalog(self.path, self._task), sizes
        return self._catalog

    def episodes(self) -> list[dict[str, Any]]:
        catalog = self.open()
        catalog.read_labels()
        return list(map(_row, catalog.summaries))

    def change(self, episode: str, change: str) -> dict[str, Any]:
        catalog, summary = self._find(episode)
        if change in _LABELS:
            catalog.label([summary.number], _LABELS[change])
        elif change in _DROPS:
            catalog.drop([summary.number], _DROPS[change])
        else:
            raise ValueError(f"an episode takes only {', '.join([*_LABELS, *_DROPS])}")
        return _row(summary)

    def signals(self, episode: str) -> dict[str, Any]:
        trace = self._trace_of(episode)
        points = [
            {
                "time": point.time_s,
                "takeover": any(start_s < point.time_s <= end_s for start_s, end_s in trace.takeovers),
                "reward": point.reward,
                "observation": point.observation,
                "asked": point.asked,
                "applied": point.applied,
            }
            for point in trace.points
        ]
        return {
            "names": shown_names(trace.run),
            "cameras": trace.run.cameras,
            "points": points,
            "stride": trace.stride,
            "frames_at_once": _FRAMES_AT_ONCE,
        }

    def frames(self, episode: str, first: int) -> list[list[str | None]]:
        """For each camera, its pictures at some points from `first` on. None where the bag lacks one."""
        trace, pictures = self._trace_of(episode), []
        points = trace.points[first : first + _FRAMES_AT_ONCE]
        for camera in trace.run.cameras:
            found = {id(point): data_url(pixels) for point, pixels in trace.frames(camera, points)}
            pictures.append([found.get(id(point)) for point in points])
        return pictures

    def _find(self, episode: str) -> tuple[Catalog, Summary]:
        catalog = self._catalog or self.open()
        for summary in catalog.summaries:
            if _id(summary) == episode:
                return catalog, summary
        raise BagError(f"{self.path} has no such episode: reload the list")

    def _trace_of(self, episode: str) -> Trace:
        catalog, summary = self._find(episode)
        if not self._trace or self._trace.summary is not summary:
            self._trace = Trace(catalog, summary.number, _MOST_POINTS, SHOWN_VALUES)
        return self._trace


def _id(summary: Summary) -> str:
    return f"{summary.run.id}/{summary.index}/{summary.start_ns}"


def _row(summary: Summary) -> dict[str, Any]:
    row = summary.as_plain()
    return row | {
        "id": _id(summary),
        "start": row["start"] if summary.is_dated else None,
        "label": summary.label.success,
        "policy_success": summary.policy_success,
    }
