"""One writer at a time in a bag's folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rtrl_ros.record.bag.storage import BagError


@contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    """Held by whoever writes in the folder."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BagError(f"{folder} is still being recorded") from None
        yield
    finally:
        os.close(fd)
