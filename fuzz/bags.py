"""Fuzz the readers of bags: `python fuzz/bags.py -max_total_time=60`. Needs atheris.

The seeds are the kept test bag, whole and cut, without checksums, so that a mutation reaches what is inside.
"""

import contextlib
import logging
import random
import shutil
import sys
import tempfile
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


def write_seeds(folder: Path) -> None:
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


def report(folder: Path) -> None:
    render(Catalog(folder))


def as_plain_bag(folder: Path) -> None:
    bag = Bag(folder)
    source = PlainBag(bag, next(iter(read_runs(Bag(KEPT)).values())).config)
    list(source.steps(source.summaries))


def read_in_one_way(folder: Path, data: bytes) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "bag_0.mcap").write_bytes(data)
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


def main() -> None:
    logging.disable()
    scratch = Path(tempfile.gettempdir(), "rtrl_fuzz_bags")  # libFuzzer ends the process without a clean-up
    (corpus := scratch / "corpus").mkdir(parents=True, exist_ok=True)
    write_seeds(corpus)
    arguments = [sys.argv[0], *LIMITS, *sys.argv[1:], str(corpus)]
    atheris.Setup(arguments, lambda data: read_in_one_way(scratch / "bag", data), custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
