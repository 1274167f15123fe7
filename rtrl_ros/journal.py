"""A queue of messages in shared memory: what is written survives the writer, and never waits for a disk."""

import ctypes
import fcntl
import mmap
import os
import struct
from collections.abc import Iterator

from rtrl_ros.atomic import load, store

_RECORD = struct.Struct("<IIq")  # payload bytes, topic bytes, time
_HEAD, _DROPPED, _TAIL, _START = 0, 8, 64, 128
_WRAP = 0xFFFFFFFF
_LARGE = 1 << 16


class Journal:
    """One writing thread and one reader, in any processes. A full journal drops, and counts."""

    def __init__(self, size: int = 0, *, fd: int | None = None) -> None:
        self._fd = (
            os.memfd_create("rtrl_ros journal") if fd is None else fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 0)
        )
        if fd is None:
            os.ftruncate(self._fd, _START + size // 16 * 16)
        self._memory = mmap.mmap(self._fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._size = len(self._memory) - _START
        self._head = load(self._address + _HEAD)
        self._known_tail = load(self._address + _TAIL)

    @property
    def dropped(self) -> int:
        return load(self._address + _DROPPED)

    def write(self, topic: bytes, time_ns: int, payload: bytes | memoryview) -> None:
        """A memoryview must be writable."""
        length = _padded(len(topic) + len(payload))
        offset = self._head % self._size
        skipped = self._size - offset if offset + length > self._size else 0
        head = self._head + skipped + length
        if head - self._known_tail > self._size:
            self._known_tail = load(self._address + _TAIL)
            if head - self._known_tail > self._size:
                store(self._address + _DROPPED, self.dropped + 1)
                return
        if skipped:
            _RECORD.pack_into(self._memory, _START + offset, _WRAP, 0, 0)
            offset = 0
        _RECORD.pack_into(self._memory, _START + offset, len(payload), len(topic), time_ns)
        start = _START + offset + _RECORD.size + len(topic)
        self._memory[start - len(topic) : start] = topic
        if len(payload) < _LARGE:
            self._memory[start : start + len(payload)] = payload
        else:  # without the GIL: a frame must not hold up a command
            source = (
                payload if isinstance(payload, bytes) else ctypes.byref(ctypes.c_char.from_buffer(payload))
            )
            ctypes.memmove(self._address + start, source, len(payload))
        self._head = head
        store(self._address + _HEAD, head)

    def read(self) -> Iterator[tuple[str, int, bytes]]:
        """Take out `(topic, time_ns, payload)` for all that has been written so far."""
        tail, head = load(self._address + _TAIL), load(self._address + _HEAD)
        while tail < head:
            offset = tail % self._size
            payload_bytes, topic_bytes, time_ns = _RECORD.unpack_from(self._memory, _START + offset)
            if payload_bytes == _WRAP:
                tail += self._size - offset
                continue
            start = _START + offset + _RECORD.size + topic_bytes
            topic, payload = (
                self._memory[start - topic_bytes : start],
                self._memory[start : start + payload_bytes],
            )
            tail += _padded(topic_bytes + payload_bytes)
            store(self._address + _TAIL, tail)
            yield topic.decode(), time_ns, payload

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        os.close(self._fd)


def _padded(content_bytes: int) -> int:
    """A record's length: a multiple of its header's, so that a header always fits before the ring's end."""
    return (content_bytes + 2 * _RECORD.size - 1) // _RECORD.size * _RECORD.size
