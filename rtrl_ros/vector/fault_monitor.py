"""Stops all robots when one fails while the agent is busy, and no call is under way that would notice."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from rtrl_ros.config import TaskConfig
from rtrl_ros.env import RealTimeEnv
from rtrl_ros.errors import RobotFault
from rtrl_ros.system.shared_child import SharedChild

_INTERVAL_S = 0.05


class WatchedEnv(RealTimeEnv):
    """A robot that is lent to the monitor's thread from the end of one call to the start of the next."""

    def __init__(self, config: TaskConfig, render_mode: str | None, shared: SharedChild | None) -> None:
        self._shared = shared
        super().__init__(config, render_mode)
        self._loan = threading.RLock()
        self._lent_at_s: float | None = None

    def has_failed_meanwhile(self) -> bool:
        """A robot that is stepped briskly is never asked, so this delays none of its commands."""
        with self._loan:
            if self._lent_at_s is not None and time.monotonic() - self._lent_at_s > _INTERVAL_S:
                try:
                    self.check()
                except RobotFault:  # the next step raises it again, before it moves any robot
                    return True
        return False

    def pause_if_lent(self) -> None:
        with self._loan:
            if self._lent_at_s is not None:
                self.pause()

    def pause(self) -> None:
        self._take_back()
        super().pause()

    def close(self) -> None:
        self._take_back()
        super().close()

    def _call(self, method: str, *args: Any) -> Any:
        self._take_back()
        result = super()._call(method, *args)
        self._lent_at_s = time.monotonic()
        return result

    def _take_back(self) -> None:
        with self._loan:
            self._lent_at_s = None


def start_fault_monitor(envs: Sequence[WatchedEnv]) -> threading.Event:
    """It watches until the event is set."""
    dismissed = threading.Event()

    def watch() -> None:
        while not dismissed.wait(_INTERVAL_S):
            if any(env.has_failed_meanwhile() for env in envs):
                for env in envs:
                    env.pause_if_lent()

    threading.Thread(target=watch, name="rtrl fault monitor", daemon=True).start()
    return dismissed
