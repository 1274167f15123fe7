"""Makes a bag standard again whose recorder was killed, or whose files are damaged."""

from pathlib import Path

from rtrl_ros.record.bag.lock import locked
from rtrl_ros.record.bag.mcap_file import DAMAGED, McapFile
from rtrl_ros.record.bag.metadata import write_metadata
from rtrl_ros.record.bag.reader import METADATA, Bag
from rtrl_ros.record.bag.storage import BagError, StorageFile
from rtrl_ros.record.bag.writer import FileWriter
from rtrl_ros.system.files import replacing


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


def finish_files(bag: Bag) -> list[str]:
    """Write anew each file that is not whole, and say what was done. The folder must be `locked`."""
    done = []
    for file in bag.files:
        if flaw := file.contents.flaw:
            kept = _rewrite(file)
            done.append(f"{file.path} {flaw}: {kept} messages were saved")
    return done


def _rewrite(file: StorageFile) -> int:
    topics, kept = file.contents.topics, 0
    with replacing(file.path) as draft:
        writer = FileWriter(draft, "zstd")
        for name, _, time_ns, payload in file.messages(topics, 0):
            writer.write(topics[name], time_ns, payload)
            kept += 1
        writer.finish()
        if file.contents.flaw == DAMAGED:  # another tool may get more out of it
            file.path.rename(f"{file.path}.damaged")
    return kept
