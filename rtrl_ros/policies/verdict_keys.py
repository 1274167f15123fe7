"""Keys in the terminal with which a person ends an episode."""

import contextlib
import os
import termios
import tty
from collections.abc import Callable, Iterator

from rtrl_ros.config.teleop import VERDICTS
from rtrl_ros.system.process import wait_readable

KEYS_HELP = "s for success, f for failure, d to discard"
_BY_KEY = {verdict[0]: verdict for verdict in VERDICTS}


@contextlib.contextmanager
def verdict_keys() -> Iterator[Callable[[], str]]:
    """A function that gives the verdict whose key was pressed in the block, if any. It never waits.

    Only the terminal of a job in the foreground is read, and no key needs Enter.
    """
    try:
        is_ours = os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # it is no terminal, or one that controls no job
        is_ours = os.isatty(0)
    if not is_ours:
        yield lambda: ""
        return
    settings = termios.tcgetattr(0)
    try:
        tty.setcbreak(0, termios.TCSAFLUSH)  # a key from before judges nothing
        yield _read_verdict
    finally:
        with contextlib.suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(0, termios.TCSAFLUSH, settings)


def _read_verdict() -> str:
    with contextlib.suppress(OSError):
        if wait_readable([0], 0):
            keys = os.read(0, 1024).decode(errors="ignore").partition("\x1b")[0]  # the left arrow ends in D
            return next((_BY_KEY[key] for key in keys.lower() if key in _BY_KEY), "")
    return ""
