"""Reads a file of rosbag2's sqlite3 storage, in the order of writing."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rtrl_ros.record.bag.storage import BagError, Contents, Message, Topic


class SqliteFile:
    """A `StorageFile`. Of its contents it knows only the topics."""

    def __init__(self, path: Path) -> None:
        self.path, self.contents = path, Contents()
        with self._open() as database:
            topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        self._names = {key: str(name) for key, name, _ in topics}
        self.contents.topics = {str(name): Topic(str(name), str(kind)) for _, name, kind in topics}

    def messages(self, topics: Collection[str], first_place: int) -> Iterator[Message]:
        keys = [key for key, name in self._names.items() if name in topics]
        marks = ",".join("?" * len(keys))
        query = f"SELECT topic_id, id, timestamp, data FROM messages WHERE topic_id IN ({marks}) ORDER BY id"
        with self._open() as database:
            for key, row, time_ns, payload in database.execute(query, keys):
                yield self._names[key], first_place + row, time_ns, payload

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self.path.absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
                yield database
        except sqlite3.Error as error:
            raise BagError(f"{self.path} is cut short, damaged or no rosbag2 file: {error}") from None
