"""What the readers of a bag's files have in common."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol


class BagError(ValueError):
    """A bag that cannot be read or replayed. The message names the cause."""


class Topic(NamedTuple):
    """Its texts are as rosbag2 stores them."""

    name: str
    type_name: str
    qos: str = ""
    type_hash: str = ""
    encoding: str = ""
    definition: bytes = b""


Message = tuple[str, int, int, bytes]
"""The topic, the place, the log time in ns and the payload. Places never decrease along a bag."""


@dataclass
class Contents:
    """What a file holds. `topics` and `counts` are by the topic's name."""

    topics: dict[str, Topic] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    start_ns: int = 0
    end_ns: int = 0
    flaw: str = ""
    """Why the file is not whole, if it is not."""


class StorageFile(Protocol):
    path: Path
    contents: Contents

    def messages(
        self, topics: Collection[str], first_place: int, since_ns: int = 0, unchecked: bool = False
    ) -> Iterator[Message]:
        """In the order in which they were written. A beginning that is older than `since_ns` may be skipped.

        With `unchecked`, checksums may be ignored, so that other topics need not be read at all.
        """
