"""A ring of arrays in shared memory, with one writer, any number of readers and no lock."""

import ctypes
import fcntl
import math
import mmap
import os
import struct
import time
import weakref
from multiprocessing import reduction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rtrl_ros.system.atomic import NEEDS_FENCE, fence, load, sleep_while_equal, store, wake_all

MAX_BYTES = 8 << 30
_HEADER_BYTES = 64  # the head, then whether any reader has ever waited

Window = tuple[np.ndarray, np.ndarray, np.ndarray]


class Lapped(LookupError):
    """The samples that were asked for have been overwritten."""


class SharedBuffer:
    """The last `length` arrays of one shape and dtype, each with its time and its index.

    Reads return `(data, timestamps, indices)`, oldest first, as copies. Timestamps are integer
    nanoseconds, by default of `time.monotonic_ns()`.

    Every `SharedBuffer` object has a cursor of its own, at the newest sample that `read_update` gave
    it. For another reader call `reader()`, fork, pass the buffer to a `multiprocessing` child, or hand
    `fileno()` to any process, which then builds the same buffer with `fd=`.
    """

    def __init__(
        self, shape: int | tuple[int, ...], dtype: DTypeLike, length: int, *, fd: int | None = None
    ) -> None:
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.dtype, self.length = np.dtype(dtype), length
        if length < 1 or min(self.shape, default=1) < 1 or self.dtype.hasobject:
            raise ValueError(f"cannot share {length} arrays of shape {self.shape} and dtype {self.dtype}")
        # One slot more than is ever read: the writer fills it while readers copy the others.
        self._slots = slots = length + 1
        size = _HEADER_BYTES + slots * (16 + math.prod(self.shape) * self.dtype.itemsize)
        if size > MAX_BYTES:
            raise ValueError(f"a buffer of {size} bytes is above the limit of {MAX_BYTES}")
        self._fd = os.memfd_create("rtrl_ros") if fd is None else fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 0)
        self._close_fd = weakref.finalize(self, os.close, self._fd)
        if fd is None:
            os.ftruncate(self._fd, size)
        elif os.fstat(fd).st_size != size:
            raise ValueError("that descriptor holds a buffer of another shape, dtype or length")
        memory = mmap.mmap(self._fd, size, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        self._header = memoryview(memory)[:16].cast("q")
        self._head = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._times = np.ndarray(slots, np.int64, memory, _HEADER_BYTES)
        self._tags = np.ndarray(slots, np.uint64, memory, _HEADER_BYTES + 8 * slots)
        self._data = np.ndarray((slots, *self.shape), self.dtype, memory, _HEADER_BYTES + 16 * slots)
        # With cold caches a numpy call costs as much as the rest of a write, so rows of floats avoid them.
        self._bytes, self._data_start = memory, _HEADER_BYTES + 16 * slots
        self._time_words, self._tag_words = (
            self._times.data.cast("B").cast("q"),
            self._tags.data.cast("B").cast("Q"),
        )
        self._row_length = self.shape[0] if len(self.shape) == 1 and self.dtype == np.float64 else None
        self._pack_row = struct.Struct(f"{self._row_length or 0}d").pack_into
        self._cursor = 0
        self._marked_updated = False
        self.lost = 0
        """How many samples were overwritten unseen before the last `read_update`."""

    @property
    def count(self) -> int:
        """How many samples have been written, which is the index of the next."""
        return load(self._head) if NEEDS_FENCE else self._header[0]

    def write(self, data: ArrayLike, timestamp: int | None = None, tag: int = 0) -> int:
        """Append a sample, with a 64-bit `tag` of the writer's choice, and return its index."""
        index = self._header[0]
        slot = index % self._slots
        if type(data) is tuple and len(data) == self._row_length:
            self._pack_row(self._bytes, self._data_start + slot * 8 * len(data), *data)
        elif np.shape(data) == self.shape:
            self._data[slot] = data
        else:
            raise ValueError(
                f"a sample of shape {np.shape(data)} does not fit a buffer of shape {self.shape}"
            )
        self._time_words[slot] = time.monotonic_ns() if timestamp is None else timestamp
        self._tag_words[slot] = tag
        if NEEDS_FENCE or self._header[1]:
            store(self._head, index + 1)
            fence()  # the next slot's bytes must not overtake this head
            if self._header[1]:
                wake_all(self._head)
        else:
            self._header[0] = index + 1
        return index

    def read(self, n: int = 1) -> Window:
        """The newest `n` samples. Raises `ValueError` if fewer were written, or fit."""
        if not 1 <= n <= self.length:
            raise ValueError(f"cannot read {n} samples from a buffer of length {self.length}")
        while True:
            end = self.count
            if n > end:
                raise ValueError(f"cannot read {n} samples: only {end} have been written")
            try:
                return self.data(end - n, end), self.timestamps(end - n, end), np.arange(end - n, end)
            except Lapped:
                continue

    def read_update(self, n: int = 1) -> Window:
        """`read(n)`, which also moves this reader's cursor to the newest sample and sets `lost`."""
        window = self.read(n)
        end = int(window[2][-1]) + 1
        self.lost = max(0, end - self.length - self._cursor)
        self._cursor, self._marked_updated = end, False
        return window

    def updated(self) -> bool:
        """Whether there is a sample beyond this reader's cursor."""
        return self._marked_updated or self.count > self._cursor

    def set_data_update(self, flag: bool) -> None:
        """Make `updated()` true until the next `read_update`, or false until the next write."""
        self._marked_updated = flag
        if not flag:
            self._cursor = self.count

    def wait(self, timeout: float | None = None) -> bool:
        """Sleep until `updated()`, or for at most `timeout` seconds. Returns `updated()`."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        store(self._head + 8, 1)
        longest_s = 0.001  # the writer may not have seen that flag yet
        while not self.updated():
            left_s = min(deadline - time.monotonic(), longest_s)
            if left_s <= 0:
                return False
            sleep_while_equal(self._head, self._cursor, left_s)
            longest_s = 1.0  # a killed writer may have owed us a wake
        return True

    def timestamps(self, start: int, end: int) -> np.ndarray:
        return self.data(start, end, self._times)

    def marks(self, start: int, end: int) -> tuple[bytes, bytes]:
        """The timestamps and the tags of those samples, as packed int64 and uint64."""
        first = start % self._slots
        last = first + end - start
        if NEEDS_FENCE or last > self._slots:
            return self.timestamps(start, end).tobytes(), self.data(start, end, self._tags).tobytes()
        marks = self._time_words[first:last].tobytes(), self._tag_words[first:last].tobytes()
        if self._header[0] - start > self.length and end > start:
            raise Lapped(f"sample {start} has been overwritten")
        return marks

    def data(self, start: int, end: int, _column: np.ndarray | None = None) -> np.ndarray:
        """The samples with indices from `start` up to `end`. Raises `Lapped` if any is gone."""
        column = self._data if _column is None else _column
        if not 0 <= start <= end <= (load(self._head) if NEEDS_FENCE else self._header[0]):
            raise ValueError(f"samples {start} to {end} have not been written")
        first = start % self._slots
        last = first + end - start
        if last <= self._slots:
            rows = column[first:last].copy()
        else:
            rows = np.concatenate((column[first:], column[: last - self._slots]))
        if NEEDS_FENCE:
            fence()  # the copy must not trail the second look at the head
        if self._header[0] - start > self.length and end > start:
            raise Lapped(f"sample {start} has been overwritten")
        return rows

    def fileno(self) -> int:
        return self._fd

    def reader(self) -> "SharedBuffer":
        """The same ring with a new cursor."""
        return SharedBuffer(self.shape, self.dtype, self.length, fd=self._fd)

    def close(self) -> None:
        """Give up the descriptor now. The memory goes with the last object that maps it."""
        self._close_fd()

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (self.shape, self.dtype, self.length, reduction.DupFd(self._fd))


def _attach(shape: tuple[int, ...], dtype: np.dtype, length: int, shared: Any) -> SharedBuffer:
    fd = shared.detach()
    try:
        return SharedBuffer(shape, dtype, length, fd=fd)
    finally:
        os.close(fd)
