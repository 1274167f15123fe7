"""When a sample was measured, judged by its stamp, with no need for two clocks to agree."""

from rtrl_ros.core.clock import ns

# A clock may run slow by one part in this many. NTP slews by at most one in 2,000.
_DRIFT = 500
# No queue hands out older data than it already has, so a step back of this much is a clock that was set.
_REWIND_NS = ns(0.1)
# Stamps that go round and round must not pass for that.
_BETWEEN_REWINDS_NS = ns(2)


class Stamps:
    """The sample that was quickest so far counts as new. Any other is older by as much as it took longer."""

    def __init__(self) -> None:
        self.stamp_ns = self._measured_ns = self._next_rewind_ns = 0
        self._was_rewound = False

    @property
    def offset_ns(self) -> int | None:
        """The stamps' clock less that of the arrivals."""
        return self.stamp_ns - self._measured_ns if self.stamp_ns else None

    def lag_ns(self, stamp_ns: int, arrival_ns: int) -> int:
        """How old the sample with this stamp was when it arrived."""
        step_ns, is_first = stamp_ns - self.stamp_ns, not self.stamp_ns
        measured_ns = self._measured_ns + step_ns
        if step_ns < -_REWIND_NS:
            self._was_rewound = True
        elif step_ns > 0:
            measured_ns += step_ns // _DRIFT
            if self._was_rewound and arrival_ns >= self._next_rewind_ns:
                self._was_rewound, self._next_rewind_ns = False, arrival_ns + _BETWEEN_REWINDS_NS
                measured_ns = arrival_ns
        if is_first or measured_ns > arrival_ns:
            measured_ns = arrival_ns
        self.stamp_ns, self._measured_ns = stamp_ns, measured_ns
        return arrival_ns - measured_ns
