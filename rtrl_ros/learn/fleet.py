"""Gathers steps from robots on many hosts. Only whole episodes and weights cross the network."""

import contextlib
import logging
import re
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

from rtrl_ros import wire
from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.errors import RobotFault
from rtrl_ros.learn.cluster import connected
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.learner_process import LearnerProcess
from rtrl_ros.learn.segment import Segment
from rtrl_ros.learn.station import FINISH_S, Station

_log = logging.getLogger("rtrl_ros")
MAX_ROBOTS = 1000
_POLL_S = 0.2
_MISSED_S = 30.0
_MAX_DESERTED_S = 600.0


class Fleet:
    """`robots` are as on the command line: `RESOURCE`, `RESOURCE/NAMESPACE`, or a number of `robot`s."""

    def __init__(self, robots: Sequence[str], address: str | None, config: TaskConfig) -> None:
        if config.lockstep:
            raise ValueError("a fleet runs in real time: leave out --lockstep")
        self._address = address
        self._places: list[tuple[str, TaskConfig]] = []
        for robot in robots:
            resource, _, namespace = robot.partition("/")
            if re.fullmatch(r"[1-9][0-9]{0,5}", robot):
                self._places += [("robot", config)] * int(robot)
            elif re.fullmatch(r"[A-Za-z][\w.:-]*", resource, re.ASCII):
                self._places.append((resource, load_config(config, namespace=namespace or config.namespace)))
            else:
                raise ValueError(f"--fleet '{robot}' is no RESOURCE, RESOURCE/NAMESPACE or number from 1")
            if len(self._places) > MAX_ROBOTS:
                raise ValueError(f"a fleet may have at most {MAX_ROBOTS} robots")

    def gather(self, job: Job, learner: LearnerProcess, call_person: Callable[[str], None]) -> None:
        with connected(self._address, [resource for resource, _ in self._places]):
            bags = _Bags(job)
            robots = [
                _Robot(number, resource, job.model_copy(update={"config": config.as_plain()}), bags)
                for number, (resource, config) in enumerate(self._places, 1)
            ]
            try:
                _relay(robots, job.steps, learner, call_person)
            finally:
                _finish(robots)


def _relay(
    robots: list["_Robot"], steps: int, learner: LearnerProcess, call_person: Callable[[str], None]
) -> None:
    weights, manned_at = b"", time.monotonic()
    while steps > 0:
        time.sleep(_POLL_S)
        if new_weights := learner.new_weights():
            weights = wire.pack(new_weights)
        for robot in robots:
            for kind, content in robot.poll(weights):
                if kind in ("fresh", "recorded"):
                    segment = Segment(**content)
                    learner.take(segment, recorded=kind == "recorded")
                    steps -= len(segment) if kind == "fresh" else 0
                else:
                    _log.warning("%s: %s", robot.name, content)
                    if kind == "halt":
                        call_person(f"{robot.name}: {content}")
        if all(robot.retired for robot in robots) and steps > 0:
            raise RobotFault("every robot of the fleet has given up")
        if any(robot.joined for robot in robots):
            manned_at = time.monotonic()
        elif time.monotonic() - manned_at > _MAX_DESERTED_S:
            raise RobotFault(f"no robot of the fleet has been there for {_MAX_DESERTED_S:g} s")


def _finish(robots: list["_Robot"]) -> None:
    import ray

    calls = [robot.station.finish.remote() for robot in robots if robot.joined]
    ray.wait(calls, num_returns=len(calls), timeout=FINISH_S)


class _Bags:
    """Sees to it that the learner reads each earlier bag once, whichever hosts have it."""

    def __init__(self, job: Job) -> None:
        self.mark = f"-{secrets.token_hex(3)}-"
        """In the name of each bag that is begun from now on: its steps come as they are made."""
        self._read = {bag.name for bag in RunFolder(job.folder).bags()}

    def claim(self, names: list[str]) -> list[str]:
        unread = [name for name in names if name not in self._read and self.mark not in name]
        self._read.update(unread)
        return unread


class _Robot:
    """Keeps one station placed, and one call to it under way. It never waits for that call."""

    station: Any
    joined: bool
    _call: Any
    _weights: bytes
    """The last that the station was sent."""

    def __init__(self, number: int, resource: str, job: Job, bags: _Bags) -> None:
        self.name = f"robot {number} ({resource}{job.config.get('namespace', '')})"
        self._number, self._resource, self._job, self._bags = number, resource, job, bags
        self._starts = self._losses = 0
        self.retired = False
        self._place()

    def poll(self, weights: bytes) -> list[tuple[str, Any]]:
        """Segments (`fresh`, `recorded`), and text: a `note` for the log, or a `halt` for a person."""
        import ray

        if self.retired:
            return []
        if not ray.wait([self._call], timeout=0)[0]:
            return self._report_absence()
        try:
            answer: Any = ray.get(self._call)
        except ray.exceptions.RayError as error:
            return self._lose(str(error).strip().splitlines()[-1])
        messages = self._sift(wire.unpack(answer)) if self.joined else self._join(answer)
        if self.joined:
            self._call = self.station.exchange.remote(b"" if weights is self._weights else weights)
            self._weights = weights
        return messages

    def _place(self) -> None:
        import ray

        placed: Any = ray.remote(num_cpus=0, resources={self._resource: 1})(Station)
        self.station = placed.remote(self._job.folder)
        self._call = self.station.bags.remote()
        self.joined, self._weights = False, b""
        self._missed_at: float | None = time.monotonic() + _MISSED_S

    def _report_absence(self) -> list[tuple[str, Any]]:
        if self.joined or not self._missed_at or time.monotonic() < self._missed_at:
            return []
        self._missed_at = None
        return [("halt", f"it waits for a host with a free unit of the Ray resource '{self._resource}'")]

    def _join(self, bags_there: list[str]) -> list[tuple[str, Any]]:
        self._starts += 1
        own = {
            "seed": self._job.seed + (self._number << 32) + (self._starts << 44),
            "bag_suffix": f"{self._bags.mark}{self._number}",
        }
        self.station.start.remote(
            self._job.model_copy(update=own).model_dump_json(), self._bags.claim(bags_there)
        )
        self.joined = True
        return [("note", "joined")]

    def _sift(self, messages: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        for index, (kind, content) in enumerate(messages):
            if kind == "fresh":
                self._losses = 0
            elif kind == "lost":
                return messages[:index] + self._lose(content)
            elif kind == "error":
                return messages[:index] + self._retire(wire.rebuild_error(content))
        return messages

    def _lose(self, reason: str) -> list[tuple[str, Any]]:
        if self._losses == self._job.retries:
            return self._retire(reason)
        self._losses += 1
        self._remove()
        self._place()
        return [("note", f"lost, and may rejoin: {reason}")]

    def _retire(self, reason: object) -> list[tuple[str, Any]]:
        self._remove()
        self.retired = True
        return [("halt", f"it has given up: {reason}")]

    def _remove(self) -> None:
        import ray

        self.joined = False
        with contextlib.suppress(ray.exceptions.RayError):
            ray.kill(self.station)
