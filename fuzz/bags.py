"""Fuzz the readers of bags: `python fuzz/bags.py mcap|sqlite3 -max_total_time=60`. Needs atheris.

The seeds are the kept test bag, whole and cut, without checksums, so that a mutation reaches what is inside.
"""

import contextlib
import logging
import random
import shutil
import sqlite3
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris
from mcap.writer import CompressionType, Writer

with atheris.instrument_imports(include=["rtrl_ros.record", "rtrl_ros.core.step_spaces", "mcap.records"]):
    from rtrl_ros.errors import ConfigError
    from rtrl_ros.record import BagError, Catalog, episodes
    from rtrl_ros.record.bag.reader import Bag
    from rtrl_ros.record.bag.repair import repair
    from rtrl_ros.record.bag.runs import read_runs
    from rtrl_ros.record.report.page import render
    from rtrl_ros.record.sources.plain import PlainBag

KEPT = Path(__file__).parents[1] / "test/data/format_1"
LIMITS = ["-rss_limit_mb=1500", "-malloc_limit_mb=600", "-timeout=20", "-max_len=40000"]
WRITERS = [
    {"use_chunking": False},
    *({"compression": kind, "chunk_size": 3000} for kind in CompressionType),
]
TABLES = {
    "topics": {"id": "INTEGER PRIMARY KEY", "name": "TEXT", "type": "TEXT"},
    "messages": {"id": "INTEGER PRIMARY KEY", "topic_id": "INTEGER", "timestamp": "INTEGER", "data": "BLOB"},
}
ODD_CELLS = [None, 0, -1, 2**63 - 1, -(2**63), 0.5, 1e308, "", "1", "é", b"", b"\xff" * 9]


def write_mcap_seeds(folder: Path) -> None:
    bag = Bag(KEPT)
    for number, options in enumerate(WRITERS):
        writer = Writer(str(seed := folder / f"whole_{number}"), enable_crcs=False, **options)
        writer.start("ros2")
        channels = {
            name: writer.register_channel(name, "cdr", writer.register_schema(topic.type_name, "", b""))
            for name, topic in bag.topics.items()
        }
        for name, _, time_ns, payload in bag.messages(bag.topics):
            writer.add_message(channels[name], time_ns, payload, time_ns)
        writer.finish()
        (folder / f"cut_{number}").write_bytes(seed.read_bytes()[: seed.stat().st_size * 2 // 3])


def write_sqlite_seeds(folder: Path) -> None:
    """One has no types in its tables, so that any value fits anywhere."""
    bag = Bag(KEPT)
    keys = {name: key for key, name in enumerate(bag.topics, 1)}
    topics = [(key, name, bag.topics[name].type_name) for name, key in keys.items()]
    messages = [(row, keys[it[0]], *it[2:]) for row, it in enumerate(bag.messages(bag.topics), 1)]
    for kind in "typed", "untyped":
        (seed := folder / kind).unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(seed)) as database, database:
            database.execute("PRAGMA page_size = 512")  # or most bytes would be padding
            for (table, columns), rows in zip(TABLES.items(), (topics, messages), strict=True):
                declared = map(" ".join, columns.items()) if kind == "typed" else columns
                database.execute(f"CREATE TABLE {table}({', '.join(declared)})")
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)


def report(folder: Path) -> None:
    render(Catalog(folder))


def as_plain_bag(folder: Path) -> None:
    bag = Bag(folder)
    source = PlainBag(bag, next(iter(read_runs(Bag(KEPT)).values())).config)
    list(source.steps(source.summaries))


def read_in_one_way(file: Path, data: bytes) -> None:
    folder = file.parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    file.write_bytes(data)
    use = [report, repair, as_plain_bag, *[lambda path: list(episodes(path))] * 3][sum(data) % 6]
    with contextlib.suppress(BagError, ConfigError):
        use(folder)


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Mostly in place: a change of length spoils every record after it."""
    if seed % 8 == 0 or not data:
        return atheris.Mutate(data, max_size)
    start = random.Random(seed).randrange(len(data))
    old = data[start : start + 16]
    new = atheris.Mutate(old, len(old))
    return data[:start] + new + data[start + len(new) :]


def mutate_database(file: Path, data: bytes, max_size: int, seed: int) -> bytes:
    """Half of the time it changes one cell: in SQLite, any column may hold a value of any type."""
    if seed % 2:
        return mutate(data, max_size, seed // 2)
    rng = random.Random(seed)
    column = rng.choice(list(TABLES[table := rng.choice(list(TABLES))]))
    file.write_bytes(data)
    with (
        contextlib.suppress(sqlite3.Error, UnicodeDecodeError),
        contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database,
    ):
        database.execute("PRAGMA synchronous = OFF")
        row = f"SELECT rowid FROM {table} LIMIT 1 OFFSET ? % (SELECT count(*) FROM {table})"
        change = f"UPDATE {table} SET {column} = ? WHERE rowid = ({row})"
        database.execute(change, (rng.choice(ODD_CELLS), rng.randrange(1000)))
    return file.read_bytes()[:max_size]


def main() -> None:
    if (storage := "".join(sys.argv[1:2])) not in ("mcap", "sqlite3"):
        sys.exit("name mcap or sqlite3")
    logging.disable()
    scratch = Path(tempfile.gettempdir(), "rtrl_fuzz_bags")  # libFuzzer ends the process without a clean-up
    (corpus := scratch / storage).mkdir(parents=True, exist_ok=True)
    write_seeds, name, mutator = {
        "mcap": (write_mcap_seeds, "bag_0.mcap", mutate),
        "sqlite3": (write_sqlite_seeds, "bag_0.db3", partial(mutate_database, scratch / "mutated.db3")),
    }[storage]
    write_seeds(corpus)
    arguments = [sys.argv[0], *LIMITS, f"-artifact_prefix={scratch}/", *sys.argv[2:], str(corpus)]
    atheris.Setup(arguments, partial(read_in_one_way, scratch / "bag" / name), custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
