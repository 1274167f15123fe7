"""Fills a sensor's ring from a bag, snapshot by snapshot, as the communicators once did from the robot."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.record.bag.message_index import Horizon, Item, MessageIndex
from rtrl_ros.ros.codec import make_decoder
from rtrl_ros.safety.task_bounds import sensor_bounds

Row = tuple[Any, int]
"""A sample, or None for one that the bag lacks, and its time on the step clock."""


class Moment(NamedTuple):
    """One snapshot, on the step clock and in the bag."""

    time_ns: int
    log_offset_ns: int
    """From the step clock to the log time, roughly."""
    horizon: Horizon
    begins: bool
    """It follows no snapshot that was replayed."""


class Named(NamedTuple):
    """The samples that one snapshot added to one recorded sensor."""

    end: int
    times_ns: list[int]
    digests: list[int]
    """0 for an event's initial value, which was no message."""


class _Ring(SharedBuffer):
    def seek(self, index: int) -> None:
        """Make `index` the next. Only a ring with no other reader can do that."""
        self._header[0] = index


class Feed(ABC):
    """A sample that the bag lacks is stood in for by the one before it, and `whole` says so."""

    def __init__(
        self, config: TaskConfig, name: str, topic: str, messages: MessageIndex, with_bounds: bool
    ) -> None:
        self.spec, self.topic, self._messages = config.sensors[name], topic, messages
        self._decoder = make_decoder(config, name)
        layout = self._decoder.layout
        ring = make_buffer(config, name, layout)
        self.buffer = _Ring(ring.shape, ring.dtype, ring.length, fd=ring.fileno())
        self.bounds = sensor_bounds(config, name, layout) if with_bounds else []
        self._initial = np.reshape(self.spec.event.initial, layout.shape) if self.spec.event else None
        self._is_camera = layout.is_image
        messages.least_kept = max(messages.least_kept, 2 * self.spec.window)

        self.end = self.latest_ns = 0
        self._real_from = 0
        """From this index on, no sample is a stand-in."""
        self._row: Any = np.zeros(layout.shape, layout.dtype)
        self._cursor: int | None = None
        """The number in the index of the last message that was taken."""
        self.breach = self.malformed = ""
        self.whole = False
        """Whether the window and all of the last snapshot's samples are real."""

    def advance(self, moment: Moment, named: Named | None) -> None:
        self.breach = ""
        first_new = self._fill(moment, named)
        self.whole = self._real_from <= min(first_new, self.end - self.spec.window)

    @abstractmethod
    def _fill(self, moment: Moment, named: Named | None) -> int:
        """Write the snapshot's samples, and return the index of the first."""

    def _find(self, digest: int, time_ns: int, moment: Moment) -> Item | None:
        return self._messages.find(digest, self._cursor, time_ns + moment.log_offset_ns, moment.horizon)

    def _decode(self, item: Item) -> Any:
        try:
            return self._decoder.decode(item.payload)
        except ValueError as error:
            self.malformed = str(error)
            return None

    def _rows(self, items: Iterable[Item], log_offset_ns: int) -> list[Row]:
        rows = ((self._decode(item), item.log_time_ns - log_offset_ns) for item in items)
        return [row for row in rows if row[0] is not None]

    def _restart(self, index: int, rows: list[Row]) -> None:
        """Go on at `index`, with `rows` before it."""
        self.end = self._real_from = max(0, index - len(rows))
        self.buffer.seek(self.end)
        self._row = next((row for row, _ in rows if row is not None), self._row)
        for row, time_ns in rows:
            self._write(row, time_ns)

    def _write(self, row: Any, time_ns: int) -> None:
        if row is None:
            row, self._real_from = self._row, self.end + 1
        self._row, self.latest_ns = row, time_ns
        self.end = self.buffer.write(row, time_ns) + 1
        for bound in self.bounds:
            if bound.is_breached(row):
                self.breach = self.breach or bound.outside


class NamedFeed(Feed):
    """Takes the very samples that the Steps name, under their own indices and times."""

    def __init__(
        self,
        config: TaskConfig,
        name: str,
        topic: str,
        messages: MessageIndex,
        with_bounds: bool,
        recorded_window: int,
    ) -> None:
        super().__init__(config, name, topic, messages, with_bounds)
        self._recorded_window = recorded_window
        # A longer window must not reach below index 0.
        self._shift = max(0, self.spec.window - recorded_window)

    def _fill(self, moment: Moment, named: Named | None) -> int:
        assert named
        start = named.end + self._shift - len(named.digests)
        if moment.begins or start != self.end:
            self._cursor = None
            self._restart(start, self._lead_in(moment, named))
        for digest, time_ns in zip(named.digests, named.times_ns, strict=True):
            if item := digest and self._find(digest, time_ns, moment):
                self._cursor = item.number
                self._write(self._decode(item), time_ns)
            else:
                self._decoder.forget()  # a merged row would keep what the lost message replaced
                self._write(None if digest else self._initial, time_ns)
        return start

    def _lead_in(self, moment: Moment, named: Named) -> list[Row]:
        """The rest of the window, before the named samples."""
        wanted = max(0, self.spec.window - len(named.digests))
        digest, time_ns = (named.digests[0], named.times_ns[0]) if named.digests else (0, moment.time_ns)
        # An event began with a window of its initial value.
        real = max(0, named.end - len(named.digests) - self._recorded_window) if self.spec.event else wanted
        real = min(real, wanted)
        item = digest and self._find(digest, time_ns, moment)
        rows = self._history(item, time_ns, real) if item else []
        rows = rows[max(0, len(rows) - real) :]
        oldest_ns = rows[0][1] if rows else time_ns
        initial, missing = [(self._initial, oldest_ns)], [(None, oldest_ns)]
        return initial * (wanted - real) + missing * (real - len(rows)) + rows

    def _history(self, item: Item, time_ns: int, wanted: int) -> list[Row]:
        """The samples before `item`. It reaches back until a merged row is complete, too."""
        reach = wanted
        while True:
            self._decoder.forget()
            rows = self._rows(
                self._messages.between(item.number - reach, item.number), item.log_time_ns - time_ns
            )
            enough = len(rows) >= wanted and (not self.spec.joints or self._decode(item) is not None)
            if enough or item.number - reach <= self._messages.start:
                return rows
            reach = 4 * reach + 4


class TopicFeed(Feed):
    """For a sensor whose samples no Step names: it takes every message up to the snapshot."""

    def _fill(self, moment: Moment, named: Named | None) -> int:
        window, first = self.spec.window, 0 if self._cursor is None else self._cursor + 1
        end, offset_ns = self._cut(moment, named, first)
        if self._is_camera:  # a Task sees no frames but its window's
            first = max(first, end - window)
        rows = self._rows(self._messages.between(first, end), offset_ns)
        self._cursor = max(first, end) - 1
        if not self.end:
            self._restart(window, [(self._initial, moment.time_ns)] * window)
        first_new = self.end
        for row, time_ns in rows:
            self._write(row, time_ns)
        return first_new

    def _cut(self, moment: Moment, named: Named | None, end: int) -> tuple[int, int]:
        """The number after the snapshot's last message, and the log time less the step time."""
        messages = self._messages
        if named and named.digests and (item := self._find(named.digests[-1], named.times_ns[-1], moment)):
            return item.number + 1, item.log_time_ns - named.times_ns[-1]
        until_ns = moment.time_ns + moment.log_offset_ns
        messages.read_until(until_ns, moment.horizon)
        end = max(end, messages.start)
        while end < messages.end and messages[end].log_time_ns <= until_ns:
            end += 1
        return end, moment.log_offset_ns
