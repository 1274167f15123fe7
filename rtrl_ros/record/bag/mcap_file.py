"""Reads an MCAP file in the order of writing, finished or not.

The `mcap` library's readers need a whole file, believe its sizes, and make an object of every message.
"""

import io
import struct
import threading
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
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
_CHUNK = struct.Struct("<16xQII")  # size and CRC of its records, length of its compression's name
_INDEX_ENTRY = struct.Struct("<8xQ")  # where a message lies in its chunk
_FOOTER = struct.Struct("<BQQQI8s")  # as a record, then: summary's start, its offsets' start, its CRC, magic
_AFTER_CRC_BYTES = 4 + len(MCAP0_MAGIC)  # the end of a footer, which its CRC leaves out
_MESSAGE_OPCODE = int(Opcode.MESSAGE)  # an enum is slow to look up, once a message
_IN_BLOCKS = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK)
_MAX_FILE_BYTES = 1 << 43
_LOOSE_BLOCK_BYTES = 1 << 20
_SHARED_BLOCKS, _SHARED_BYTES = 8, 32 << 20
MALFORMED = (McapError, struct.error, ValueError, OverflowError, zstandard.ZstdError, RuntimeError)


class _BadChecksum(ValueError):
    """Of a summary. Unlike one that is absent, it is a flaw."""


class _Block(NamedTuple):
    """A chunk, or a stretch of messages outside any."""

    start: int
    end: int
    latest_ns: int
    channels: Mapping[int, int]
    """Empty if unknown. Each with the place of its index, or 0."""


class _Messages:
    """Those among some records: the channel and log time of each, and where its payload starts and ends."""

    def __init__(self, data: bytes) -> None:
        self.data, self.is_whole = data, False
        self.spans: list[tuple[int, int, int, int]] = []
        with suppress(*MALFORMED):
            for opcode, body, end in _split(data):
                if opcode == _MESSAGE_OPCODE:
                    channel, time_ns = _MESSAGE.unpack_from(data, body)
                    self.spans.append((channel, time_ns, body + _MESSAGE.size, end))
            self.is_whole = True


class _LatestBlocks(threading.local):
    """A replay reads its topics side by side. A block is read, checked and split once for all of them."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[object, int], _Messages] = {}

    def get(self, owner: object, file: BinaryIO, start: int, end: int) -> _Messages:
        if not (block := self._blocks.get((owner, start))):
            block = self._blocks[owner, start] = _Messages(_opened(_read(file, start, end)))
            while (
                len(self._blocks) > _SHARED_BLOCKS
                or sum(len(it.data) for it in self._blocks.values()) > _SHARED_BYTES
            ):
                del self._blocks[next(iter(self._blocks))]
        return block


_latest_blocks = _LatestBlocks()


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
            except MALFORMED as error:
                self._forget()
                self._scan(file)
                if isinstance(error, _BadChecksum):
                    self.contents.flaw = DAMAGED

    def messages(
        self, topics: Collection[str], first_place: int, since_ns: int = 0, unchecked: bool = False
    ) -> Iterator[Message]:
        wanted = {channel: name for channel, name in self._topic_names.items() if name in topics}
        if not wanted:
            return
        with self.path.open("rb") as file:
            for place, (start, end, latest_ns, channels) in enumerate(self._blocks, first_place):
                indexes = [channels[channel] for channel in wanted if channel in channels]
                if latest_ns < since_ns or (channels and not indexes):
                    continue
                since_ns = 0  # time may go back later
                try:
                    if unchecked and len(indexes) == 1 and indexes[0]:
                        block = _Messages(_indexed_records(file, start, end, indexes[0]))
                    else:
                        block = _latest_blocks.get(self, file, start, end)
                except MALFORMED:
                    self.contents.flaw = DAMAGED
                    continue
                for channel, time_ns, body, body_end in block.spans:
                    if channel in wanted:
                        yield wanted[channel], place, time_ns, block.data[body:body_end]
                if not block.is_whole:
                    self.contents.flaw = DAMAGED

    def records(self) -> Iterator[tuple[int, bytes]]:
        """The opcode and body of each record that is whole: those outside the blocks, then those inside."""
        with self.path.open("rb") as file:
            spans = [(start, end) for opcode, start, end in self._walk(file) if opcode not in _IN_BLOCKS]
            for start, end in spans + [(block.start, block.end) for block in self._blocks]:
                try:
                    data = _opened(_read(file, start, end))
                    yield from ((opcode, data[body:body_end]) for opcode, body, body_end in _split(data))
                except MALFORMED:
                    self.contents.flaw = DAMAGED

    def _forget(self) -> None:
        self.contents = Contents()
        self.schemas: dict[int, records.Schema] = {}
        self.channels: dict[int, records.Channel] = {}
        self._topic_names: dict[int, str] = {}
        """Of the channels that carry ROS messages."""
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
                index = parse_record(records.ChunkIndex, data[body:end])
                chunk_end = index.chunk_start_offset + index.chunk_length
                if chunk_end > footer_start:
                    raise ValueError("a chunk beyond the end")
                channels = index.message_index_offsets
                self._blocks.append(
                    _Block(index.chunk_start_offset, chunk_end, index.message_end_time, channels)
                )
            elif opcode == Opcode.STATISTICS:
                statistics = parse_record(records.Statistics, data[body:end])
            else:
                self._learn(opcode, data[body:end])
        if not (statistics and self._blocks and self._topic_names):
            raise ValueError("no index")
        self._blocks.sort(key=lambda block: block.start)
        self._count(statistics.channel_message_counts)
        self.contents.start_ns = statistics.message_start_time
        self.contents.end_ns = statistics.message_end_time

    def _walk(self, file: BinaryIO) -> Iterator[tuple[int, int, int]]:
        """The opcode, start and end of each record outside a chunk. Of a cut chunk, the part that is left."""
        start = len(MCAP0_MAGIC)
        while start + _RECORD.size <= self._size:
            opcode, length = _RECORD.unpack(_read(file, start, start + _RECORD.size))
            end = start + _RECORD.size + length
            if end > self._size or not opcode:
                # A cut leaves a part of one record, or zeros. After anything else, more may lie hidden.
                if not (length <= MAX_RECORD_BYTES if opcode else _is_blank(file, start)):
                    self.contents.flaw = DAMAGED
                elif opcode == Opcode.CHUNK:
                    yield opcode, start, self._size
                break
            if opcode == Opcode.FOOTER and end < self._size:
                return
            yield opcode, start, end
            start = end
        self.contents.flaw = self.contents.flaw or UNFINISHED

    def _scan(self, file: BinaryIO) -> None:
        """Build the index that the file lacks. A damaged chunk is passed over."""
        counts, loose = Counter[int](), False
        for opcode, start, end in self._walk(file):
            if opcode not in _IN_BLOCKS:
                loose = False
                continue
            try:
                channels = self._index_block(_opened(_read(file, start, end)), counts)
            except MALFORMED:
                self.contents.flaw, loose = DAMAGED, False
                continue
            is_chunk = opcode == Opcode.CHUNK
            if loose and not is_chunk and end - self._blocks[-1].start < _LOOSE_BLOCK_BYTES:
                start = self._blocks.pop().start
            self._blocks.append(_Block(start, end, self.contents.end_ns, channels if is_chunk else {}))
            loose = not is_chunk
        self._count(counts)

    def _index_block(self, data: bytes, counts: Counter[int]) -> dict[int, int]:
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
        return dict.fromkeys(channels, 0)

    def _learn(self, opcode: int, body: bytes) -> None:
        if opcode == Opcode.SCHEMA:
            schema = parse_record(records.Schema, body)
            self.schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = parse_record(records.Channel, body)
            self.channels[channel.id] = channel
            if channel.message_encoding == "cdr" and (schema := self.schemas.get(channel.schema_id)):
                self._topic_names[channel.id] = channel.topic
                qos, type_hash = channel.metadata.get(QOS_KEY, ""), channel.metadata.get(TYPE_HASH_KEY, "")
                topic = Topic(channel.topic, schema.name, qos, type_hash, schema.encoding, schema.data)
                self.contents.topics.setdefault(channel.topic, topic)

    def _count(self, by_channel: dict[int, int]) -> None:
        counts = self.contents.counts
        for channel, name in self._topic_names.items():
            counts[name] = counts.get(name, 0) + by_channel.get(channel, 0)


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    if not 0 <= start <= end <= min(start + MAX_RECORD_BYTES, _MAX_FILE_BYTES):
        raise ValueError("an impossible size")
    file.seek(start)
    return file.read(end - start)


def _is_blank(file: BinaryIO, start: int) -> bool:
    file.seek(start)
    return not any(block.strip(b"\0") for block in iter(partial(file.read, 1 << 20), b""))


def parse_record(kind: Any, body: bytes) -> Any:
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


def _record_at(file: BinaryIO, start: int) -> bytes:
    _, length = _RECORD.unpack(_read(file, start, start + _RECORD.size))
    return _read(file, start, start + _RECORD.size + length)


def _indexed_records(file: BinaryIO, chunk_start: int, chunk_end: int, index_start: int) -> bytes:
    """One channel's messages out of a chunk. Unless that is compressed, the rest is not even read."""
    entries = _record_at(file, index_start)[_RECORD.size + 6 :]  # after the channel and the length
    first = chunk_start + _RECORD.size + _CHUNK.size + 8
    if _CHUNK.unpack_from(_read(file, chunk_start, first), _RECORD.size)[2]:  # it names a compression
        file, first = io.BytesIO(_decompressed(_read(file, chunk_start, chunk_end))), 0
    found, end = [], 0
    for (offset,) in sorted(_INDEX_ENTRY.iter_unpack(entries)):
        if not end <= offset < MAX_RECORD_BYTES:
            raise ValueError("a damaged index")
        found.append(_record_at(file, first + offset))
        end = offset + len(found[-1])
    return b"".join(found)


def _opened(block: bytes) -> bytes:
    """The records of a block. Of a chunk that was cut short, those that are whole."""
    opcode, length = _RECORD.unpack_from(block)
    if opcode != Opcode.CHUNK:
        return block
    if len(block) < _RECORD.size + length:
        data, whole_bytes = b"", 0
        with suppress(*MALFORMED):
            data = _decompressed(block.rstrip(b"\0"))  # the zeros of a power cut must not pass for data
            for _, _, end in _split(data):
                whole_bytes = end
        return data[:whole_bytes]
    size, crc, _ = _CHUNK.unpack_from(block, _RECORD.size)
    data = _decompressed(block)
    if len(data) != size or crc not in (0, zlib.crc32(data)):
        raise ValueError("a damaged chunk")
    return data


def _decompressed(chunk: bytes) -> bytes:
    size, _, name_bytes = _CHUNK.unpack_from(chunk, _RECORD.size)
    if size > MAX_RECORD_BYTES:
        raise ValueError("an impossible size")
    name_start = _RECORD.size + _CHUNK.size
    (stored_bytes,) = struct.unpack_from("<Q", chunk, name_start + name_bytes)
    start = name_start + name_bytes + 8
    compression, data = chunk[name_start : name_start + name_bytes], chunk[start : start + stored_bytes]
    if compression == b"zstd":
        return zstandard.ZstdDecompressor().stream_reader(data).read(size)
    if compression == b"lz4":
        return lz4.frame.LZ4FrameDecompressor().decompress(data, size)
    return data
