"""The back end for a robot that is a bag: each call answers with the next recorded snapshot."""

from collections.abc import Mapping, Sequence

from rtrl_ros.core.backend import Prefetch, Snapshot
from rtrl_ros.ipc.buffer import SharedBuffer
from rtrl_ros.record.bag.message_index import Horizon
from rtrl_ros.record.bag.runs import Entry
from rtrl_ros.record.replay.feeds import Feed, Moment, Named

_SAME_CLOCK_NS = 10**9


class EndlessReset(Exception):
    """A Task's reset waits for something that the robot did not do."""


class BagBackend:
    """`feeds` gives each sensor's, with the index of the recorded sensor that marks its snapshots.

    A reset may ask for `spare_snapshots` more than were recorded. With `own_bounds`, the feeds say when a
    bound is left, and not the Steps.
    """

    wants_steps = False

    def __init__(
        self, feeds: Mapping[str, tuple[Feed, int | None]], spare_snapshots: int, own_bounds: bool
    ) -> None:
        self._feeds, self.spare_snapshots, self._own_bounds = (
            list(feeds.values()),
            spare_snapshots,
            own_bounds,
        )
        self.buffers: Mapping[str, SharedBuffer] = {name: feed.buffer for name, (feed, _) in feeds.items()}
        self._snapshot = Snapshot(0, 0, (), (), ())

    def load(self, entry: Entry, begins: bool) -> None:
        """The Step that the next calls are answered from. With `begins` it follows no other."""
        self._step, self._begins = entry.step, begins
        self._next, self._taken = 0, [0] * len(entry.step.samples)
        self._times_ns = entry.step.look_times.tolist()
        self._horizon = Horizon(entry.place, entry.log_time_ns)
        stamp = entry.step.header.stamp
        self._stamp_ns = stamp.sec * 10**9 + stamp.nanosec
        # Another recorder gets a Step a little late, and may be on another clock altogether.
        same_clock = abs(entry.log_time_ns - self._stamp_ns) < _SAME_CLOCK_NS
        self._log_offset_ns = (self._stamp_ns if same_clock else entry.log_time_ns) - self._times_ns[-1]

    def prepare(self, seed: int, wait_for_person: bool = False) -> Snapshot:
        self._advance()
        return self._snapshot

    def begin(self, refresh: bool) -> Snapshot:
        while self._next < len(self._times_ns):
            self._advance()
        return self._snapshot

    def wait(self, prefetch: Prefetch) -> Snapshot:
        """A reset that has changed may ask for more snapshots than there are: it sees the last again."""
        if self._next < len(self._times_ns):
            self._advance()
        else:
            self._next += 1
            if self._next > len(self._times_ns) + self.spare_snapshots:
                raise EndlessReset
        return self._snapshot

    def peek(self) -> Snapshot:
        """What an action saw after a pause: the last snapshot before the one that ends the step."""
        while self._next < len(self._times_ns) - 1:
            self._advance()
        return self._snapshot

    def _advance(self) -> None:
        step, number = self._step, self._next
        self._next += 1
        named = [self._named(index, number) for index in range(len(step.samples))]
        moment = Moment(
            self._times_ns[number], self._log_offset_ns, self._horizon, self._begins and not number
        )
        for feed, recorded in self._feeds:
            feed.advance(moment, None if recorded is None else named[recorded])

        size = len(step.applied)
        self._snapshot = Snapshot(
            moment.time_ns,
            self._stamp_ns,
            [feed.end for feed, _ in self._feeds],
            [feed.latest_ns for feed, _ in self._feeds],
            step.look_applied[number * size : (number + 1) * size].tolist(),
            stalled=step.stalled,
            takeover=step.takeover,
            breach=self._breach(),
        )

    def _named(self, sensor: int, snapshot: int) -> Named:
        samples, start = self._step.samples[sensor], self._taken[sensor]
        end = self._taken[sensor] = start + int(samples.counts[snapshot])
        times_ns, digests = samples.times[start:end], samples.digests[start:end]
        return Named(int(samples.ends[snapshot]), times_ns.tolist(), digests.tolist())

    def _breach(self) -> str:
        if self._begins:
            return ""
        if self._own_bounds:
            return next((feed.breach for feed, _ in self._feeds if feed.breach), "")
        kind, _, bound = self._step.cause.partition(": ")
        return bound if kind == "bounds" else ""

    def send(self, values: Sequence[float]) -> None:
        """What was sent is history."""

    def stop(self) -> None:
        pass

    def end_episode(self) -> None:
        pass

    def interrupt(self) -> None:
        pass

    def clear_interrupt(self) -> None:
        pass

    def report(self, step: bytes) -> None:
        pass

    def flush(self) -> None:
        pass

    def close(self) -> None:
        for buffer in self.buffers.values():
            buffer.close()
