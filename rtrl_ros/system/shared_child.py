"""One child process that does the work of several, each of which looks like a `Child` of its own."""

import contextlib
import os
import select
import socket
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from rtrl_ros.system.process import (
    Child,
    Parent,
    new_eventfd,
    new_socket_pair,
    receive_settings,
    send_settings,
    wait_readable,
)


class SharedChild:
    """The first member to join starts `python -m module`. So does one that finds it ended, or full at `size`.

    The child gets that member's settings and `"shared": True`, and calls `accept_member` for each member.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._host: _Host | None = None
        self._lock = threading.RLock()  # a collected member may close inside another's start

    def join(self, module: str, settings: Mapping[str, Any], fds: Sequence[int]) -> "Member":
        with self._lock:
            if (host := self._host) and host.members and host.joined < self._size:
                with contextlib.suppress(ConnectionError):  # it has ended, or is about to
                    return Member(host, settings, fds)
            self._host = _Host(module, {**settings, "shared": True}, self._lock)
            return Member(self._host, settings, fds)


class _Host(Child):
    def __init__(self, module: str, settings: Mapping[str, Any], lock: threading.RLock) -> None:
        super().__init__(module, settings)
        self.lock = lock
        self.joined = self.members = 0
        self.has_abandoned_member = self.has_hung = False

    def leave(self) -> None:
        with self.lock:
            self.members -= 1
            if self.members:
                return
        if self.has_abandoned_member:
            self.abandon()
        else:
            self.close()


class Member:
    """It has ended when the child has finished its work, or has died. `kill` ends all members."""

    def __init__(self, host: _Host, settings: Mapping[str, Any], fds: Sequence[int]) -> None:
        self._host, self._finished = host, new_eventfd()
        self.socket, far_end = new_socket_pair()
        with far_end, contextlib.ExitStack() as undo:
            undo.callback(os.close, self._finished)
            undo.callback(self.socket.close)
            send_settings(host.socket, settings, [far_end.fileno(), self._finished, *fds])
            undo.pop_all()
        host.joined += 1
        host.members += 1
        self._endings = select.epoll()
        for fd in (self._finished, host.pidfd):
            self._endings.register(fd, select.EPOLLIN)
        self.pidfd = self._endings.fileno()
        """Readable once it has ended."""
        self._had_finished = False

    def alive(self) -> bool:
        return not self._endings.closed and not wait_readable([self.pidfd], 0)

    def has_failed(self) -> bool:
        """It waits for the member's end."""
        if not self._endings.closed:
            wait_readable([self.pidfd], None)
            self._had_finished = bool(wait_readable([self._finished], 0))
        return not self._had_finished

    def how_it_ended(self) -> str:
        if not self.has_failed():
            return "was told to end"
        return "hung" if self._host.has_hung else self._host.how_it_ended()

    def note_dds_files(self) -> None:
        self._host.note_dds_files()

    def kill(self) -> None:
        self._host.has_hung |= self._host.alive()
        self._host.kill()

    def abandon(self) -> None:
        """Leave the child to finish this member's work by itself."""
        self._host.has_abandoned_member = True
        self._leave()

    def close(self, patience_s: float = 5.0) -> None:
        """Ask the child to finish this member's work, and kill it if it does not."""
        if self._endings.closed:
            return
        self.socket.shutdown(socket.SHUT_RDWR)
        if not wait_readable([self.pidfd], patience_s):
            self.note_dds_files()
            self.kill()
        self.has_failed()  # to keep the answer, which `_leave` would take away
        self._leave()

    def _leave(self) -> None:
        self.socket.close()
        self._endings.close()
        os.close(self._finished)
        self._host.leave()


def accept_member(parent: Parent) -> tuple[Parent, int] | None:
    """In the child: the next member, and the eventfd to signal when its work is finished. None at the end."""
    if not (received := receive_settings(parent.socket)):
        return None
    settings, (connection, finished, *fds) = received
    return Parent(settings, fds, socket.socket(fileno=connection), parent.pidfds), finished
