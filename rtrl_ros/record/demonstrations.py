"""The folder that `rtrl collect` fills: a bag for each time that it was started."""

from pathlib import Path

from rtrl_ros.core.task import Task
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.catalog import Catalog
from rtrl_ros.record.summary import CUT_OFF, Summary

_PART = "part_"


class Demonstrations:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise BagError(f"{path} is a file: name a folder for the demonstrations")
        self._path = path
        self.summaries: list[Summary] = []
        """As of `take_stock`, the dropped too."""

    @property
    def is_empty(self) -> bool:
        return not any(self._path.glob("[!.]*"))

    @property
    def next_bag(self) -> Path:
        numbers = [bag.name.removeprefix(_PART) for bag in self._path.glob(f"{_PART}*")]
        return self._path / f"{_PART}{1 + max((int(it) for it in numbers if it.isdecimal()), default=0)}"

    @property
    def kept(self) -> list[Summary]:
        return [summary for summary in self.summaries if not summary.dropped]

    def check_fit(self, task: Task) -> None:
        """Raises `BagError` if episodes of `task` cannot join those that are here."""
        if not (self.is_empty or any(self._path.glob(f"{_PART}*"))):
            raise BagError(f"`rtrl collect` did not make {self._path}: name a new folder")
        catalog = self._catalog()
        for run in {summary.run for summary in catalog.select()} if catalog else ():
            for what, old, new in (
                ("dt", run.config.dt, task.config.dt),
                ("observation", run.observation_space, task.observation_space),
                ("action", run.action_space, task.action_space),
                ("action", run.config.action, task.config.action),
            ):
                if old != new:
                    raise BagError(f"{self._path} was recorded with another {what}: name a new folder")

    def take_stock(self) -> None:
        """Read the episodes. One that was cut off is no demonstration, and is dropped."""
        if catalog := self._catalog():
            unfinished = [it for it in catalog.summaries if it.cause == CUT_OFF and it.label.dropped is None]
            catalog.drop([it.number for it in unfinished if it.label.success is None])
            self.summaries = catalog.summaries

    def _catalog(self) -> Catalog | None:
        """A start that was killed at once leaves a file with nothing in it."""
        has_data = any(file.stat().st_size for file in self._path.glob(f"{_PART}*/*.mcap"))
        return Catalog(self._path) if has_data else None
