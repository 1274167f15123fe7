"""Reads a file of rosbag2's sqlite3 storage, in the order of writing."""

import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rtrl_ros.record.bag.storage import BagError, Contents, Message, Topic

_TABLES = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('topics', 'messages')"


class SqliteFile:
    """A `StorageFile`. Of its contents it knows only the topics."""

    def __init__(self, path: Path) -> None:
        self.path, self.contents = path, Contents()
        # Even when it only reads, SQLite writes beside a database, unless that is opened as immutable.
        self._uri = f"{path.absolute().as_uri()}?immutable=1"
        logs = [Path(f"{path}-wal"), Path(f"{path}-journal")]
        if logs := [log for log in logs if log.is_file() and log.stat().st_size]:
            # A killed recorder left its last messages in a log, which SQLite plays into a copy.
            self._scratch = TemporaryDirectory(prefix="rtrl_bag_")
            for file in (path, *logs):
                shutil.copyfile(file, Path(self._scratch.name, file.name))
            self._uri = Path(self._scratch.name, path.name).as_uri()
        with self._open() as database:
            if database.execute(_TABLES).fetchone() != (2,):  # a view in the place of one could be endless
                raise sqlite3.DatabaseError("it lacks the table of topics or of messages")
            topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        self._names = {key: str(name) for key, name, _ in topics}
        self.contents.topics = {str(name): Topic(str(name), str(kind)) for _, name, kind in topics}

    def messages(
        self, topics: Collection[str], first_place: int, since_ns: int = 0, unchecked: bool = False
    ) -> Iterator[Message]:
        keys = [key for key, name in self._names.items() if name in topics]
        wanted = f"topic_id IN ({','.join('?' * len(keys))})"
        first = f"SELECT min(id) FROM messages WHERE {wanted} AND timestamp >= ?" if since_ns else "0"
        columns = "topic_id, id, timestamp, data"
        query = f"SELECT {columns} FROM messages WHERE {wanted} AND id >= ({first}) ORDER BY id"
        values = [*keys, *keys, since_ns] if since_ns else keys
        with self._open() as database:
            for key, row, time_ns, payload in database.execute(query, values) if keys else ():
                # SQLite lets any column hold a value of any type.
                if key not in self._names or (type(row), type(time_ns), type(payload)) != (int, int, bytes):
                    raise sqlite3.DataError(f"message {row!r:.40} has a value of the wrong type")
                yield self._names[key], first_place + row, time_ns, payload

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as database:
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:  # its message may quote the damaged bytes
            raise BagError(f"{self.path} is cut short, damaged or no rosbag2 file: {error}") from None
