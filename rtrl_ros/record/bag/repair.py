"""Makes a bag standard again whose recorder was killed, or whose files are damaged."""

import struct
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.opcode import Opcode
from mcap.writer import Writer

from rtrl_ros.record.bag.lock import locked
from rtrl_ros.record.bag.mcap_file import DAMAGED, MALFORMED, McapFile, parse_record
from rtrl_ros.record.bag.metadata import write_metadata
from rtrl_ros.record.bag.reader import METADATA, Bag
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.system.files import replacing

_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time


def repair(path: str | Path) -> list[str]:
    """Make an unfinished bag standard, and say what was done."""
    folder = Bag(path).folder
    with locked(folder, wait=False):
        bag = Bag(folder)
        if len(_mcap_files(bag)) < len(bag.files):
            raise BagError(f"{folder} is stored in sqlite3: `ros2 bag reindex` repairs that")
        if any(file.path.parent != folder for file in bag.files):
            raise BagError(f"the files of {folder} are compressed whole: unpack them with `zstd -d` first")
        kept = (Opcode.MESSAGE, Opcode.ATTACHMENT, Opcode.METADATA)
        # Reading everything also finds any damage.
        if not sum(opcode in kept for file in _mcap_files(bag) for opcode, _ in file.records()):
            raise BagError(f"{folder} is empty: it has no message to save")
        done = finish_files(bag)
        if done or bag.listed != [file.path.name for file in bag.files]:
            write_metadata(folder)
            done.append(f"{folder / METADATA} was written")
        return done


def finish_files(bag: Bag) -> list[str]:
    """Write anew each file that is not whole, and say what was done. The folder must be `locked`."""
    done = []
    for file in _mcap_files(bag):
        if flaw := file.contents.flaw:
            kept = _rewrite(file)
            done.append(f"{file.path} {flaw}: {kept} messages were saved")
    return done


def _mcap_files(bag: Bag) -> list[McapFile]:
    return [file for file in bag.files if isinstance(file, McapFile)]


def _rewrite(file: McapFile) -> int:
    with replacing(file.path) as draft:
        with draft.open("xb") as stream:
            kept = _copy(file, stream)
        if file.contents.flaw == DAMAGED:  # another tool may get more out of it
            original = Path(f"{file.path}.damaged")
            while original.exists():
                original = Path(f"{original}.damaged")
            file.path.rename(original)
    return kept


def _copy(file: McapFile, stream: BinaryIO) -> int:
    """Every record but the indexes, which are made anew. Returns the number of messages."""
    writer, kept = Writer(stream), 0
    header = records.Header("ros2", "")
    if (first := next(file.records(), None)) and first[0] == Opcode.HEADER:
        try:
            header = parse_record(records.Header, first[1])
        except MALFORMED:
            file.contents.flaw = DAMAGED
    writer.start(header.profile, header.library)
    schemas = {key: writer.register_schema(s.name, s.encoding, s.data) for key, s in file.schemas.items()}
    channels = {
        key: writer.register_channel(c.topic, c.message_encoding, schemas.get(c.schema_id, 0), c.metadata)
        for key, c in file.channels.items()
    }
    for opcode, body in file.records():
        try:
            if opcode == Opcode.MESSAGE:
                channel, sequence, log_ns, publish_ns = _MESSAGE.unpack_from(body)
                writer.add_message(channels[channel], log_ns, body[_MESSAGE.size :], publish_ns, sequence)
                kept += 1
            elif opcode == Opcode.ATTACHMENT:
                writer.add_attachment(**vars(parse_record(records.Attachment, body)))
            elif opcode == Opcode.METADATA:
                metadata = parse_record(records.Metadata, body)
                writer.add_metadata(metadata.name, metadata.metadata)
            elif opcode > max(Opcode):  # private to the program that wrote it
                writer.flush()
                stream.write(struct.pack("<BQ", opcode, len(body)) + body)
        except (KeyError, *MALFORMED):
            file.contents.flaw = DAMAGED
    writer.finish()
    return kept
