"""A fleet's robot on its own host: a Ray actor, and the process that it steps the robot in.

Not in the Ray worker itself: a worker that loses its cluster kills its children, and so would kill the
communicators before they could stop the robot. As grandchildren they outlive that, and send the stop.
"""

import logging
import os
import time
from enum import IntEnum, auto
from pathlib import Path
from typing import Any

from rtrl_ros.ipc import wire
from rtrl_ros.ipc.channel import Channel, PeerEnded, channel_to_parent
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.segment import Segment, Weights
from rtrl_ros.system.process import Child

LEASE_S = 5.0
"""A robot that has not heard from the learner for this long stops."""
FINISH_S = 30.0

_log = logging.getLogger("rtrl_ros")
_MAX_HELD_SEGMENTS = 200  # a task may have no episodes
_MAX_NEWS = 100


class News(IntEnum):
    """What a robot's process tells the learner. Each comes with one value."""

    FRESH = auto()  # a segment that the robot has just made
    RECORDED = auto()  # a segment of an earlier bag
    HALT = auto()  # the emergency stop, for which a person is needed
    # After these, the process ends.
    LOST = auto()  # why; it may be started again
    ERROR = auto()  # what it gave up on
    DONE = auto()  # None; this robot alone has taken all the run's steps


class RolloutWorker:
    """The Ray actor. Everything that its methods take and return is text, or bytes from `wire`."""

    def __init__(self, folder: str) -> None:
        self._folder = RunFolder(folder)
        self._held: list[tuple[News, Any]] = []
        """The episode under way."""
        self._weights, self._answered = b"", True
        if os.getpriority(os.PRIO_PROCESS, 0) > 0:
            try:
                os.setpriority(os.PRIO_PROCESS, 0, 0)
            except PermissionError:
                _log.warning("the robot is stepped at low priority: start Ray with RAY_worker_niceness=0")

    def bags(self) -> list[str]:
        """The names of the run's bags on this host."""
        return [bag.name for bag in self._folder.bags()]

    def start(self, job_json: str, wanted_bags: list[str]) -> None:
        bags = [str(bag) for bag in self._folder.bags() if bag.name in wanted_bags]
        self._child = Child(__name__, {"job": job_json, "bags": bags})
        self._channel = Channel.to_child(self._child, "its process")

    def exchange(self, weights: bytes) -> bytes:
        """Renew the lease, pass on any weights, and return the whole episodes and news since last time."""
        self._weights = weights or self._weights
        if self._weights and self._answered:  # or they would pile up while the robot waits for a person
            self._channel.send(time.monotonic(), self._weights)
            self._weights, self._answered = b"", False
        else:
            self._channel.send(time.monotonic(), b"")

        news: list[tuple[News, Any]] = []
        try:
            while len(news) < _MAX_NEWS and (message := self._channel.receive()):
                kind, content = message
                self._answered = True
                self._held.append((kind, content))
                if kind != News.FRESH or content["episode"] or len(self._held) == _MAX_HELD_SEGMENTS:
                    news += self._held
                    self._held = []
        except PeerEnded as ending:
            news += [*self._held, (News.LOST, str(ending))]
        except Exception as error:
            news += [*self._held, (News.ERROR, wire.describe_error(error))]
        return wire.pack(news)

    def finish(self) -> None:
        """Stop the robot and finish its bag."""
        self._child.close(FINISH_S)


class _DistantLearner:
    """The learner as a fleet's actor sees it. Raises `PeerEnded` once the worker or the lease has ended."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._heard_at, self._weights = channel.receive(None) or ()

    def take(self, segment: Segment) -> None:
        self._channel.send(News.FRESH, vars(segment))

    def new_weights(self) -> Weights | None:
        while message := self._channel.receive():
            self._heard_at, self._weights = message[0], message[1] or self._weights
        if time.monotonic() - self._heard_at > LEASE_S:
            raise PeerEnded(f"it heard nothing from the learner for {LEASE_S:g} s, and stopped")
        weights, self._weights = self._weights, b""
        return wire.unpack(weights) if weights else None


def _work(channel: Channel, job: Job, bags: list[str]) -> None:
    # Here, since the Ray worker has no use for torch or ROS.
    from rtrl_ros.config import load_config
    from rtrl_ros.env.build import build_task
    from rtrl_ros.learn.actor import gather
    from rtrl_ros.learn.cameras import job_encoder
    from rtrl_ros.learn.interface import Interface
    from rtrl_ros.learn.recorded import own_segments

    for bag in bags:
        task = build_task(load_config(job.config))
        interface = Interface(task.observation_space, task.action_space, encoder=job_encoder(job))
        for segment in own_segments(Path(bag), task, job.changed_at, interface):
            channel.send(News.RECORDED, vars(segment))
            channel.flush(FINISH_S)
    gather(job, _DistantLearner(channel), lambda message: channel.send(News.HALT, message))
    channel.send(News.DONE, None)


def _main() -> None:
    with channel_to_parent() as (parent, channel):
        try:
            _work(channel, Job.model_validate_json(parent.settings["job"]), parent.settings["bags"])
        except PeerEnded as ending:
            channel.send(News.LOST, str(ending))


if __name__ == "__main__":
    _main()
