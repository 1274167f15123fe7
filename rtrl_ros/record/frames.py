"""Holds camera frames back until a Step says whether they were observed."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

_HELD_BYTES = 128 << 20


class HeldFrames:
    """Of one topic. While no Step comes, the oldest are let go."""

    def __init__(self) -> None:
        self._frames: deque[tuple[int, int, bytes]] = deque()
        self._bytes = 0

    def add(self, time_ns: int, payload: bytes) -> None:
        self._frames.append((xxh3_64_intdigest(payload), time_ns, payload))
        self._bytes += len(payload)

    def observed(self, digests: bytes) -> Iterator[tuple[int, bytes]]:
        """Take out the frames that a Step names, and let go of the older ones."""
        named = set(np.frombuffer(digests, np.uint64).tolist())
        named &= {frame[0] for frame in self._frames}  # an earlier Step may have taken some
        while named:
            digest, frame = self._frames[0][0], self._take()
            if digest in named:
                named.remove(digest)
                yield frame

    def trim(self) -> None:
        while self._bytes > _HELD_BYTES and len(self._frames) > 1:
            self._take()

    def _take(self) -> tuple[int, bytes]:
        _, time_ns, payload = self._frames.popleft()
        self._bytes -= len(payload)
        return time_ns, payload
