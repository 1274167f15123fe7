"""One topic of a bag, through a sliding window in which messages are found by their digests."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from rtrl_ros.record.bag.storage import Message

_KEPT_MESSAGES, _KEPT_BYTES = 20_000, 64 << 20
# How much later than a Step another recorder may have got one of its samples.
_SLACK_NS = 2 * 10**9


@dataclass(slots=True)
class Item:
    """A message, with its number among those of its topic."""

    number: int
    place: int
    log_time_ns: int
    digests: tuple[int, ...]
    payload: bytes


class Horizon(NamedTuple):
    """Where a Step lies in the bag. Its samples lie before that, or not long after."""

    place: int
    log_time_ns: int


class MessageIndex:
    """It reads on only as far as a search needs, and forgets its oldest messages meanwhile."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._items: dict[int, Item] = {}
        self._by_digest: dict[int, list[Item]] = {}
        self._bytes = self.start = self.end = 0
        """The window holds the numbers from `start` up to `end`."""
        self.least_kept = 2
        """However large the messages are."""

    def find(self, digest: int, after: int | None, near_ns: int, horizon: Horizon) -> Item | None:
        """Of the messages with this digest, the one that follows `after`, or else the nearest in time."""
        if after is not None:
            if after + 1 == self.end:
                self._read()
            if (item := self._items.get(after + 1)) and digest in item.digests:
                return item
        self.read_until(near_ns, horizon)
        while digest not in self._by_digest and self._may_read(near_ns, horizon) and self._read():
            pass
        alike = self._by_digest.get(digest, [])
        later = bisect_left(alike, near_ns, key=attrgetter("log_time_ns"))
        nearest = alike[max(0, later - 1) : later + 1]
        return min(nearest, key=lambda item: abs(item.log_time_ns - near_ns), default=None)

    def read_until(self, time_ns: int, horizon: Horizon) -> None:
        """Until the window holds a message later than `time_ns`."""
        while not self.end or (
            self[self.end - 1].log_time_ns <= time_ns and self._may_read(time_ns, horizon)
        ):
            if not self._read():
                return

    def __getitem__(self, number: int) -> Item:
        return self._items[number]

    def between(self, start: int, end: int) -> list[Item]:
        return [self._items[number] for number in range(max(start, self.start), end)]

    def _may_read(self, near_ns: int, horizon: Horizon) -> bool:
        """Log times may jump, so they alone never decide."""
        if not self.end:
            return False
        oldest, newest, limit_ns = self[self.start], self[self.end - 1], horizon.log_time_ns + _SLACK_NS
        if self._is_full() and near_ns <= oldest.log_time_ns <= limit_ns:  # later samples would be pushed out
            return False
        return newest.place <= horizon.place or newest.log_time_ns <= limit_ns

    def _is_full(self) -> bool:
        count = self.end - self.start
        return count > self.least_kept and (count >= _KEPT_MESSAGES or self._bytes >= _KEPT_BYTES)

    def _read(self) -> bool:
        message = next(self._messages, None)
        if not message:
            return False
        while self._is_full():
            oldest = self._items.pop(self.start)
            self.start, self._bytes = self.start + 1, self._bytes - len(oldest.payload)
            for digest in oldest.digests:
                self._by_digest[digest].pop(0)
                if not self._by_digest[digest]:
                    del self._by_digest[digest]
        _, place, time_ns, payload = message
        item = self._items[self.end] = Item(self.end, place, time_ns, _digests(payload), payload)
        for digest in item.digests:
            self._by_digest.setdefault(digest, []).append(item)
        self.end, self._bytes = self.end + 1, self._bytes + len(payload)
        return True


def _digests(payload: bytes) -> tuple[int, ...]:
    """Between processes DDS pads a message to four bytes. A recorder inside the driver's gets it bare."""
    digest, padding = xxh3_64_intdigest(payload), -len(payload) % 4
    return (digest, xxh3_64_intdigest(payload + bytes(padding))) if padding else (digest,)
