"""The recorder's process: it empties the queues into a bag. `client` starts it."""

import contextlib
import errno
import os
import time
from pathlib import Path

from rtrl_ros.ipc.channel import Channel, PeerEnded, channel_to_parent
from rtrl_ros.ipc.message_queue import MessageQueue
from rtrl_ros.record.bag.lock import locked
from rtrl_ros.record.bag.metadata import write_metadata
from rtrl_ros.record.bag.reader import METADATA, Bag
from rtrl_ros.record.bag.repair import finish_files
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.record.bag.writer import DiskFull
from rtrl_ros.record.recorder.client import FINISH, READY
from rtrl_ros.record.recorder.session import RecordingSession
from rtrl_ros.system.process import Parent, signals_as_fd, wait_readable

_ROUND_S = 0.2
_LINGER_S = 0.5  # after the agent's death, the communicators still send the stop


def _follow(session: RecordingSession, channel: Channel, signals: int) -> None:
    """Until told to finish, or until a little after a signal or an owner's death."""
    with contextlib.suppress(PeerEnded):
        while not wait_readable([signals], 0):
            message = channel.receive(_ROUND_S)
            session.drain()
            if message == (FINISH,):
                return
            if message:
                channel.send(READY)
    end_s = time.monotonic() + _LINGER_S
    while time.monotonic() < end_s:
        time.sleep(_ROUND_S)
        session.drain()


def _record(parent: Parent, channel: Channel, folder: Path, signals: int) -> None:
    folder.mkdir(parents=True, exist_ok=parent.settings["resume"])
    with locked(folder, wait=True):  # the recorder before this one may still be finishing
        earlier = Bag(folder) if any(folder.glob("*.mcap")) else None
        if earlier and finish_files(earlier):
            write_metadata(folder)
        session = None
        try:
            session = RecordingSession(parent.settings, [MessageQueue(fd=fd) for fd in parent.fds], earlier)
            (folder / METADATA).unlink(missing_ok=True)
            channel.send(READY)
            try:
                _follow(session, channel, signals)
            except DiskFull:
                session.give_up()
                raise
            session.finish()
        finally:
            if not (earlier or (session and session.has_robot_time)):
                _remove_unused(folder)


def _remove_unused(folder: Path) -> None:
    """No robot ever spoke, so the next try may have the name."""
    for name in (f"{folder.name}_0.mcap", METADATA):
        (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # somebody else has put a file there
        folder.rmdir()


def _explain(error: OSError | BagError, folder: Path) -> str:
    if isinstance(error, FileExistsError):
        return f"{folder} exists already, and a recording never overwrites: name a new folder"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"cannot record to {folder}: the disk is full. Make room, then `rtrl repair` the bag"
    return f"cannot record to {folder}: {error}"


def main() -> None:
    signals = signals_as_fd()
    with channel_to_parent() as (parent, channel):
        with contextlib.suppress(PermissionError):  # a sandbox may forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # its waking interrupts nobody
        os.nice(5)
        folder = Path(parent.settings["record"]["path"])
        try:
            _record(parent, channel, folder, signals)
        except (OSError, BagError) as error:
            raise OSError(_explain(error, folder)) from error


if __name__ == "__main__":
    main()
