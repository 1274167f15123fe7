"""A queue of messages in shared memory: what is written survives the writer, and never waits for a disk."""

import ctypes
import fcntl
import mmap
import os
import struct
from collections.abc import Callable, Iterator

from rtrl_ros.atomic import NEEDS_FENCE, load, store

_RECORD = struct.Struct("<IIq")  # payload bytes, label bytes, time
# A record's length is a multiple of its header's, so that a header always fits before the ring's end.
_PADDING, _ALIGNED = 2 * _RECORD.size - 1, -_RECORD.size
_HEAD, _DROPPED, _TAIL, _DROPS_TAKEN, _START = 0, 8, 64, 72, 128
_WRAP = 0xFFFFFFFF
_LARGE = 1 << 16


class Journal:
    """One writing thread and one reader, in any processes. A full journal drops, and counts."""

    def __init__(self, size: int = 0, *, fd: int | None = None) -> None:
        self._fd = (
            os.memfd_create("rtrl_ros journal") if fd is None else fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 0)
        )
        if fd is None:
            os.ftruncate(self._fd, _START + (size & _ALIGNED))
        self._memory = mmap.mmap(self._fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._size = len(self._memory) - _START
        self._head_word = memoryview(self._memory)[_HEAD : _HEAD + 8].cast("q")
        self._head = load(self._address + _HEAD)
        self._known_tail = load(self._address + _TAIL)
        self.wait_for_room: Callable[[], bool] = lambda: False
        """Called while the journal is full. It returns whether to look again, rather than drop."""

    @property
    def dropped(self) -> int:
        return load(self._address + _DROPPED)

    def write(self, label: bytes, time_ns: int, payload: bytes | memoryview) -> None:
        """A memoryview must be writable."""
        memory, size, offset = self._memory, len(payload), self._head % self._size
        length = (len(label) + size + _PADDING) & _ALIGNED
        skipped = self._size - offset if offset + length > self._size else 0
        head = self._head + skipped + length
        if head - self._known_tail > self._size and not self._has_room(head):
            store(self._address + _DROPPED, self.dropped + 1)
            return
        if skipped:
            _RECORD.pack_into(memory, _START + offset, _WRAP, 0, 0)
            offset = 0
        front = _RECORD.pack(size, len(label), time_ns) + label
        start = _START + offset + len(front)
        if size < _LARGE:
            memory[_START + offset : start + size] = front + payload
        else:  # without the GIL: a frame must not hold up a command
            memory[_START + offset : start] = front
            source = (
                payload if isinstance(payload, bytes) else ctypes.byref(ctypes.c_char.from_buffer(payload))
            )
            ctypes.memmove(self._address + start, source, size)
        self._head = head
        if NEEDS_FENCE:
            store(self._address + _HEAD, head)
        else:  # with cold caches, a call through ctypes costs as much as all the rest
            self._head_word[0] = head

    def _has_room(self, head: int) -> bool:
        while True:
            self._known_tail = load(self._address + _TAIL)
            if head - self._known_tail <= self._size:
                return True
            if self._known_tail == self._head or not self.wait_for_room():  # empty, and still too small
                return False

    def read(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Take out `(label, time_ns, payload)` for all that was written before this call."""
        return self._read_until(load(self._address + _HEAD))

    def _read_until(self, head: int) -> Iterator[tuple[bytes, int, bytes]]:
        memory, tail = self._memory, load(self._address + _TAIL)
        while tail < head:
            offset = tail % self._size
            payload_bytes, label_bytes, time_ns = _RECORD.unpack_from(memory, _START + offset)
            if payload_bytes == _WRAP:
                tail += self._size - offset
                continue
            start = _START + offset + _RECORD.size + label_bytes
            record = memory[start - label_bytes : start], time_ns, memory[start : start + payload_bytes]
            tail += (label_bytes + payload_bytes + _PADDING) & _ALIGNED
            store(self._address + _TAIL, tail)
            yield record

    def take_drops(self) -> int:
        """For the reader: how many messages were dropped since it, or the reader before it, last asked."""
        taken, dropped = load(self._address + _DROPS_TAKEN), self.dropped
        store(self._address + _DROPS_TAKEN, dropped)
        return dropped - taken

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        self._head_word.release()
        self._memory.close()
        os.close(self._fd)
