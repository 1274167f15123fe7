"""A container's main process. When that ends, Linux kills all the others, those that stop the robot too."""

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

_MARK = "RTRL_EXEC"
_LONGEST_WAIT_S = 120.0  # a stop is offered for a minute, and a bag may take longer to finish
_POLL_S = 0.05
_PASSED_ON = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_PR_SET_PDEATHSIG, _SI_KERNEL = 1, 0x80


def run_and_outlive(command: Sequence[str]) -> int:
    """Run it, pass signals on, and wait for our own processes that it leaves. Returns its status."""
    awaited, token = {signal.SIGCHLD, *_PASSED_ON}, secrets.token_hex(8)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    prctl = ctypes.CDLL(None).prctl

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))  # it must not drive on if we are killed
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    child = subprocess.Popen(command, env={**os.environ, _MARK: token}, close_fds=False, preexec_fn=in_child)
    while (status := _reap().get(child.pid)) is None:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo in _PASSED_ON and received.si_code != _SI_KERNEL:  # a terminal tells us both
            os.kill(child.pid, received.si_signo)
    child.returncode = status
    deadline_s = time.monotonic() + _LONGEST_WAIT_S
    while _is_any_left(f"{_MARK}={token}".encode()):
        if time.monotonic() > deadline_s:
            print(f"rtrl: some of its processes have not ended in {_LONGEST_WAIT_S:g} s", file=sys.stderr)
            break
        time.sleep(_POLL_S)
    return status if status >= 0 else 128 - status


def _reap() -> dict[int, int]:
    """The status of each child that has ended. The main process inherits all orphans."""
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses


def _is_any_left(mark: bytes) -> bool:
    """Only ours count: a driver that the script has started in the background may never end."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if (
                b"\0rtrl_ros." in (process / "cmdline").read_bytes()
                and mark in (process / "environ").read_bytes()
            ):
                return True
    return False
