"""The folder that `rtrl collect` fills: a bag for each time that it was started."""

import contextlib
import shutil
from pathlib import Path

from rtrl_ros.core.task import Task
from rtrl_ros.record.bag.reader import METADATA, STEP_TYPE, Bag
from rtrl_ros.record.bag.repair import repair
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.catalog import Catalog
from rtrl_ros.record.summary import CUT_OFF, Summary

_PART = "part_"


class Demonstrations:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise BagError(f"{path} is a file: name a folder for the demonstrations")
        self._path, self.is_empty = path, not any(path.glob("[!.]*"))
        numbers = [int(bag.name.removeprefix(_PART)) for bag in self._bags()]
        if not (self.is_empty or numbers):
            raise BagError(f"{path} holds files that `rtrl collect` did not write: name a new folder")
        self.new_bag = path / f"{_PART}{1 + max(numbers, default=0)}"
        self.summaries: list[Summary] = []
        """As of `take_stock`, the dropped too."""

    @property
    def kept(self) -> list[Summary]:
        return [summary for summary in self.summaries if not summary.dropped]

    def take_stock(self) -> None:
        """Finish what a kill has left, and read the episodes. One that was cut off is dropped."""
        for bag in self._bags():
            if not (bag / METADATA).exists():
                with contextlib.suppress(BagError):  # it is empty, or its recorder is just finishing it
                    repair(bag)
        if not all(map(_is_without_steps, self._bags())):
            catalog = Catalog(self._path)
            unlabelled = [it for it in catalog.summaries if it.label.dropped is it.label.success is None]
            catalog.drop([summary.number for summary in unlabelled if summary.cause == CUT_OFF])
            self.summaries = catalog.summaries

    def check_fit(self, task: Task) -> None:
        """Raises `BagError` if episodes of `task` cannot join those that are kept."""
        for run in {summary.run for summary in self.kept}:
            for what, old, new in (
                ("dt", run.config.dt, task.config.dt),
                ("observation", run.observation_space, task.observation_space),
                ("action", (run.action_space, run.config.action), (task.action_space, task.config.action)),
            ):
                if old != new:
                    raise BagError(f"{self._path} was recorded with another {what}: name a new folder")

    def finish(self) -> None:
        """Once `new_bag` is closed. If nobody has moved, it holds only a robot that waits, and is removed."""
        if (self.new_bag / METADATA).exists() and _is_without_steps(self.new_bag):
            shutil.rmtree(self.new_bag)
        self.take_stock()

    def _bags(self) -> list[Path]:
        return [bag for bag in self._path.glob(f"{_PART}*/") if bag.name.removeprefix(_PART).isdecimal()]


def _is_without_steps(bag: Path) -> bool:
    if not any(file.stat().st_size for file in bag.glob("*.mcap")):
        return True
    content = Bag(bag)
    return not next(content.messages(content.topics_of(STEP_TYPE)), None)
