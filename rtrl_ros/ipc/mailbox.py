"""Messages between two processes that take turns. A socket would need a millisecond for a frame."""

import errno
import mmap
import os
import socket
from typing import Any

from rtrl_ros.ipc import wire


class Mailbox:
    """A message lies in shared memory, and `doorbell` carries its size. It owns both descriptors."""

    def __init__(self, doorbell: socket.socket, memfd: int) -> None:
        self._doorbell, self._memfd = doorbell, memfd
        self._memory = memoryview(b"")

    def fileno(self) -> int:
        """Readable when a message waits, or the far end has closed."""
        return self._doorbell.fileno()

    def send(self, message: bytes) -> None:
        """`message` is from `wire.pack`. Raises `ConnectionError` if the far end has closed."""
        self._room_for(len(message))[:] = message
        self._doorbell.send(len(message).to_bytes(8), socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        """The value in the next message. Raises `ConnectionError` if either end has closed."""
        try:
            size = self._doorbell.recv(8)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            size = b""  # a signal handler has closed this end
        if not size:
            raise ConnectionResetError
        return wire.unpack(self._room_for(int.from_bytes(size)))

    def _room_for(self, size: int) -> memoryview:
        if size > len(self._memory):
            os.posix_fallocate(self._memfd, 0, 2 * size)  # unlike ftruncate, it never shrinks the file
            self._memory = memoryview(mmap.mmap(self._memfd, 2 * size))
        return self._memory[:size]

    def close(self) -> None:
        self._memory = memoryview(b"")
        self._doorbell.close()
        os.close(self._memfd)
