"""A way round ZeroMQ's threads, for steps on one host. Waking those threads takes longer than all the rest.

It is a Unix datagram socket, named after the server's address, so a client that comes through a tunnel or
a proxy does not find it. Whatever it does not take goes through ZeroMQ, which also tells when a peer is gone.
"""

import select
import socket
import sys

import zmq

from rtrl_ros.remote.protocol import WAKE_MS

IS_AVAILABLE = sys.platform == "linux"
MAX_BYTES = 100_000


class Shortcut:
    """One end, beside that end's ZeroMQ socket. It admits anybody, so it is only for ends with no keys."""

    def __init__(self, beside: zmq.Socket, endpoint: str, is_server: bool) -> None:
        self._peer, self._is_server = f"\0rtrl_ros {endpoint}".encode(), is_server
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            self._socket.bind(self._peer if is_server else "")  # for "", the kernel chooses a name
        except OSError:
            self.close()
            raise
        self._fd, self._poll = self._socket.fileno(), select.poll()
        for fd in (self._fd, beside.fileno()):
            self._poll.register(fd, select.POLLIN)

    def send(self, message: bytes) -> bool:
        """A client sends to its server, and a server to whoever was last heard. Returns whether it went."""
        try:
            return len(message) <= MAX_BYTES and self._socket.sendto(message, self._peer) >= 0
        except OSError as error:
            if error.errno is None:  # a signal handler raised it, and the message may have gone
                raise
            return False

    def receive(self, wait: bool = True) -> bytes | None:
        """It waits for a moment, or until ZeroMQ has news. Ask `has_message` first: old news wakes nobody."""
        for fd, _ in self._poll.poll(WAKE_MS if wait else 0):
            if fd == self._fd:
                message, sender = self._socket.recvfrom(MAX_BYTES)
                if self._is_server:
                    self._peer = sender or b""
                return message if sender == self._peer else None
        return None

    def close(self) -> None:
        self._socket.close()
