"""Waiting for a condition. It needs no ROS."""

import time

import psutil


def wait_for(condition, timeout_s=20.0, poll_s=0.005):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(poll_s)
    return result


def has_ended(process):
    """Of a `psutil.Process`. An orphan may stay a zombie, where nothing reaps it.

    It shows as one once its main thread is gone, but its files and locks go only with the last thread.
    """
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True
