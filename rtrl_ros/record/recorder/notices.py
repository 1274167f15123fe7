"""What the recorder tells the user, on standard error."""

import contextlib
import os
import shutil
import sys
import time
from pathlib import Path

from rich.filesize import decimal

_WARNING_INTERVAL_S = 10.0


class Notices:
    """Each is one line, which ends with the `advice` if there is any."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._quiet_until_s: dict[str, float] = {}

    def forecast(self, bytes_per_s: float, advice: str) -> None:
        free = shutil.disk_usage(self._folder).free
        rate, span = decimal(int(bytes_per_s)), _span(free / bytes_per_s)
        self._tell(f"at {rate}/s the disk's {decimal(free)} will last {span}", advice)

    def warn_of_drops(self, count: int, why: str, advice: str) -> None:
        """Not too often for one reason: the bag has every one."""
        if (now_s := time.monotonic()) >= self._quiet_until_s.get(why, 0.0):
            self._quiet_until_s[why] = now_s + _WARNING_INTERVAL_S
            self._tell(f"{count} messages {why}", advice)

    def _tell(self, text: str, advice: str) -> None:
        line = f"recording to {self._folder}: {text}. {advice}".rstrip()
        with contextlib.suppress(OSError):  # the terminal may have gone with the agent
            os.write(sys.stderr.fileno(), os.fsencode(f"{line}\n"))


def _span(seconds: float) -> str:
    for unit, unit_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds:.0f} s"
