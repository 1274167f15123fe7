"""Keeps a bag's folder standard: its lock, its `metadata.yaml`, and the repair of unfinished files."""

import fcntl
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from rtrl_ros.record.bag import METADATA, Bag
from rtrl_ros.record.mcap_file import DAMAGED, McapFile
from rtrl_ros.record.storage import BagError, Contents, StorageFile, Topic
from rtrl_ros.record.writer import FileWriter
from rtrl_ros.ros.steps import EVENTS

_FOREVER = {"sec": 9223372036, "nsec": 854775807}


@contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    """Held by whoever writes in the folder."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BagError(f"{folder} is still being recorded") from None
        yield
    finally:
        os.close(fd)


def qos_text(reliable: bool, latched: bool) -> str:
    profile = {
        "history": "keep_last",
        "depth": 1 if latched else 100,
        "reliability": "reliable" if reliable else "best_effort",
        "durability": "transient_local" if latched else "volatile",
        "deadline": {**_FOREVER},
        "lifespan": {**_FOREVER},
        "liveliness": "automatic",
        "liveliness_lease_duration": {**_FOREVER},
        "avoid_ros_namespace_conventions": False,
    }
    return _yaml([profile])


def dropped_messages(bag: Bag) -> int:
    counts = (re.match(r"drop: ([0-9]{1,18}) ", text) for _, _, text in bag.texts(EVENTS))
    return sum(int(count[1]) for count in counts if count)


def write_metadata(folder: Path) -> None:
    """In version 9, which is Jazzy's."""
    bag = Bag(folder)
    parts = [file.contents for file in bag.files]
    counts = sum((Counter(part.counts) for part in parts), Counter())
    filled = [part for part in parts if any(part.counts.values())] or [Contents()]
    whole = Contents({}, counts, min(part.start_ns for part in filled), max(part.end_ns for part in filled))
    information = {
        "version": 9,
        "storage_identifier": "mcap",
        **_extent(whole),
        "topics_with_message_count": [
            {"topic_metadata": _topic_metadata(topic), "message_count": counts[name]}
            for name, topic in sorted(bag.topics.items())
        ],
        "compression_format": "",  # that of whole files or messages; chunks are MCAP's own affair
        "compression_mode": "",
        "relative_file_paths": [file.path.name for file in bag.files],
        "files": [{"path": file.path.name, **_extent(file.contents)} for file in bag.files],
        "custom_data": {"rtrl_dropped_messages": str(dropped_messages(bag))},
        "ros_distro": os.environ.get("ROS_DISTRO", "jazzy"),
    }
    with _replacing(folder / METADATA) as draft:
        draft.write_text(_yaml({"rosbag2_bagfile_information": information}), "utf-8")


def finish_files(bag: Bag) -> list[str]:
    """Write anew each file that is not whole, and say what was done. The folder must be `locked`."""
    done = []
    for file in bag.files:
        if flaw := file.contents.flaw:
            kept = _rewrite(file)
            done.append(f"{file.path} {flaw}: {kept} messages were saved")
    return done


def repair(path: str | Path) -> list[str]:
    """Make an unfinished bag standard, and say what was done."""
    folder = Bag(path).folder
    with locked(folder, wait=False):
        bag = Bag(folder)
        if not all(isinstance(file, McapFile) for file in bag.files):
            raise BagError(f"{folder} is stored in sqlite3: `ros2 bag reindex` repairs that")
        if not sum(1 for _ in bag.messages(bag.topics)):  # reading everything also finds any damage
            raise BagError(f"{folder} is empty: it has no message to save")
        done = finish_files(bag)
        if done or bag.listed != [file.path.name for file in bag.files]:
            write_metadata(folder)
            done.append(f"{folder / METADATA} was written")
        return done


def _rewrite(file: StorageFile) -> int:
    topics, kept = file.contents.topics, 0
    with _replacing(file.path) as draft:
        writer = FileWriter(draft, "zstd")
        for kept, (name, _, time_ns, payload) in enumerate(file.messages(topics, 0), 1):  # noqa: B007
            writer.write(topics[name], time_ns, payload)
        writer.finish()
        if file.contents.flaw == DAMAGED:  # another tool may get more out of it
            file.path.rename(f"{file.path}.damaged")
    return kept


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _extent(contents: Contents) -> dict[str, Any]:
    return {
        "duration": {"nanoseconds": contents.end_ns - contents.start_ns},
        "starting_time": {"nanoseconds_since_epoch": contents.start_ns},
        "message_count": sum(contents.counts.values()),
    }


def _topic_metadata(topic: Topic) -> dict[str, Any]:
    try:
        profiles = YAML(typ="safe", pure=True).load(topic.qos)
    except (YAMLError, RecursionError):
        raise BagError(f"the QoS of {topic.name} is damaged") from None
    return {
        "name": topic.name,
        "type": topic.type_name,
        "serialization_format": "cdr",
        "offered_qos_profiles": profiles or [],
        "type_description_hash": topic.type_hash,
    }


def _yaml(value: Any) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 4096
    yaml.dump(value, text)
    return text.getvalue()
