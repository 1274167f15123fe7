"""What people have said of a bag's episodes, in a file of its own, so that the bag is never rewritten."""

import fcntl
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.system.files import replacing

LABELS = "labels.json"
_MAX_BYTES = 64 << 20


class Label(BaseModel):
    """Of one episode. None leaves it as it was recorded."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    run: str
    """Empty in a plain bag. Its episodes depend on the task, so they are known by their times."""
    index: int
    start_ns: int
    end_ns: int
    success: bool | None = None
    dropped: bool | None = None

    @property
    def key(self) -> tuple[str, int, int]:
        return (self.run, self.index, 0) if self.run else ("", self.start_ns, self.end_ns)

    def overlaps(self, other: "Label") -> bool:
        """For more than half of the shorter of the two."""
        shared_ns = min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns)
        return 2 * shared_ns > min(self.end_ns - self.start_ns, other.end_ns - other.start_ns)


class _File(BaseModel):
    format: Literal[1]
    episodes: list[Label]


class Labels:
    """Those of one bag, as they are on the disk now."""

    def __init__(self, bag: Bag) -> None:
        self._bag, self._path = bag, bag.folder / LABELS
        self._by_key: dict[tuple[str, int, int], Label] = {}
        self._read()

    def of(self, blank: Label) -> Label:
        """`blank`, with what was said of that episode."""
        said = self._by_key.get(blank.key)
        if not said and not blank.run:
            plain = (label for label in reversed(self._by_key.values()) if not label.run)
            said = next((label for label in plain if label.overlaps(blank)), None)
        return blank.model_copy(update={"success": said.success, "dropped": said.dropped}) if said else blank

    def change(self, episodes: Iterable[Label], changes: dict[str, bool | None]) -> None:
        # A recorder holds the folder's lock, so those who label take turns on a file's.
        with self._bag.paths[0].open("rb") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            self._read()
            changed = {label.key: self.of(label).model_copy(update=changes) for label in episodes}
            self._by_key = {key: label for key, label in self._by_key.items() if key not in changed} | changed
            try:
                with replacing(self._path) as draft:
                    content = _File(format=1, episodes=list(self._by_key.values()))
                    draft.write_text(content.model_dump_json(indent=1) + "\n", "utf-8")
            except OSError as error:
                raise OSError(f"{self._path} cannot be written: {error.strerror}. Label a copy") from None

    def _read(self) -> None:
        self._by_key = {}
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            content = file.read(_MAX_BYTES).removeprefix(b"\xef\xbb\xbf")
        try:
            self._by_key = {label.key: label for label in _File.model_validate_json(content).episodes}
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "its text"
            raise BagError(
                f"{self._path} cannot be read: {where}: {problem['msg']}. "
                "Mend it, or delete it to forget every label"
            ) from None
