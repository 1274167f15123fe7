"""Tells others of the loop's steps: a bag and listeners of each one, and the log of late ones."""

import json
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rtrl_ros.core.backend import Backend, Snapshot
from rtrl_ros.core.step_record import SnapshotMarks, pack_fields
from rtrl_ros.core.step_spaces import numbers, stored_size
from rtrl_ros.core.task import StepResult, Task

_log = logging.getLogger("rtrl_ros")
_WARNING_INTERVAL_S = 10.0
_MOST_LISTED = 64
_NO_ACTIONS = None, None, b"", b""


class Reporter:
    def __init__(self, task: Task, backend: Backend) -> None:
        self._task, self._backend = task, backend
        self._episode, self._seed, self._options, self._time_ns = -1, 0, "", 0
        self._late_steps, self._warned_at = 0, -_WARNING_INTERVAL_S
        self._observed_numbers = _quick_numbers(task.observation_space)
        self._actions: tuple[Any, Any, bytes, bytes] = _NO_ACTIONS
        """This step's action and applied action, and their numbers, from a `pack` before the tick."""

    def note_reset(self, seed: int, options: dict[str, Any]) -> None:
        """Before the Task gets `options`, which it may change."""
        self._seed, self._options = seed, json.dumps(options, default=_jsonable, skipkeys=True)

    def report(
        self, index: int, snapshot: Snapshot, result: StepResult, action: Any, snapshots: list[SnapshotMarks]
    ) -> None:
        """Step 0 is a reset. `action` is None if the step had none, `snapshots` empty if nobody wants it."""
        if index == 0:
            self._episode, self._time_ns = self._episode + 1, snapshot.time_ns
        elif snapshot.overrun_ns:
            self._warn_late(snapshot)
        if snapshots:
            self._backend.report(self.pack(index, snapshot, result, action, snapshots))
        self._time_ns, self._actions = snapshot.time_ns, _NO_ACTIONS

    def pack(
        self, index: int, snapshot: Snapshot, result: StepResult, action: Any, snapshots: list[SnapshotMarks]
    ) -> bytes:
        """The `StepRecord` that `report` would send now."""
        observation, reward, terminated, truncated, info = result
        actions, applied = self._actions, info.get("applied_action")
        if action is not actions[0] or applied is not actions[1]:
            space = self._task.action_space
            packed = [b"" if it is None else numbers(space, it) for it in (action, applied)]
            actions = self._actions = action, applied, packed[0], packed[1]
        fields = (
            snapshot.ros_time_ns,
            self._episode,
            index,
            self._observed_numbers(observation),
            actions[2],
            actions[3],
            reward if type(reward) is float else reward.ravel().tolist(),
            terminated if type(terminated) is bool else terminated.ravel().tolist(),
            truncated,
            info["cause"],
            snapshot.stalled,
            info["takeover"],
            (snapshot.time_ns - self._time_ns) / 1e9,
            info["overrun"],
            info["reaction"],
            [*info["age"].values()],
            self._seed,
            "" if index else self._options,
            snapshots,
        )
        return pack_fields(fields)

    def _warn_late(self, snapshot: Snapshot) -> None:
        self._late_steps += 1
        if (now := time.monotonic()) - self._warned_at >= _WARNING_INTERVAL_S:
            _log.warning(
                "the agent overran its step of %g ms by %.1f ms%s (late steps so far: %d)",
                self._task.config.dt * 1e3,
                snapshot.overrun_ns / 1e6,
                ", and the robot was stopped meanwhile" if snapshot.stalled else "",
                self._late_steps,
            )
            self._warned_at = now


def _quick_numbers(space: Space) -> Callable[[Any], bytes | list[float]]:
    """`numbers`, but a list where that is quicker: for one short vector, alone or beside images."""
    if isinstance(space, spaces.Box) and space.dtype == np.float32 and len(space.shape) == 1:
        return np.ndarray.tolist if space.shape[0] <= _MOST_LISTED else partial(numbers, space)
    if isinstance(space, spaces.Dict) and len(keys := [key for key in space if stored_size(space[key])]) == 1:
        of_part, (key,) = _quick_numbers(space[keys[0]]), keys
        return lambda observation: of_part(observation[key])
    return partial(numbers, space)


def _jsonable(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    values = value.tolist()
    return {"numpy": value.dtype.name, "values": values} if value.dtype.kind in "biuf" else values
