"""Turns what the queues hold into the messages of a bag."""

import json
import time
from array import array
from collections import Counter
from pathlib import Path
from typing import Any

from std_msgs.msg import String

from rtrl_ros.core.step_record import StepRecord
from rtrl_ros.ipc.message_queue import MessageQueue
from rtrl_ros.record.bag.definitions import definition, type_hash
from rtrl_ros.record.bag.metadata import qos_text, write_metadata
from rtrl_ros.record.bag.reader import STEP_TYPE, STRING_TYPE, Bag, file_number
from rtrl_ros.record.bag.storage import Topic
from rtrl_ros.record.bag.writer import BagWriter
from rtrl_ros.record.recorder.frames import HeldFrames, Thinning
from rtrl_ros.record.recorder.notices import Notices
from rtrl_ros.ros.capture import LOST, Label
from rtrl_ros.ros.codec import serialize
from rtrl_ros.ros.steps import EVENTS, serialize_step

_FORECAST_AFTER_S = 1.0
_MOST_UNDATED_BYTES = 128 << 20
_FEWER_FRAMES = "For less, give `record` the keys `compression: zstd` or `frames: observed`"


class RecordingSession:
    """Begins a new file, after those of the `earlier` recorders. The `settings` are a `Recording`'s."""

    def __init__(self, settings: dict[str, Any], queues: list[MessageQueue], earlier: Bag | None) -> None:
        record, cameras = settings["record"], settings["cameras"]
        self._folder, self._queues = Path(record["path"]), queues
        self._sensor_topics = settings["sensor_topics"]
        self._run = json.loads(settings["description"])["run"]
        self._held = {name: HeldFrames() for name in cameras if record["frames"] == "observed"}
        self._thinning = Thinning(record["thin_after_mb"])
        self._notices = Notices(self._folder)
        self._how_to_write_less = _FEWER_FRAMES if cameras and not self._held else ""

        # A topic keeps its first QoS in every file: the metadata has room for only one.
        self._topics = dict(earlier.topics) if earlier else {}
        self._by_label: dict[bytes, Topic] = {}
        self._step_topic = self._topic(Label(settings["step_topic"], STEP_TYPE))
        namespace = settings["task_topic"].rpartition("/rtrl/")[0]
        self._events_topic = self._topic(Label(f"{namespace}/{EVENTS}", STRING_TYPE))

        number = file_number(earlier.files[-1].path) + 1 if earlier else 0
        self._writer = BagWriter(self._folder, number, record["compression"], record["split_mb"] * 1e6)
        self._time_ns = time.time_ns() if settings["wall_clock"] else 0
        """Of the latest message."""
        self._undated: list[tuple[Topic, bytes]] = []
        self._undated_bytes = 0
        task_topic = self._topic(Label(settings["task_topic"], STRING_TYPE, latched=True))
        description = serialize(String(data=settings["description"]))
        self._write(task_topic, self._time_ns, description)
        self._writer.preamble.append((task_topic, description))  # so that any file can be read alone
        self._writer.flush()

        self._has_steps = self._has_forecast = False
        self._before_steps = time.monotonic(), self._writer.size
        """When the last drain without a Step ended, and the bag's size then."""

    @property
    def has_robot_time(self) -> bool:
        return self._has_steps or any(name in self._topics for name in self._sensor_topics.values())

    def drain(self) -> None:
        step_queue, *message_queues = self._queues
        steps = step_queue.read()  # first: every sample that these name is then in the other queues
        for queue in message_queues:
            self._write_messages(queue)
        for _, _, packed in steps:
            self._write_step(StepRecord.unpack(packed))
        for frames in self._held.values():
            frames.trim()
        if dropped := sum(queue.take_drops() for queue in self._queues):
            self._note_drops(dropped, "were dropped, since the disk is too slow", self._how_to_write_less)
        self._writer.flush()
        if self._has_steps:
            self._forecast(_FORECAST_AFTER_S)
        else:
            self._before_steps = time.monotonic(), self._writer.size

    def finish(self) -> None:
        self._write_undated()
        if self._has_steps:
            self._forecast(after_s=0.0)
        self._writer.finish()
        write_metadata(self._folder)

    def give_up(self) -> None:
        """Finish on a full disk, with a count of what did not fit."""
        unwritten = sum(queue.take_drops() + queue.discard() for queue in self._queues)
        self._writer.use_reserve()
        self._note_drops(1 + unwritten, "were dropped, since the disk is full", self._how_to_write_less)
        self.finish()

    def _write_messages(self, queue: MessageQueue) -> None:
        lost = Counter[str]()
        for label, time_ns, payload in queue.read():
            if label == LOST:
                count, name = payload.decode().split()
                lost[name] += int(count)
                continue
            if label not in self._by_label:
                self._by_label[label] = self._topic(Label.unpack(label))
            topic = self._by_label[label]
            if topic.name in self._held:
                self._held[topic.name].add(time_ns, payload)
            else:
                self._write(topic, time_ns, payload)
        for name, total in lost.items():
            why = f"of {name} were lost in DDS, before they reached rtrl_ros"
            self._note_drops(total, why, "A reliable publisher with a deep queue loses fewest")

    def _write_observed(self, name: str, record: StepRecord) -> None:
        sensors = [index for index, topic in enumerate(self._sensor_topics.values()) if topic == name]
        digests = b"".join(
            snapshot.sensors[index].digests for snapshot in record.snapshots for index in sensors
        )
        frames, missed = self._held[name].observed(set(array("Q", digests)))
        for frame in self._thinning.kept(record.episode, frames):
            self._write(self._topics[name], frame.time_ns, frame.payload)
        if missed:
            why = f"of {name} were observed too long before their Step, as in a long reset"
            self._note_drops(missed, why, "`frames: all` keeps them")

    def _write_step(self, record: StepRecord) -> None:
        for name in self._held:
            self._write_observed(name, record)
        self._write_undated()
        step = serialize_step(record, self._run, self._sensor_topics)
        self._writer.write(self._step_topic, record.ros_time_ns, step)
        self._has_steps = True

    def _write(self, topic: Topic, time_ns: int, payload: bytes) -> None:
        """Until a simulator's clock is heard the time is 0, and a player would wait from there on.

        So such a message gets the time of the one before it, or waits for the first that has one.
        """
        self._time_ns = time_ns or self._time_ns
        if self._time_ns or self._undated_bytes > _MOST_UNDATED_BYTES:
            self._write_undated()
            self._writer.write(topic, self._time_ns, payload)
        else:
            self._undated.append((topic, payload))
            self._undated_bytes += len(payload)

    def _write_undated(self) -> None:
        if self._undated:
            undated, self._undated = self._undated, []
            for topic, payload in undated:
                self._writer.write(topic, self._time_ns, payload)

    def _topic(self, label: Label) -> Topic:
        name, kind = label.topic, label.type_name
        if name not in self._topics:
            qos = qos_text(label.reliable, label.latched)
            self._topics[name] = Topic(name, kind, qos, type_hash(kind), *definition(kind))
        return self._topics[name]

    def _note_drops(self, count: int, why: str, advice: str) -> None:
        event = String(data=f"drop: {count} messages {why}")
        self._write(self._events_topic, self._time_ns, serialize(event))
        self._notices.warn_of_drops(count, why, advice)

    def _forecast(self, after_s: float) -> None:
        since_s, since_bytes = self._before_steps
        elapsed_s = time.monotonic() - since_s
        if not self._has_forecast and elapsed_s >= after_s:
            self._has_forecast = True
            self._notices.forecast(
                max(self._writer.size - since_bytes, 1) / elapsed_s, self._how_to_write_less
            )
