"""The waits of a reset, on a handed clock."""

import pytest
from hand_robot import robot

from rtrl_ros import RobotFault
from rtrl_ros.core.clock import ns
from rtrl_ros.safety.reset import ResetSequence


class FoundLate(ResetSequence):
    def _reset_robot(self):
        began = self._seconds()
        yield from self._sleep(9)
        yield from self._fresh_windows(began)


def test_waits_that_share_a_time_out_report_their_whole_time():
    r, now_s = robot(), 100.0
    reset = FoundLate(r.config, r.supervisor, lambda: ns(now_s), lambda: now_s)
    with pytest.raises(RobotFault, match=r"'arm'.* is silent.*\(waited 10\.5 s\)"):
        for _ in reset.prepare():
            now_s += 0.5
