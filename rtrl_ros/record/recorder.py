"""The recorder's process: it empties the journals into a bag. `ros/recording.py` starts it."""

import contextlib
import errno
import json
import os
import shutil
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any

from rich.filesize import decimal
from std_msgs.msg import String

from rtrl_ros.journal import Journal
from rtrl_ros.process import Parent, adopt, wait_readable
from rtrl_ros.record import folder as bag_folder
from rtrl_ros.record.bag import METADATA, STEP_TYPE, STRING_TYPE, Bag, file_number
from rtrl_ros.record.definitions import definition, type_hash
from rtrl_ros.record.frames import HeldFrames
from rtrl_ros.record.storage import BagError, Topic
from rtrl_ros.record.writer import BagWriter, DiskFull
from rtrl_ros.ros.codec import serialize
from rtrl_ros.ros.recording import FINISH, READY
from rtrl_ros.ros.steps import EVENTS, serialize_step
from rtrl_ros.ros.tap import Label
from rtrl_ros.step_record import StepRecord

_ROUND_S = 0.2
_LINGER_S = 0.5  # after the agent's death, the communicators still send the stop
_FORECAST_AFTER_S, _WARNING_INTERVAL_S = 1.0, 10.0


class Recorder:
    def __init__(self, settings: dict[str, Any], journals: list[Journal], earlier: Bag | None) -> None:
        record = settings["record"]
        self._folder, self._journals = Path(record["path"]), journals
        self._sensor_topics = settings["sensor_topics"]
        self._run = json.loads(settings["description"])["run"]
        # A topic keeps its first QoS in every file: the metadata has room for only one.
        self._topics = dict(earlier.topics) if earlier else {}
        self._by_label: dict[bytes, Topic] = {}
        self._step_topic = self._topic(Label(settings["step_topic"], STEP_TYPE))
        namespace = settings["task_topic"].rpartition("/rtrl/")[0]
        self._events_topic = self._topic(Label(f"{namespace}/{EVENTS}", STRING_TYPE))
        self._has_cameras = bool(settings["cameras"])
        self._held = {name: HeldFrames() for name in settings["cameras"] if record["frames"] == "observed"}

        number = file_number(earlier.files[-1].path) + 1 if earlier else 0
        self._writer = BagWriter(self._folder, number, record["compression"], record["split_mb"] * 1e6)
        self._time_ns = time.time_ns() if settings["wall_clock"] else 0
        self._write_text(
            self._topic(Label(settings["task_topic"], STRING_TYPE, latched=True)), settings["description"]
        )
        self._writer.flush()
        self._first_step: tuple[float, int] | None = None
        self._has_forecast, self._warned_s = False, -_WARNING_INTERVAL_S

    @property
    def has_robot_time(self) -> bool:
        return bool(self._first_step) or any(name in self._topics for name in self._sensor_topics.values())

    def drain(self) -> None:
        steps = self._journals[0].read()  # first: every sample that these name is then in the other journals
        for journal in self._journals[1:]:
            for label, time_ns, payload in journal.read():
                if label not in self._by_label:
                    self._by_label[label] = self._topic(Label.unpack(label))
                topic, self._time_ns = self._by_label[label], time_ns
                if topic.name in self._held:
                    self._held[topic.name].add(time_ns, payload)
                else:
                    self._writer.write(topic, time_ns, payload)
        for _, _, packed in steps:
            self._write_step(StepRecord.unpack(packed))
        for frames in self._held.values():
            frames.trim()
        if dropped := sum(journal.take_drops() for journal in self._journals):
            self._note_drops(dropped, "too slow")
        self._writer.flush()
        self._forecast(_FORECAST_AFTER_S)

    def finish(self) -> None:
        self._forecast(0.0)
        self._writer.finish()
        bag_folder.write_metadata(self._folder)

    def give_up(self) -> None:
        """Finish on a full disk, with a count of what did not fit."""
        unwritten = sum(journal.take_drops() + sum(1 for _ in journal.read()) for journal in self._journals)
        self._writer.use_reserve()
        self._note_drops(1 + unwritten, "full")
        self.finish()

    def _write_step(self, record: StepRecord) -> None:
        for name, frames in self._held.items():
            sensors = [index for index, topic in enumerate(self._sensor_topics.values()) if topic == name]
            digests = b"".join(look.sensors[index].digests for look in record.looks for index in sensors)
            for time_ns, payload in frames.observed(digests):
                self._writer.write(self._topics[name], time_ns, payload)
        step = serialize_step(record, self._run, self._sensor_topics)
        self._writer.write(self._step_topic, record.ros_time_ns, step)
        self._first_step = self._first_step or (time.monotonic() - _ROUND_S, self._writer.size)

    def _write_text(self, topic: Topic, text: str) -> None:
        self._writer.write(topic, self._time_ns, serialize(String(data=text)))

    def _topic(self, label: Label) -> Topic:
        name, kind = label.topic, label.type_name
        if name not in self._topics:
            encoding, text = definition(kind)
            qos = bag_folder.qos_text(label.reliable, label.latched)
            self._topics[name] = Topic(name, kind, qos, type_hash(kind), encoding, text)
        return self._topics[name]

    def _note_drops(self, count: int, disk: str) -> None:
        text = f"{count} messages were dropped, since the disk is {disk}"
        self._write_text(self._events_topic, f"drop: {text}")
        if time.monotonic() - self._warned_s > _WARNING_INTERVAL_S:
            self._warned_s = time.monotonic()
            self._tell(text)

    def _forecast(self, after_s: float) -> None:
        if self._has_forecast or not self._first_step:
            return
        since_s, since_bytes = self._first_step
        if (elapsed_s := time.monotonic() - since_s) >= after_s:
            self._has_forecast = True
            rate = max(self._writer.size - since_bytes, 1) / elapsed_s
            free = shutil.disk_usage(self._folder).free
            self._tell(f"at {decimal(int(rate))}/s the disk's {decimal(free)} will last {_span(free / rate)}")

    def _tell(self, text: str) -> None:
        if self._has_cameras and not self._held:
            text += ". For less, give `record` the keys `compression: zstd` or `frames: observed`"
        with contextlib.suppress(OSError):  # the terminal may have gone with the agent
            os.write(sys.stderr.fileno(), os.fsencode(f"recording to {self._folder}: {text}\n"))


def _span(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds / size:.0f} {name}"


def _follow(recorder: Recorder, parent: Parent, signals: int) -> None:
    """Until told to finish, or until a little after a signal or an owner's death."""
    link = parent.socket.fileno()
    while True:
        ready = wait_readable([link, signals, *parent.pidfds], _ROUND_S)
        word = b""
        with contextlib.suppress(ConnectionResetError):
            word = parent.socket.recv(64) if link in ready else b""
        recorder.drain()
        if word == FINISH:
            return
        if ready and not word:
            break
    end_s = time.monotonic() + _LINGER_S
    while time.monotonic() < end_s:
        time.sleep(_ROUND_S)
        recorder.drain()


def _record(parent: Parent, folder: Path, signals: int) -> None:
    folder.mkdir(parents=True, exist_ok=parent.settings["resume"])
    with bag_folder.locked(folder, wait=True):  # the recorder before this one may still be finishing
        earlier = Bag(folder) if any(folder.glob("*.mcap")) else None
        if earlier and bag_folder.finish_files(earlier):
            bag_folder.write_metadata(folder)
        recorder = None
        try:
            recorder = Recorder(parent.settings, [Journal(fd=fd) for fd in parent.fds], earlier)
            (folder / METADATA).unlink(missing_ok=True)
            _send(parent, READY)
            try:
                _follow(recorder, parent, signals)
            except DiskFull:
                recorder.give_up()
                raise
            recorder.finish()
        finally:
            if not (earlier or (recorder and recorder.has_robot_time)):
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


def _send(parent: Parent, words: bytes) -> None:
    with contextlib.suppress(OSError):  # it has died
        parent.socket.send(words, socket.MSG_NOSIGNAL)


def main() -> None:
    signals, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    parent = adopt()
    with contextlib.suppress(PermissionError):  # a sandbox may forbid it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # its waking interrupts nobody
    os.nice(5)
    folder = Path(parent.settings["record"]["path"])
    try:
        _record(parent, folder, signals)
    except (OSError, BagError) as error:
        _send(parent, _explain(error, folder).encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    main()
