"""What the loop needs of a robot: a live one, a simulator in lock-step, or a bag."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from rtrl_ros.ipc.buffer import SharedBuffer


@dataclass(slots=True)
class Snapshot:
    """The robot at one instant. The lists are in file order."""

    time_ns: int
    """On the step clock."""
    ros_time_ns: int
    ends: Sequence[int]
    """For each sensor, the index after its newest sample."""
    latest_ns: Sequence[int]
    """For each sensor, when that sample arrived."""
    applied: Sequence[float]
    overrun_ns: int = 0
    reaction_ns: int = 0
    stalled: bool = False
    takeover: bool = False
    breach: str = ""
    """Which bound was left."""
    verdict: str = ""
    """A person has ended the episode with this cause."""


Prefetch = Callable[[Snapshot], None]


class Backend(Protocol):
    """Any method may raise `RobotFault`, with the robot stopped; the next call is then `prepare`."""

    buffers: Mapping[str, SharedBuffer]
    """By sensor, in file order, from `prepare` on."""

    wants_steps: bool
    """Whether anybody would get what `report` is given."""

    def prepare(self, seed: int, wait_for_person: bool = False) -> Snapshot:
        """Connect, stop the robot, do the task file's `reset`, and wait for windows newer than that.

        With `wait_for_person`, a live robot moves only once somebody has confirmed that it may.
        """

    def begin(self, refresh: bool) -> Snapshot:
        """Stop the robot and enforce its bounds. With `refresh`, wait for wholly new windows first."""

    def send(self, values: Sequence[float]) -> None:
        """Command all actuators, in file order. NaN stands for an actuator's stop."""

    def wait(self, prefetch: Prefetch) -> Snapshot:
        """Wait for the step's end. Shortly before it, `prefetch` may be given early snapshots."""

    def peek(self) -> Snapshot:
        """The robot now."""

    def stop(self) -> None:
        """Return once the robot has been sent its stop. This never raises."""

    def end_episode(self) -> None:
        """From now until `begin`, a person's verdict is refused. This never raises."""

    def interrupt(self) -> None:
        """From any thread: stop the robot. Until `clear_interrupt`, calls raise `RobotFault`."""

    def clear_interrupt(self) -> None: ...

    def report(self, step: bytes) -> None:
        """Publish or record a packed `StepRecord`."""

    def flush(self) -> None:
        """Return once all that was reported is in the bag's file."""

    def close(self) -> None: ...
