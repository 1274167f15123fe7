"""Remove what Fast DDS leaves in /dev/shm when a process of ours is killed."""

import contextlib
import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

SHM = Path("/dev/shm")


def held_by(pid: int) -> set[str]:
    """The lock files of the segments and ports that a live process owns."""
    names = set()
    with contextlib.suppress(OSError):
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                target = fd.readlink()
                if target.parent == SHM and target.match("fast*_[es]l"):
                    names.add(target.name)
    return names


def sweep(lock_files: Iterable[str]) -> None:
    """Delete each segment or port whose lock nobody holds, which is Fast DDS's own test for a dead one."""
    for lock in lock_files:
        name = lock[: -len("_el")]
        with contextlib.suppress(OSError), (SHM / lock).open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for leftover in (name, f"sem.{name}_mutex", lock):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(SHM / leftover)
