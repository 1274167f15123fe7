"""A rosbag2 folder, read from its storage files: an unfinished bag has no `metadata.yaml`."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from rtrl_ros.record.bag.mcap_file import McapFile
from rtrl_ros.record.bag.sqlite_file import SqliteFile
from rtrl_ros.record.bag.storage import BagError, Message, StorageFile, Topic
from rtrl_ros.ros.steps import EVENTS

BagPath = str | os.PathLike[str]
METADATA = "metadata.yaml"
STRING_TYPE, STEP_TYPE = "std_msgs/msg/String", "rtrl_ros/msg/Step"

_STORAGES: dict[str, type[McapFile] | type[SqliteFile]] = {".mcap": McapFile, ".db3": SqliteFile}
_PLACES_PER_FILE = 1 << 40
_TEXT_START = 8  # of a serialized String, after the CDR header and the length


class Bag:
    """`path` is the folder, or one of its files."""

    def __init__(self, path: BagPath) -> None:
        self.path = Path(path).expanduser()
        self.files: list[StorageFile] = [_STORAGES[file.suffix](file) for file in _storage_files(self.path)]
        self.folder = self.files[0].path.parent
        self.topics: dict[str, Topic] = {}
        for file in self.files:
            self.topics = file.contents.topics | self.topics
        self.listed = _listed_files(self.folder / METADATA)
        """The names of the files that the metadata lists, if there is any that can be read."""

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """In the order in which they were written."""
        for number, file in enumerate(self.files):
            yield from file.messages(topics, number * _PLACES_PER_FILE)

    def topics_of(self, type_name: str, name: str | None = None) -> list[str]:
        """Those of that type, and with a `name` only those that are so called."""
        topics = [topic.name for topic in self.topics.values() if topic.type_name == type_name]
        return [topic for topic in topics if name is None or is_called(topic, name)]

    def texts(self, name: str) -> Iterator[tuple[str, int, str]]:
        """The topic, log time and text of each String on a topic called `name`, in any namespace."""
        for topic, _, time_ns, payload in self.messages(self.topics_of(STRING_TYPE, name)):
            yield topic, time_ns, payload[_TEXT_START:].partition(b"\0")[0].decode(errors="replace")

    def events(self) -> Iterator[tuple[int, str, str]]:
        """The log time, kind and text of each event."""
        for _, time_ns, line in self.texts(EVENTS):
            kind, _, text = line.partition(": ")
            yield time_ns, kind, text

    def dropped_messages(self) -> int:
        """How many messages its recorder knew to be missing. The text of a drop begins with a count."""
        counts = (re.match(r"[0-9]{1,18}(?= )", text) for _, kind, text in self.events() if kind == "drop")
        return sum(int(count[0]) for count in counts if count)

    @property
    def flaws(self) -> list[str]:
        """What is wrong with the files, as far as they have been read."""
        flaws = [f"{file.path} {file.contents.flaw}" for file in self.files if file.contents.flaw]
        return flaws + [
            f"{self.folder / name} is missing" for name in self.listed if not (self.folder / name).exists()
        ]


def is_called(topic: str, name: str) -> bool:
    """Whether `topic` is `name` with some prefix."""
    return f"/{topic}".endswith(f"/{name.lstrip('/')}")


def file_number(path: Path) -> int:
    digits = re.search(r"_([0-9]+)$", path.stem)
    return int(digits[1]) if digits else 0


def _listed_files(metadata: Path) -> list[str]:
    try:
        information = YAML(typ="safe").load(metadata)["rosbag2_bagfile_information"]
        names = [Path(name).name.removesuffix(".zstd") for name in information["relative_file_paths"]]
    except (FileNotFoundError, YAMLError, LookupError, TypeError, ValueError, RecursionError):
        return []
    if information.get("compression_mode") in ("message", "MESSAGE"):
        raise BagError(f"each message of {metadata.parent} is compressed: undo that with `ros2 bag convert`")
    return names


def _storage_files(path: Path) -> list[Path]:
    if not path.exists():
        raise BagError(f"{path} does not exist")
    if path.name == METADATA:
        path = path.parent
    found = [file for file in (path.iterdir() if path.is_dir() else [path]) if file.is_file()]
    if files := [file for file in found if file.suffix in _STORAGES]:
        return sorted(files, key=lambda file: (file_number(file), file))
    if any(file.suffix == ".zstd" for file in found):
        raise BagError(f"the files of {path} are compressed whole: unpack them with `zstd -d` first")
    if path.is_dir() and not any(path.iterdir()):
        raise BagError(f"{path} is empty")
    inner = min([*path.glob("*/*.mcap"), *path.glob("bags/*/*.mcap")], default=None)
    hint = f". Name one of the bags in it, such as {inner.parent}" if inner else ""
    raise BagError(f"{path} is no ROS 2 bag: it has no .mcap or .db3 file{hint}")
