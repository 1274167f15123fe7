"""Waiting for a condition. It needs no ROS."""

import time


def wait_for(condition, timeout_s=20.0, poll_s=0.005):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(poll_s)
    return result
