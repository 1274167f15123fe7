"""Holds camera frames back until a Step says whether they were observed."""

import math
from collections import deque
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

_HELD_BYTES = 128 << 20
_REMEMBERED_FRAMES = 100_000
_THINNED_EPISODES = 100


class Frame(NamedTuple):
    digest: int
    time_ns: int
    payload: bytes


class HeldFrames:
    """Of one topic. While no Step comes, the oldest are let go."""

    def __init__(self) -> None:
        self._frames: deque[Frame] = deque()
        self._bytes = 0
        self._let_go: deque[int] = deque(maxlen=_REMEMBERED_FRAMES)

    def add(self, time_ns: int, payload: bytes) -> None:
        self._frames.append(Frame(xxh3_64_intdigest(payload), time_ns, payload))
        self._bytes += len(payload)

    def observed(self, digests: set[int]) -> tuple[list[Frame], int]:
        """Take out the frames that a Step names, and forget older ones. Also count those let go too soon."""
        held = digests & {frame.digest for frame in self._frames}  # an earlier Step may have taken some
        missed = len((digests - held).intersection(self._let_go))
        self._let_go.clear()
        frames = []
        while held:
            if (frame := self._take()).digest in held:
                held.remove(frame.digest)
                frames.append(frame)
        return frames, missed

    def trim(self) -> None:
        while self._bytes > _HELD_BYTES and len(self._frames) > 1:
            self._let_go.append(self._take().digest)

    def _take(self) -> Frame:
        frame = self._frames.popleft()
        self._bytes -= len(frame.payload)
        return frame


class Thinning:
    """After `after_mb` of frames, few episodes keep theirs. An episode keeps all or none."""

    def __init__(self, after_mb: float | None) -> None:
        self._left_bytes = math.inf if after_mb is None else after_mb * 1e6
        self._episode, self._keeps = -1, True

    def kept(self, episode: int, frames: list[Frame]) -> list[Frame]:
        if episode != self._episode:
            self._episode, self._keeps = episode, self._left_bytes > 0 or not episode % _THINNED_EPISODES
        self._left_bytes -= sum(len(frame.payload) for frame in frames)
        return frames if self._keeps else []
