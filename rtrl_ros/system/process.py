"""Start one of our modules as a child process, and be such a child."""

import array
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtrl_ros.system import dds_files
from rtrl_ros.system.old_python import python_command

_MAX_FDS = 250

ENVIRONMENT_LOCK = threading.RLock()  # a collected environment may close inside another's start
"""Held while variables are changed for a node's start, which a child of another thread must not inherit."""


class Child:
    """`python -m module`, which calls `adopt()` to get `settings`, `fds` and its end of `socket`.

    It is started by exec, since fork is unsafe beside DDS and CUDA, and in a session of its own, so
    that Ctrl-C and Ctrl-Z never reach it. It must end when `socket` closes or one of its owners dies.
    """

    def __init__(
        self,
        module: str,
        settings: Mapping[str, Any],
        fds: Sequence[int] = (),
        *,
        env: Mapping[str, str] = {},
    ) -> None:
        self.socket, far_end = new_socket_pair()
        owners = [os.pidfd_open(os.getpid()), *_owners]
        with ENVIRONMENT_LOCK:
            inherited = dict(os.environ)
        try:
            greeting = {"settings": settings, "path": sys.path, "owners": len(owners)}
            send_settings(self.socket, greeting, [*owners, *fds])
            self._process = subprocess.Popen(
                python_command(module),
                stdin=far_end.fileno(),
                stdout=2,  # the parent's standard output may be data
                env={**inherited, "PYTHONPATH": _python_path(), "OPENBLAS_NUM_THREADS": "1", **env},
                start_new_session=True,
            )
        finally:
            os.close(owners[0])
            far_end.close()
        self.pid = self._process.pid
        self.pidfd = os.pidfd_open(self.pid)
        """Readable once the child has died."""
        self._dds_files: set[str] = set()

    def alive(self) -> bool:
        # Not Popen.poll: after a Ctrl-C inside it, its lock may stay taken, and `close` would never return.
        return self.socket.fileno() >= 0 and not wait_readable([self.pidfd], 0)

    def has_failed(self) -> bool:
        """It waits for the child's end."""
        return self._process.wait() != 0

    def how_it_ended(self) -> str:
        code = self._process.wait()
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"

    def note_dds_files(self) -> None:
        """Remember what Fast DDS would leave behind if the child were killed."""
        self._dds_files |= dds_files.held_by(self.pid)

    def kill(self) -> None:
        self._process.kill()

    def abandon(self) -> None:
        """Leave the child to end by itself."""
        self.socket.close()
        os.close(self.pidfd)
        threading.Thread(target=self._process.wait, name="rtrl reaper", daemon=True).start()

    def close(self, patience_s: float = 5.0) -> None:
        """Ask the child to end, and kill it if it does not."""
        if self.socket.fileno() < 0:
            return
        self.socket.shutdown(socket.SHUT_RDWR)  # a forked copy of the socket must not hide this
        if not wait_readable([self.pidfd], patience_s):
            self.note_dds_files()
            self.kill()
        self._process.wait()
        self.socket.close()
        os.close(self.pidfd)
        dds_files.sweep(self._dds_files)


def new_socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for end in pair:
        end.setblocking(True)  # whatever socket.setdefaulttimeout says
    return pair


def send_settings(connection: socket.socket, settings: Mapping[str, Any], fds: Sequence[int]) -> None:
    """Descriptors that are sent, not inherited, get low numbers in the child, as select() needs."""
    with open(os.memfd_create("rtrl_ros settings"), "w") as file:
        print(json.dumps(settings), file=file, flush=True)
        rights = array.array("i", [file.fileno(), *fds])
        connection.sendmsg([b"1"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], socket.MSG_NOSIGNAL)


def receive_settings(connection: socket.socket) -> tuple[dict[str, Any], list[int]] | None:
    """What `send_settings` sent, or None if the sender has hung up."""
    if not (received := socket.recv_fds(connection, 1, _MAX_FDS)[1]):
        return None
    file, *fds = received
    for fd in fds:
        os.set_inheritable(fd, False)
    settings = json.loads(os.pread(file, os.fstat(file).st_size, 0))
    os.close(file)
    return settings, fds


def warn(text: str) -> None:
    """From any process of ours. Whoever read its standard error may have gone."""
    with suppress(OSError):
        os.write(2, f"rtrl: {text}\n".encode())


def _python_path() -> str:
    """Where the child finds this very package, if that is not a place that it searches anyway."""
    home = str(Path(__file__).absolute().parents[2])
    extra = [] if home.endswith("-packages") else [home]
    return os.pathsep.join(filter(None, [*extra, os.environ.get("PYTHONPATH")]))


def wait_readable(fds: Sequence[int], timeout_s: float | None) -> list[int]:
    """Like `select`, but for descriptors of any number."""
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return [fd for fd, _ in poll.poll(None if timeout_s is None else max(timeout_s, 0) * 1e3)]


def new_eventfd() -> int:
    return os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)


def clear_eventfd(fd: int) -> int:
    """How often it had been signalled."""
    try:
        return os.eventfd_read(fd)
    except BlockingIOError:
        return 0


def signals_as_fd() -> int:
    """A descriptor that SIGTERM, SIGINT and SIGHUP make readable, which is then all that they do."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return readable


@dataclass
class Parent:
    settings: dict[str, Any]
    fds: list[int]
    socket: socket.socket
    pidfds: list[int]
    """Of the parent and of its own owners. Unlike a pipe's end, a fork cannot keep one alive."""


_owners: list[int] = []


def adopt() -> Parent:
    """In a `Child`: take over what the parent sent."""
    connection = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    greeting, fds = receive_settings(connection) or sys.exit("this module is started by rtrl_ros")
    sys.path[:] = greeting["path"]
    _owners[:] = fds[: greeting["owners"]]
    return Parent(greeting["settings"], fds[greeting["owners"] :], connection, _owners)
