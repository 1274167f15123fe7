"""A thread that watches the other processes while the agent computes."""

import os
import select
import threading
from collections.abc import Callable

from rtrl_ros.communicators.protocol import Heartbeat
from rtrl_ros.system.process import new_eventfd

_INTERVAL_MS = 60
_MISSED_BEATS = 5  # counted, so that a pause of the whole machine is only one


class Guard:
    """`deaths` maps pidfds to what to do. `on_freeze` is told when the heartbeat ends or returns."""

    def __init__(
        self,
        deaths: dict[int, Callable[[], None]],
        heartbeat: Heartbeat,
        on_freeze: Callable[[bool], None],
        chore: Callable[[], None],
    ) -> None:
        self._deaths, self._beats, self._on_freeze, self._chore = deaths, heartbeat.ring, on_freeze, chore
        self._quit = new_eventfd()
        self._thread = threading.Thread(target=self._run, name="rtrl guard", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        beats = missed = 0
        poll = select.poll()
        for fd in (*self._deaths, self._quit):
            poll.register(fd, select.POLLIN)
        while True:
            for fd, _ in poll.poll(_INTERVAL_MS):
                if fd == self._quit:
                    return
                poll.unregister(fd)
                self._deaths.pop(fd)()
            if (count := self._beats.count) != beats:
                if missed >= _MISSED_BEATS:
                    self._on_freeze(False)
                beats, missed = count, 0
            elif (missed := missed + 1) == _MISSED_BEATS:
                self._on_freeze(True)
            self._chore()

    def close(self) -> None:
        os.eventfd_write(self._quit, 1)
        self._thread.join()
        os.close(self._quit)
