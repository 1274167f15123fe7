"""A queue of messages in shared memory: what is written survives the writer, and never waits for a disk.

The memory holds four counters, then a ring of records. `head` and `tail` count bytes and never wrap.
"""

import ctypes
import fcntl
import mmap
import os
import struct
from collections.abc import Callable, Iterator

from rtrl_ros.system.atomic import NEEDS_FENCE, load, store

_HEAD, _DROPPED = 0, 8  # the writer's cache line
_TAIL, _DROPS_TAKEN = 64, 72  # the reader's
_RING = 128
_HEADER = struct.Struct("<IIq")  # payload bytes, label bytes, time
_WRAP = 0xFFFFFFFF  # in place of a payload's size: the next record is at the ring's start
_LARGE_BYTES = 1 << 16

Record = tuple[bytes, int, bytes]
"""The label, the time in ns and the payload."""


def _record_bytes(content_bytes: int) -> int:
    """In whole headers, so that one more always fits before the ring's end."""
    return (content_bytes + 2 * _HEADER.size - 1) // _HEADER.size * _HEADER.size


class MessageQueue:
    """One writing thread and one reader, in any processes. A full queue drops, and counts.

    Give `size` in bytes for a new one, or the `fd` of one that exists.
    """

    def __init__(self, size: int = 0, *, fd: int | None = None) -> None:
        if fd is None:
            self._fd = os.memfd_create("rtrl_ros queue")
            os.ftruncate(self._fd, _RING + size - size % _HEADER.size)
        else:
            self._fd = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 0)
        self._memory = mmap.mmap(self._fd, 0)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._size = len(self._memory) - _RING
        self._head_word = memoryview(self._memory)[_HEAD : _HEAD + 8].cast("q")
        self._head = load(self._address + _HEAD)
        self._known_tail = load(self._address + _TAIL)
        self.wait_for_room: Callable[[], bool] = lambda: False
        """Called while the queue is full. It returns whether to look again, rather than drop."""

    @property
    def dropped(self) -> int:
        return load(self._address + _DROPPED)

    def prefault(self) -> None:
        """For the writer: touch every page now, so that no `write` waits for one."""
        self._memory[:: mmap.PAGESIZE]

    def write(self, label: bytes, time_ns: int, payload: bytes | memoryview) -> None:
        """A memoryview must be writable."""
        memory, size, offset = self._memory, len(payload), self._head % self._size
        length = _record_bytes(len(label) + size)
        skipped = self._size - offset if offset + length > self._size else 0
        head = self._head + skipped + length
        if head - self._known_tail > self._size and not self._has_room(head):
            store(self._address + _DROPPED, self.dropped + 1)
            return
        if skipped:
            _HEADER.pack_into(memory, _RING + offset, _WRAP, 0, 0)
            offset = 0
        front = _HEADER.pack(size, len(label), time_ns) + label
        start = _RING + offset + len(front)
        if size < _LARGE_BYTES:
            memory[_RING + offset : start + size] = front + payload
        else:  # without the GIL: a frame must not hold up a command
            memory[_RING + offset : start] = front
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

    def read(self) -> Iterator[Record]:
        """Take out all that was written before this call."""
        return self._read_until(load(self._address + _HEAD))

    def _read_until(self, head: int) -> Iterator[Record]:
        # Through the descriptor, so that the ring is resident in the writer's process alone.
        fd, tail = self._fd, load(self._address + _TAIL)
        while tail < head:
            offset = tail % self._size
            payload_bytes, label_bytes, time_ns = _HEADER.unpack(os.pread(fd, _HEADER.size, _RING + offset))
            if payload_bytes == _WRAP:
                tail += self._size - offset
                continue
            start = _RING + offset + _HEADER.size
            label = os.pread(fd, label_bytes, start)
            payload = os.pread(fd, payload_bytes, start + label_bytes)
            tail += _record_bytes(label_bytes + payload_bytes)
            store(self._address + _TAIL, tail)
            yield label, time_ns, payload

    def discard(self) -> int:
        """Take out all that is left, and return how many messages that was."""
        return sum(1 for _ in self.read())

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
