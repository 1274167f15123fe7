"""What the interpreter and the kernel are asked for, so that a control thread runs when it should."""

import contextlib
import ctypes
import logging
import os
import platform
import struct
import sys
import threading

from rtrl_ros.config import TaskConfig

_log = logging.getLogger("rtrl_ros")
_libc, _PR_SET_TIMERSLACK = ctypes.CDLL(None), 29
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(platform.machine())  # a system call that Python lacks
SHORT_SLICE_NS, DEFAULT_SLICE_NS = 100_000, 0


def claim_cpu(config: TaskConfig, inherit: bool = False) -> None:
    """Give the calling thread the task's `priority` and `cpus`, or say why not.

    With `inherit`, threads that it starts later get the priority too.
    """
    if config.priority:
        # Round robin, since Fast DDS's threads spin on one another.
        policy = os.SCHED_RR | (0 if inherit else os.SCHED_RESET_ON_FORK)
        try:
            os.sched_setscheduler(0, policy, os.sched_param(config.priority))
        except PermissionError:
            _log.warning(
                "priority %d is not permitted, so it is not in effect: allow `rtprio` in "
                "/etc/security/limits.conf, or give a container CAP_SYS_NICE",
                config.priority,
            )
    if config.cpus:
        try:
            os.sched_setaffinity(0, config.cpus)
        except (OSError, OverflowError):
            allowed = sorted(os.sched_getaffinity(0))
            _log.warning(
                "cpus %s are not permitted, so nothing is pinned: choose from %s", config.cpus, allowed
            )


def thread_ids() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def ask_for_short_slices() -> None:
    """On a busy machine, let this process's threads run sooner after they wake. Call it once DDS is up."""
    for thread in thread_ids():
        set_slice(thread, SHORT_SLICE_NS)


def set_slice(thread: int, slice_ns: int) -> None:
    """It needs no permission, and gives no greater share of the CPU. Kernels before 6.12 ignore it."""
    with contextlib.suppress(ProcessLookupError):
        if _SCHED_SETATTR and os.sched_getscheduler(thread) == os.SCHED_OTHER:
            nice = os.getpriority(os.PRIO_PROCESS, thread)
            attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, slice_ns, 0, 0)
            _libc.syscall(_SCHED_SETATTR, thread, attributes, 0)


def _set_timer_slack(slack_ns: int) -> None:
    """Of the calling thread. 0 is its default."""
    _libc.prctl(_PR_SET_TIMERSLACK, *map(ctypes.c_ulong, (slack_ns, 0, 0, 0)))


class SwitchInterval:
    """Shortens the interpreter's switch interval while any environment's episode runs.

    Beside a busy thread, each return from a wait costs one interval: 5 ms by default.
    """

    _lock = threading.RLock()  # a signal handler may close an environment
    _holders = 0
    _original_s = 0.0

    def __init__(self, interval_s: float | None) -> None:
        self._interval_s = interval_s
        self.held = False

    def shorten(self) -> None:
        with self._lock:
            if self._interval_s and not self.held:
                if not SwitchInterval._holders:
                    SwitchInterval._original_s = sys.getswitchinterval()
                SwitchInterval._holders += 1
                sys.setswitchinterval(min(self._interval_s, sys.getswitchinterval()))
                _set_timer_slack(1)  # or the kernel adds 50 µs to this thread's wait for the GIL
            self.held = True

    def restore(self) -> None:
        with self._lock:
            if self._interval_s and self.held:
                _set_timer_slack(0)
                SwitchInterval._holders -= 1
                if not SwitchInterval._holders:
                    sys.setswitchinterval(self._original_s + 1e-9)  # it is rounded down to a microsecond
            self.held = False
