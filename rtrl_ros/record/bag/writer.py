"""Writes the MCAP files of a bag."""

import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from mcap.writer import CompressionType, Writer

from rtrl_ros import __version__
from rtrl_ros.record.bag.mcap_file import QOS_KEY, TYPE_HASH_KEY
from rtrl_ros.record.bag.storage import Topic

# The writer keeps a file's index in memory until its end.
_SPLIT_S = 3600.0
# Kept free, so that a full disk still has room for a file's index and for the metadata.
_RESERVE_BYTES, _INDEX_BYTES_PER_CHUNK = 128 << 10, 400
_CHUNK_BYTES = 1 << 20
_SYNC_S = 1.0


class FileWriter:
    """One new file, which declares each topic with its first message."""

    def __init__(self, path: Path, compression: str) -> None:
        self._file = path.open("xb")
        self._mcap = Writer(self._file, _CHUNK_BYTES, CompressionType[compression.upper()])
        self._mcap.start("ros2", f"rtrl_ros {__version__}")
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._finished = threading.Event()
        threading.Thread(target=self._keep_synced, args=[os.dup(self._file.fileno())], daemon=True).start()

    def _keep_synced(self, fd: int) -> None:
        """Against a power cut. On a thread, so that the queues are emptied while the disk works."""
        with suppress(OSError), os.fdopen(fd, "wb"):  # a failing disk is noticed by the writes
            while not self._finished.wait(_SYNC_S):
                os.fdatasync(fd)
            os.fdatasync(fd)

    @property
    def size(self) -> int:
        return self._file.tell()

    def write(self, topic: Topic, time_ns: int, payload: bytes) -> None:
        self._mcap.add_message(self._channels.get(topic.name) or self._add(topic), time_ns, payload, time_ns)

    def _add(self, topic: Topic) -> int:
        kind = topic.type_name
        if kind not in self._schemas:
            self._schemas[kind] = self._mcap.register_schema(kind, topic.encoding, topic.definition)
        metadata = {QOS_KEY: topic.qos, TYPE_HASH_KEY: topic.type_hash}
        self._channels[topic.name] = self._mcap.register_channel(
            topic.name, "cdr", self._schemas[kind], metadata
        )
        return self._channels[topic.name]

    def flush(self) -> None:
        self._mcap.flush()

    def finish(self) -> None:
        with self._file:
            self._mcap.finish()
        self._finished.set()


class DiskFull(OSError):
    """Raised while there is still room to finish the bag."""


class BagWriter:
    """A row of files. It raises `DiskFull` before the disk is."""

    def __init__(self, folder: Path, first_number: int, compression: str, split_bytes: float) -> None:
        self.preamble: list[tuple[Topic, bytes]] = []
        """Messages that each further file begins with."""
        self._folder, self._number = folder, first_number
        self._compression, self._split_bytes = compression, split_bytes
        self._earlier_bytes = self._allowance_bytes = self._chunks = 0
        self._room(_RESERVE_BYTES)
        self._begin_file()

    @property
    def size(self) -> int:
        return self._earlier_bytes + self._file.size

    def write(self, topic: Topic, time_ns: int, payload: bytes) -> None:
        size = len(payload) + 64  # with its record and its place in the index
        if size > self._allowance_bytes:
            self._make_room(size, time_ns)
        self._allowance_bytes -= size
        self._file.write(topic, time_ns, payload)

    def flush(self) -> None:
        """From here on, all that was written outlives this process."""
        self._file.flush()
        self._chunks += 1
        self._allowance_bytes = 0

    def use_reserve(self) -> None:
        """Allow a last short message on a full disk."""
        self._allowance_bytes = _RESERVE_BYTES // 4

    def finish(self) -> None:
        self._file.finish()

    def _make_room(self, size: int, time_ns: int) -> None:
        """Look at the file and the disk, and allow some writing until the next look."""
        if self._allowance_bytes:
            self.flush()
        if self._file.size >= self._split_bytes or time.monotonic() - self._begun_s > _SPLIT_S:
            self._earlier_bytes, self._number = self.size, self._number + 1
            self._file.finish()
            self._begin_file()
            for topic, payload in self.preamble:
                self._file.write(topic, time_ns, payload)
        until_split = int(self._split_bytes - self._file.size)
        self._allowance_bytes = size + min(self._room(size), _CHUNK_BYTES, max(0, until_split))

    def _room(self, size: int) -> int:
        """What may be written beyond `size`."""
        reserve = _RESERVE_BYTES + self._chunks * _INDEX_BYTES_PER_CHUNK
        room = shutil.disk_usage(self._folder).free - reserve - size
        if room < 0:
            raise DiskFull("the disk is full")
        return room

    def _begin_file(self) -> None:
        self._file = FileWriter(self._folder / f"{self._folder.name}_{self._number}.mcap", self._compression)
        self._begun_s, self._chunks = time.monotonic(), 0
