"""One line on standard error that shows how a command is getting on."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

ERASE_LINE = "\r\x1b[K"

_Item = TypeVar("_Item")
_REDRAW_S = 0.2


class ProgressLine:
    """A terminal has it redrawn in place. A file or a pipe gets a new line every `log_interval_s`.

    Not rich's live display: its thread would compete with the control loop, and it hides the cursor, which
    a killed process cannot bring back.
    """

    def __init__(self, log_interval_s: float = math.inf) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval_s = _REDRAW_S if self._on_terminal else log_interval_s
        self._shown_at_s = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._shown_at_s >= self._interval_s

    def show(self, text: str) -> None:
        self._shown_at_s = time.monotonic()
        with contextlib.suppress(OSError):  # the terminal has gone, and the work goes on
            if self._on_terminal:  # the cursor stays at the left, where other messages then begin
                text = text[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
                print(ERASE_LINE + text, end="\r", file=sys.stderr, flush=True)
            else:
                print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._on_terminal:
            self.show("")


def counted(items: Iterable[_Item], what: str) -> Iterator[_Item]:
    """Shows on a terminal how many have passed."""
    with contextlib.closing(ProgressLine()) as line:
        for count, item in enumerate(items):
            if line.due:
                line.show(f"{count} {what}")
            yield item
