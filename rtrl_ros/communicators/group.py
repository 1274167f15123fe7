"""Several robots of a vector environment, served from one `select`."""

import contextlib
import gc
import os
import select
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from rtrl_ros.core.clock import NEVER, ns
from rtrl_ros.system.process import Parent
from rtrl_ros.system.scheduling import ask_for_short_slices
from rtrl_ros.system.shared_child import accept_member

_OPENING_POLL_NS = ns(0.01)
_LONGEST_WAIT_NS = ns(60)
_SWITCH_INTERVAL_S = 0.0005  # how long the thread that opens and closes robots may keep the GIL


class Served(Protocol):
    """One robot's `Communicators`."""

    is_running: bool

    def awaited(self) -> tuple[list[int], int]: ...
    def serve(self, readable_fds: list[int]) -> None: ...
    def stop(self) -> None: ...


Opener = Callable[[Parent], contextlib.AbstractContextManager[Served]]


class _Robot:
    """`finished_fd` is signalled once it has been closed."""

    def __init__(self, open_robot: Opener, member: Parent, finished_fd: int) -> None:
        self._stack = contextlib.ExitStack()
        self._stack.callback(os.eventfd_write, finished_fd, 1)
        self.communicators = self._stack.enter_context(open_robot(member))
        self.fds, self.until_ns = self.communicators.awaited()

    def close(self) -> None:
        self._stack.close()


class Group:
    """Making and destroying nodes is slow, so another thread does that, while this one serves the robots.

    An unexpected error stops them all and ends the process. The agent's process then sends the stops again.
    """

    def __init__(self, parent: Parent, open_robot: Opener, end_fds: list[int]) -> None:
        self._parent, self._open_robot = parent, open_robot
        self._end_fds, self._control_fds = end_fds, [parent.socket.fileno(), *end_fds]
        self._helper = ThreadPoolExecutor(1)
        self._opening: list[Future[_Robot]] = []
        self._closing: list[Future[None]] = []
        self._robots: list[_Robot] = []

    def run(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            while self._control_fds or self._opening or self._robots:
                self._turn()
        except BaseException:
            with contextlib.ExitStack() as stack:  # one failure must not skip the others
                for robot in self._robots:
                    stack.callback(robot.communicators.stop)
            raise
        for closing in self._closing:
            closing.result()

    def _turn(self) -> None:
        fds, until_ns = list(self._control_fds), NEVER
        for robot in self._robots:
            fds += robot.fds
            until_ns = min(until_ns, robot.until_ns)
        longest_ns = _OPENING_POLL_NS if self._opening else _LONGEST_WAIT_NS
        wait_ns = min(max(0, until_ns - time.monotonic_ns()), longest_ns)
        readable = set(select.select(fds, (), (), wait_ns / 1e9)[0])
        now_ns = time.monotonic_ns()
        for robot in tuple(self._robots):
            if now_ns >= robot.until_ns or not readable.isdisjoint(robot.fds):
                self._serve(robot, [fd for fd in robot.fds if fd in readable])
        if not readable.isdisjoint(self._control_fds):
            self._accept(is_ending=not readable.isdisjoint(self._end_fds))
        elif self._opening and all(opening.done() for opening in self._opening):
            self._admit()

    def _serve(self, robot: _Robot, readable_fds: list[int]) -> None:
        communicators = robot.communicators
        communicators.serve(readable_fds)
        if communicators.is_running:
            robot.fds, robot.until_ns = communicators.awaited()
        else:
            communicators.stop()
            self._robots.remove(robot)
            self._closing.append(self._helper.submit(robot.close))

    def _accept(self, is_ending: bool) -> None:
        if not is_ending and (member := accept_member(self._parent)):
            self._opening.append(self._helper.submit(_Robot, self._open_robot, *member))
        else:
            self._control_fds = []
            self._parent.socket.close()

    def _admit(self) -> None:
        """Those that came together begin together, so that none moves while its neighbour is being made."""
        self._robots += [opening.result() for opening in self._opening]
        self._opening = []
        ask_for_short_slices()
        gc.freeze()
