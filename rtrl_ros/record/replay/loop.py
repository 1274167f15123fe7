"""The loop over a bag, whose robot does not do what it is told."""

import contextlib
import copy
from collections.abc import Generator
from typing import Any

import numpy as np
from gymnasium import spaces

from rtrl_ros.core.backend import Snapshot
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.step_spaces import nest
from rtrl_ros.core.task import Packets, StepResult, Task
from rtrl_ros.core.teleop_loop import TakeoverLoop
from rtrl_ros.record.replay.backend import BagBackend, EndlessReset

_Driver = Generator[Packets, Sensors, None]


class ReplayLoop(TakeoverLoop):
    """A reset that has changed costs no episode.

    It sees the recorded reset, and then its last snapshot again. If it has not ended by then, it may be
    waiting for time to pass: it begins anew, on a clock that runs up to the episode's start. If that does not
    end it either, it waits for a motion, and is cut short.
    """

    def __init__(self, task: Task, backend: BagBackend) -> None:
        super().__init__(task, backend)
        self._bag, self.was_cut_short = backend, False
        self.persons_action: Any = None
        """By `teleop`, in the next step."""
        self._spare_steps, self._task_reset = backend.spare_snapshots, task.reset
        task.reset = self._reset_task  # type: ignore[method-assign]
        self._born_with = set(vars(task))

    def resume(self) -> None:
        """Go on after the episode's end, as the recorded robot did."""
        self._refusal = None

    def follow(self) -> StepResult:
        if not self._own_actuate:
            return super().follow()
        # As under a takeover, `actuate` is called in vain: the Task's way back may rest on what it keeps.
        self.act(nest(self.task.action_space, _neutral))
        return self._finish_step(self.backend.wait(self._prefetch), is_others=True)

    def _persons_action(self) -> Any:
        return self.persons_action

    def _label(self, task: Task, snapshot: Snapshot, sensors: Sensors, is_others: bool) -> dict[str, Any]:
        return super()._label(task, snapshot, sensors, is_others and self.persons_action is None)

    def _run_resets(self, seed: int, options: dict[str, Any]) -> None:
        self._bag.spare_snapshots = 0  # `reset.to` would wait in vain for a robot that stands still
        super()._run_resets(seed, options)

    def _drive(self, driver: _Driver) -> bool:
        with contextlib.suppress(EndlessReset):
            super()._drive(driver)
        return True

    def _reset_task(self, sensors: Sensors, rng: np.random.Generator, options: dict[str, Any]) -> _Driver:
        self._bag.spare_snapshots = self._spare_steps
        self.was_cut_short, arguments = False, copy.deepcopy((rng, options))
        try:
            if isinstance(driver := self._task_reset(sensors, rng, options), Generator):
                yield from driver
        except GeneratorExit:
            steps = self._reset_alone(0, *copy.deepcopy(arguments))
            if steps is not None:
                self._reset_alone(-steps, *arguments)
            self.was_cut_short = steps is None

    def _reset_alone(self, first: int, rng: np.random.Generator, options: dict[str, Any]) -> int | None:
        """The steps that the Task's reset takes on a still robot, beginning `first` steps from now."""

        def later(steps: int) -> Sensors:
            sensors = copy.copy(self._sensors)
            sensors.time += steps * self._config.dt
            return sensors

        # What the end of an earlier reset has set must not pass for this episode's.
        for name in vars(self.task).keys() - self._born_with:
            delattr(self.task, name)
        with contextlib.closing(self._task_reset(later(first), rng, options)) as driver:  # type: ignore[type-var]
            assert driver
            for steps in range(self._spare_steps):
                try:
                    driver.send(later(first + steps)) if steps else next(driver)
                except StopIteration:
                    return steps
        return None


def _neutral(part: Any) -> Any:
    if isinstance(part, spaces.Box):
        return np.clip(0, part.low, part.high)
    return np.full(part.shape, getattr(part, "start", 0), part.dtype)[()]
