"""How the learner keeps out of the control processes' way."""

import contextlib
import os
from pathlib import Path

_LOWEST = 19
_SESSION_NICE = 10  # a tenth of a control process's weight; at 19, any busy program would starve the learner


def yield_the_cpu() -> None:
    """From now on, this process has the lowest priority."""
    for thread in map(int, os.listdir("/proc/self/task")):
        with contextlib.suppress(OSError):  # it may have ended
            os.setpriority(os.PRIO_PROCESS, thread, _LOWEST)
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    set_session_nice(os.getpid(), _SESSION_NICE)


def set_session_nice(pid: int, nice: int) -> None:
    """Many kernels share the CPU out by session first, and a thread's priority counts only within its own."""
    with contextlib.suppress(OSError):  # this kernel does not
        Path(f"/proc/{pid}/autogroup").write_text(str(nice))
