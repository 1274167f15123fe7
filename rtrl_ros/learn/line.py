"""Messages between two of our processes. Neither ever waits for the other, unless it asks to."""

import contextlib
import os
import queue
import socket
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from rtrl_ros.ipc import wire
from rtrl_ros.system.process import wait_readable


class Line:
    """Threads move the bytes, and only the caller packs and unpacks them, at a time that suits it.

    The line is dead once the socket closes or any process of `pidfds` ends. `on_death` is then called.
    """

    def __init__(
        self, stream: socket.socket, pidfds: Sequence[int] = (), on_death: Callable[[], Any] = lambda: None
    ) -> None:
        self._inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        reading, writing = (Connection(os.dup(stream.fileno())) for _ in range(2))
        threading.Thread(target=self._read, args=(reading, pidfds, on_death), daemon=True).start()
        self._writer = threading.Thread(target=self._write, args=(writing,), daemon=True)
        self._writer.start()

    def send(self, *message: Any) -> None:
        self._outbox.put(wire.pack(message))

    def receive(self, timeout_s: float | None = 0) -> tuple | None:
        """The next message, or None if none comes in time. Raises `EOFError` after the last one."""
        try:
            data = self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if data is None:
            self._inbox.put(None)
            raise EOFError
        return wire.unpack(data)

    def close(self, patience_s: float = 5.0) -> None:
        """Let what was sent go out."""
        self._outbox.put(None)
        self._writer.join(patience_s)

    def _read(self, connection: Connection, pidfds: Sequence[int], on_death: Callable[[], Any]) -> None:
        with connection, contextlib.suppress(EOFError, OSError):
            while wait_readable([connection.fileno(), *pidfds], None) == [connection.fileno()]:
                self._inbox.put(connection.recv_bytes())
        self._inbox.put(None)
        on_death()

    def _write(self, connection: Connection) -> None:
        with connection, contextlib.suppress(OSError):  # the reader reports the death
            while data := self._outbox.get():
                connection.send_bytes(data)
