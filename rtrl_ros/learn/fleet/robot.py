"""The learner's hold on one robot of a fleet, whose `RolloutWorker` Ray places on some host."""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray

from rtrl_ros.errors import ConfigError, RobotFault
from rtrl_ros.ipc import wire
from rtrl_ros.learn.fleet.worker import FINISH_S, News, RolloutWorker
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.segment import Segment
from rtrl_ros.learn.training import Training

_log = logging.getLogger("rtrl_ros")
_MISSED_S = 30.0


class BagLedger:
    """Sees to it that the learner reads each earlier bag once, whichever hosts have it."""

    def __init__(self, folder: RunFolder) -> None:
        self.mark = f"-{secrets.token_hex(3)}-"
        """In the name of each bag that is begun from now on: its steps come as they are made."""
        self._read = {bag.name for bag in folder.bags()}

    def claim(self, names: list[str]) -> list[str]:
        unread = [name for name in names if name not in self._read and self.mark not in name]
        self._read.update(unread)
        return unread


class FleetRobot:
    """Keeps one worker placed, and one call to it under way. It never waits for that call."""

    _call: Any
    _sent_weights: bytes

    def __init__(
        self,
        number: int,
        resource: str,
        job: Job,
        bags: BagLedger,
        learner: Training,
        call_person: Callable[[str], None],
    ) -> None:
        self._name = f"robot {number} ({resource}{job.config.get('namespace', '')})"
        self._number, self._resource, self._job = number, resource, job
        self._bags, self._learner, self._call_person = bags, learner, call_person
        self.steps = 0
        """That it has made and handed to the learner."""
        self.joined = self.retired = self._waits_for_person = False
        self._starts = self._losses_in_a_row = 0
        self._place()

    def poll(self, weights: bytes) -> None:
        """If the worker has answered, pass its news on, and call it again."""
        if self.retired:
            return
        answered, _ = ray.wait([self._call], timeout=0)
        if not answered:
            return self._report_absence()
        try:
            answer: Any = ray.get(self._call)
        except ray.exceptions.RayError as error:
            return self._lose(str(error).strip().rpartition("\n")[2])
        if self.joined:
            self._pass_on(wire.unpack(answer))
        else:
            self._join(bags_there=answer)
        if self.joined:
            self._call = self._worker.exchange.remote(b"" if weights is self._sent_weights else weights)
            self._sent_weights = weights

    def _place(self) -> None:
        placed: Any = ray.remote(num_cpus=0, resources={self._resource: 1})(RolloutWorker)
        self._worker = placed.remote(self._job.folder)
        self._call = self._worker.bags.remote()
        self._sent_weights = b""
        self._missed_at_s: float | None = time.monotonic() + _MISSED_S

    def _report_absence(self) -> None:
        if not self.joined and self._missed_at_s and time.monotonic() >= self._missed_at_s:
            self._missed_at_s = None
            self._halt(f"it waits for a host with a free unit of the Ray resource '{self._resource}'")

    def _join(self, bags_there: list[str]) -> None:
        self._starts += 1
        own = {
            # A run's seed has 32 bits and a robot's number fewer than 12, so no two starts share a seed.
            "seed": self._job.seed + (self._number << 32) + (self._starts << 44),
            "bag_suffix": f"{self._bags.mark}{self._number}",
            "wait_for_person": self._waits_for_person,
        }
        job = self._job.model_copy(update=own)
        self._worker.start.remote(job.model_dump_json(), self._bags.claim(bags_there))
        self.joined = True
        self._say("joined")

    def _pass_on(self, news: list[tuple[News, Any]]) -> None:
        for kind, content in news:
            match kind:
                case News.FRESH:
                    segment = Segment(**content)
                    self._learner.take(segment)
                    self.steps += len(segment)
                    self._losses_in_a_row, self._waits_for_person = 0, False
                case News.RECORDED:
                    self._learner.take_recorded(Segment(**content))
                case News.HALT:
                    self._waits_for_person = True
                    self._halt(content)
                case News.LOST:
                    return self._lose(content)
                case News.ERROR:
                    error = wire.rebuild_error(content)
                    if not isinstance(error, RobotFault | ConfigError):  # a bug in a Task needs its traceback
                        self._say(content["traceback"])
                    return self._give_up(str(error))
                case News.DONE:
                    return self._retire()

    def _lose(self, reason: str) -> None:
        if self._losses_in_a_row == self._job.retries:
            return self._give_up(reason)
        self._losses_in_a_row += 1
        self._remove()
        self._place()
        self._say(f"lost, and may rejoin: {reason}")

    def _give_up(self, reason: str) -> None:
        self._retire()
        self._halt(f"it has given up: {reason}")

    def _retire(self) -> None:
        self._remove()
        self.retired = True

    def _remove(self) -> None:
        self.joined = False
        with contextlib.suppress(ray.exceptions.RayError):
            ray.kill(self._worker)

    def _say(self, text: str) -> None:
        _log.warning("%s: %s", self._name, text)

    def _halt(self, text: str) -> None:
        self._say(text)
        self._call_person(f"{self._name}: {text}")

    @staticmethod
    def finish_all(robots: Sequence["FleetRobot"]) -> None:
        """Stop the robots together, and wait for their bags."""
        calls = [robot._worker.finish.remote() for robot in robots if robot.joined]
        ray.wait(calls, num_returns=len(calls), timeout=FINISH_S)
