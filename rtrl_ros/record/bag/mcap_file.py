"""Reads an MCAP file in the order of writing, finished or not.

The `mcap` library's readers need a whole file, believe its sizes, and make an object of every message.
"""

import io
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from rtrl_ros.record.bag.storage import BagError, Contents, Message, Topic

MAX_RECORD_BYTES = 512 << 20
QOS_KEY, TYPE_HASH_KEY = "offered_qos_profiles", "topic_type_hash"
"""Where rosbag2 keeps them in a channel's metadata."""
UNFINISHED, DAMAGED = "is cut short", "is damaged"

_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, log time
_FOOTER = struct.Struct("<BQQQI8s")  # as a record, then: summary's start, its offsets' start, its CRC, magic
_AFTER_CRC_BYTES = 4 + len(MCAP0_MAGIC)  # the end of a footer, which its CRC leaves out
_MESSAGE_OPCODE = int(Opcode.MESSAGE)  # an enum is slow to look up, once a message
_LOOSE_BLOCK_BYTES = 1 << 20
_MALFORMED = (McapError, struct.error, ValueError, OverflowError, zstandard.ZstdError, RuntimeError)


class _BadChecksum(ValueError):
    """Of a summary. Unlike one that is absent, it is a flaw."""


class _Block(NamedTuple):
    """A chunk, or a stretch of messages outside any."""

    start: int
    end: int
    channels: tuple[int, ...]
    """Empty if unknown."""


class McapFile:
    """A `StorageFile`. It takes its index from the file's summary, or else from a scan of the records."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = path.stat().st_size
        with path.open("rb") as file:
            magic = file.read(len(MCAP0_MAGIC))
            if any(magic) and not MCAP0_MAGIC.startswith(magic):  # a power cut leaves zeros
                raise BagError(f"{path} is no MCAP file")
            self._forget()
            try:
                self._read_summary(file)
            except _MALFORMED as error:
                self._forget()
                self._scan(file)
                if isinstance(error, _BadChecksum):
                    self.contents.flaw = DAMAGED

    def messages(self, topics: Collection[str], first_place: int) -> Iterator[Message]:
        wanted = {channel: name for channel, name in self._channels.items() if name in topics}
        if not wanted:
            return
        with self.path.open("rb") as file:
            for place, (start, end, channels) in enumerate(self._blocks, first_place):
                if channels and wanted.keys().isdisjoint(channels):
                    continue
                try:
                    data = _opened(_read(file, start, end))
                    for opcode, body, body_end in _split(data):
                        if opcode == _MESSAGE_OPCODE:
                            channel, time_ns = _MESSAGE.unpack_from(data, body)
                            if channel in wanted:
                                yield wanted[channel], place, time_ns, data[body + _MESSAGE.size : body_end]
                except _MALFORMED:
                    self.contents.flaw = DAMAGED

    def _forget(self) -> None:
        self.contents = Contents()
        self._schemas: dict[int, records.Schema] = {}
        self._channels: dict[int, str] = {}
        self._blocks: list[_Block] = []

    def _read_summary(self, file: BinaryIO) -> None:
        footer_start = self._size - _FOOTER.size
        footer = _read(file, footer_start, self._size)
        opcode, _, start, _, crc, magic = _FOOTER.unpack(footer)
        if (opcode, magic) != (Opcode.FOOTER, MCAP0_MAGIC) or not start:
            raise ValueError("no summary")
        data = _read(file, start, footer_start)
        if crc and crc != zlib.crc32(footer[:-_AFTER_CRC_BYTES], zlib.crc32(data)):
            raise _BadChecksum
        statistics = None
        for opcode, body, end in _split(data):
            if opcode == Opcode.CHUNK_INDEX:
                index = _parse(records.ChunkIndex, data[body:end])
                chunk_end = index.chunk_start_offset + index.chunk_length
                if chunk_end > footer_start:
                    raise ValueError("a chunk beyond the end")
                self._blocks.append(
                    _Block(index.chunk_start_offset, chunk_end, tuple(index.message_index_offsets))
                )
            elif opcode == Opcode.STATISTICS:
                statistics = _parse(records.Statistics, data[body:end])
            else:
                self._learn(opcode, data[body:end])
        if not (statistics and self._blocks and self._channels):
            raise ValueError("no index")
        self._blocks.sort()
        self._count(statistics.channel_message_counts)
        self.contents.start_ns = statistics.message_start_time
        self.contents.end_ns = statistics.message_end_time

    def _scan(self, file: BinaryIO) -> None:
        """Build the index that the file lacks. A damaged chunk is passed over."""
        contents, counts, start = self.contents, Counter[int](), len(MCAP0_MAGIC)
        flaw, loose = UNFINISHED, False
        while start + _RECORD.size <= self._size:
            opcode, length = _RECORD.unpack(_read(file, start, start + _RECORD.size))
            end = start + _RECORD.size + length
            if end > self._size or not opcode:
                # A cut leaves a part of one record, or zeros. After anything else, more may lie hidden.
                is_cut = length <= MAX_RECORD_BYTES if opcode else _is_blank(file, start)
                flaw = UNFINISHED if is_cut else DAMAGED
                break
            if opcode == Opcode.FOOTER and end < self._size:
                flaw = ""
                break
            if Opcode.SCHEMA <= opcode <= Opcode.CHUNK:
                try:
                    channels = self._index_block(_opened(_read(file, start, end)), counts)
                except _MALFORMED:
                    contents.flaw, loose = DAMAGED, False
                else:
                    is_chunk = opcode == Opcode.CHUNK
                    if loose and not is_chunk and end - self._blocks[-1].start < _LOOSE_BLOCK_BYTES:
                        self._blocks[-1] = _Block(self._blocks[-1].start, end, ())
                    else:
                        self._blocks.append(_Block(start, end, channels if is_chunk else ()))
                    loose = not is_chunk
            start = end
        contents.flaw = contents.flaw or flaw
        self._count(counts)

    def _index_block(self, data: bytes, counts: Counter[int]) -> tuple[int, ...]:
        """Note all that a block holds, and return its channels."""
        channels = []
        times_ns = [self.contents.start_ns, self.contents.end_ns] if counts else []
        for opcode, body, end in _split(data):
            if opcode == Opcode.MESSAGE:
                channel, time_ns = _MESSAGE.unpack_from(data, body)
                channels.append(channel)
                times_ns.append(time_ns)
            else:
                self._learn(opcode, data[body:end])
        counts.update(channels)
        self.contents.start_ns, self.contents.end_ns = min(times_ns, default=0), max(times_ns, default=0)
        return tuple(set(channels))

    def _learn(self, opcode: int, body: bytes) -> None:
        if opcode == Opcode.SCHEMA:
            schema = _parse(records.Schema, body)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = _parse(records.Channel, body)
            if channel.message_encoding == "cdr" and (schema := self._schemas.get(channel.schema_id)):
                self._channels[channel.id] = channel.topic
                qos, type_hash = channel.metadata.get(QOS_KEY, ""), channel.metadata.get(TYPE_HASH_KEY, "")
                topic = Topic(channel.topic, schema.name, qos, type_hash, schema.encoding, schema.data)
                self.contents.topics.setdefault(channel.topic, topic)

    def _count(self, by_channel: dict[int, int]) -> None:
        counts = self.contents.counts
        for channel, name in self._channels.items():
            counts[name] = counts.get(name, 0) + by_channel.get(channel, 0)


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    if not 0 <= start <= end <= start + MAX_RECORD_BYTES:
        raise ValueError("an impossible size")
    file.seek(start)
    return file.read(end - start)


def _is_blank(file: BinaryIO, start: int) -> bool:
    file.seek(start)
    return not any(block.strip(b"\0") for block in iter(partial(file.read, 1 << 20), b""))


def _parse(kind: Any, body: bytes) -> Any:
    return kind.read(ReadDataStream(io.BytesIO(body)))


def _split(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each record's opcode, and where its body starts and ends."""
    end, size, unpack, header_bytes = 0, len(data), _RECORD.unpack_from, _RECORD.size
    while end < size:
        opcode, length = unpack(data, end)
        body = end + header_bytes
        end = body + length
        if end > size or not opcode:
            raise ValueError("a record is longer than its chunk")
        yield opcode, body, end


def _opened(block: bytes) -> bytes:
    """The records of a block."""
    if _RECORD.unpack_from(block)[0] != Opcode.CHUNK:
        return block
    stream = io.BytesIO(block)
    stream.seek(_RECORD.size)
    chunk = records.Chunk.read(ReadDataStream(stream))
    data, size = chunk.data, chunk.uncompressed_size
    if size > MAX_RECORD_BYTES:
        raise ValueError("an impossible size")
    if chunk.compression == "zstd":
        data = zstandard.ZstdDecompressor().stream_reader(data).read(size)
    elif chunk.compression == "lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data, size)
    if len(data) != size or chunk.uncompressed_crc not in (0, zlib.crc32(data)):
        raise ValueError("a damaged chunk")
    return data
