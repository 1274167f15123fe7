"""Gathers steps from robots on many hosts. Only whole episodes and weights cross the network."""

import re
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc import wire
from rtrl_ros.learn.fleet.cluster import connected
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.training import Training

if TYPE_CHECKING:
    from rtrl_ros.learn.fleet.robot import FleetRobot

MAX_ROBOTS = 1000
_POLL_S = 0.2
_MAX_DESERTED_S = 600.0


class _Place(NamedTuple):
    resource: str
    config: TaskConfig


class Fleet:
    """`robots` are as on the command line: `RESOURCE`, `RESOURCE/NAMESPACE`, or a number of `robot`s.

    With no `address`, all are on this host.
    """

    def __init__(self, robots: Sequence[str], address: str | None, config: TaskConfig) -> None:
        if config.lockstep:
            raise ValueError("a fleet runs in real time: leave out --lockstep")
        if address == "local":  # Ray would start itself, but not confined to this host
            raise ValueError("--ray-address names a running cluster: leave it out to start one here")
        self._address, self._places = address, _places(robots, config)
        namespaces = {place.config.namespace for place in self._places}
        if not address and not config.simulated and len(namespaces) < len(self._places):
            raise ValueError(
                "real robots on one host need a namespace each, as in --fleet bench/left bench/right"
            )

    def gather(self, job: Job, learner: Training, call_person: Callable[[str], None]) -> None:
        """Return once the robots together have taken the job's steps."""
        with connected(self._address, [place.resource for place in self._places]):
            from rtrl_ros.learn.fleet.robot import BagLedger, FleetRobot  # `connected` must import Ray first

            bags, robots = BagLedger(RunFolder(job.folder)), []
            for number, (resource, config) in enumerate(self._places, 1):
                own_job = job.model_copy(update={"config": config.as_plain()})
                robots.append(FleetRobot(number, resource, own_job, bags, learner, call_person))
            try:
                _relay(robots, job.steps, learner)
            finally:
                FleetRobot.finish_all(robots)


def _places(robots: Sequence[str], config: TaskConfig) -> list[_Place]:
    places: list[_Place] = []
    for robot in robots:
        resource, _, namespace = robot.partition("/")
        if re.fullmatch(r"[1-9][0-9]{0,5}", robot):
            places += [_Place("robot", config)] * int(robot)
        elif re.fullmatch(r"[A-Za-z][\w.:-]*", resource, re.ASCII):
            places.append(_Place(resource, load_config(config, namespace=namespace or config.namespace)))
        else:
            raise ValueError(f"--fleet '{robot}' is no RESOURCE, RESOURCE/NAMESPACE or number from 1")
        if len(places) > MAX_ROBOTS:
            raise ValueError(f"a fleet may have at most {MAX_ROBOTS} robots")
    return places


def _relay(robots: Sequence["FleetRobot"], steps: int, learner: Training) -> None:
    weights, attended_at_s = b"", time.monotonic()
    while sum(robot.steps for robot in robots) < steps:
        if all(robot.retired for robot in robots):
            raise RobotFault("every robot of the fleet has given up")
        if any(robot.joined for robot in robots):
            attended_at_s = time.monotonic()
        elif time.monotonic() - attended_at_s > _MAX_DESERTED_S:
            raise RobotFault(f"no robot of the fleet has been there for {_MAX_DESERTED_S:g} s")
        time.sleep(_POLL_S)
        if new_weights := learner.new_weights():
            weights = wire.pack(new_weights)
        for robot in robots:
            robot.poll(weights)
