"""A rosbag2 folder, read from its storage files: an unfinished bag has no `metadata.yaml`."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard

from rtrl_ros.record.bag.bounded_yaml import MAX_BYTES, load_yaml
from rtrl_ros.record.bag.mcap_file import MAX_RECORD_BYTES, McapFile
from rtrl_ros.record.bag.sqlite_file import SqliteFile
from rtrl_ros.record.bag.storage import BagError, Message, StorageFile, Topic
from rtrl_ros.ros.steps import EVENTS

BagPath = str | os.PathLike[str]
METADATA = "metadata.yaml"
STRING_TYPE, STEP_TYPE = "std_msgs/msg/String", "rtrl_ros/msg/Step"

_STORAGES: dict[str, type[McapFile] | type[SqliteFile]] = {".mcap": McapFile, ".db3": SqliteFile}
_PACKED = ".zstd"
_PLACES_PER_FILE = 1 << 40
_TEXT_START = 8  # of a serialized String, after the CDR header and the length


class Bag:
    """`path` is the folder, or one of its files."""

    def __init__(self, path: BagPath) -> None:
        self.path = Path(path).expanduser()
        self.paths = _storage_files(self.path)
        self.folder = self.paths[0].parent
        self.information = _read_metadata(self.folder / METADATA)
        """Empty unless the metadata can be read."""
        listed = self.information.get("relative_file_paths")
        self.listed = (
            [Path(name).name for name in listed if isinstance(name, str)] if type(listed) is list else []
        )
        self._scratch: list[TemporaryDirectory[str]] = []
        self.files: list[StorageFile] = [
            _STORAGES[file.suffix](file) for file in map(self._unpacked, self.paths)
        ]
        self.topics: dict[str, Topic] = {}
        for file in self.files:
            self.topics = file.contents.topics | self.topics

    def messages(
        self, topics: Collection[str], since_ns: int = 0, unchecked: bool = False
    ) -> Iterator[Message]:
        """As `StorageFile.messages`, over all the files."""
        are_compressed = self.information.get("compression_mode") in ("message", "MESSAGE")
        for number, file in enumerate(self.files):
            for message in file.messages(topics, number * _PLACES_PER_FILE, max(0, since_ns), unchecked):
                since_ns = 0  # time may go back later
                yield self._decompressed(message) if are_compressed else message

    def _decompressed(self, message: Message) -> Message:
        topic, place, time_ns, payload = message
        try:
            size = zstandard.frame_content_size(payload)
            if 0 <= size <= MAX_RECORD_BYTES:
                return topic, place, time_ns, zstandard.decompress(payload)
        except zstandard.ZstdError:
            pass
        raise BagError(f"{self.path} is damaged: a message on {topic} cannot be decompressed")

    def _unpacked(self, file: Path) -> Path:
        """rosbag2 may compress a file whole. It is unpacked elsewhere, since reading leaves a bag alone."""
        if file.suffix != _PACKED:
            return file
        self._scratch.append(scratch := TemporaryDirectory(prefix="rtrl_bag_"))
        with file.open("rb") as packed, (copy := Path(scratch.name, file.stem)).open("wb") as unpacked:
            try:
                zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
            except zstandard.ZstdError as error:
                raise BagError(f"{file} is damaged: {error}") from None
        return copy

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
        present = {file.name.removesuffix(_PACKED) for file in self.folder.iterdir()}
        missing = [name for name in self.listed if name.removesuffix(_PACKED) not in present]
        return flaws + [f"{self.folder / name} is missing" for name in missing]


def open_bags(path: BagPath) -> list[Bag]:
    """The bag at `path`, or else those in that folder or in a run's `bags`, in the order of their names."""
    path = Path(path).expanduser()
    if path.is_dir() and not _files_in(path):
        inner = [
            folder
            for folder in (*path.glob("*"), *path.glob("bags/*"))
            if folder.is_dir() and _files_in(folder)
        ]
        if inner:
            return [Bag(folder) for folder in sorted(inner, key=_natural_order)]
    return [Bag(path)]


def is_called(topic: str, name: str) -> bool:
    """Whether `topic` is `name` with some prefix."""
    return f"/{topic}".endswith(f"/{name.lstrip('/')}")


def file_number(path: Path) -> int:
    digits = re.search(r"_([0-9]+)$", path.name.removesuffix(_PACKED).rpartition(".")[0])
    return int(digits[1]) if digits else 0


def _natural_order(path: Path) -> list[Any]:
    """So that `demo_10` follows `demo_9`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]


def _read_metadata(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    with path.open("rb") as file:
        document = load_yaml(
            file.read(MAX_BYTES + 1), str(path), ". Delete it: `rtrl repair` writes a new one"
        )
    information = document.get("rosbag2_bagfile_information") if isinstance(document, dict) else None
    return information if isinstance(information, dict) else {}


def _files_in(path: Path) -> list[Path]:
    """The storage files in a folder, or that file. A hidden one, such as macOS's `._x.mcap`, is none."""
    found = [file for file in path.iterdir() if not file.name.startswith(".")] if path.is_dir() else [path]
    by_plain_name = {file.name.removesuffix(_PACKED): file for file in sorted(found, reverse=True)}
    return [file for name, file in by_plain_name.items() if Path(name).suffix in _STORAGES and file.is_file()]


def _storage_files(path: Path) -> list[Path]:
    if not path.exists():
        raise BagError(f"{path} does not exist")
    if path.name == METADATA:
        path = path.parent
    if files := _files_in(path):
        return sorted(files, key=lambda file: (file_number(file), file))
    if path.suffix == ".bag":
        raise BagError(f"{path} is a ROS 1 bag: convert it with `rosbags-convert`")
    if path.is_dir() and not any(path.iterdir()):
        raise BagError(f"{path} is empty")
    inner = min([*path.glob("*/*.mcap"), *path.glob("bags/*/*.mcap")], default=None)
    hint = f". Name one of the bags in it, such as {inner.parent}" if inner else ""
    raise BagError(f"{path} is no ROS 2 bag: it has no .mcap or .db3 file{hint}")
