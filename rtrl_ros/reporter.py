"""Tells others of the loop's steps: a bag and listeners of each one, and the log of late ones."""

import json
import logging
import time
from typing import Any

import numpy as np

from rtrl_ros.link import Link, Look
from rtrl_ros.step_record import LookMarks, StepRecord
from rtrl_ros.step_spaces import numbers
from rtrl_ros.task import Task, Transition

_log = logging.getLogger("rtrl_ros")
_WARNING_INTERVAL_S = 10.0


class Reporter:
    def __init__(self, task: Task, link: Link) -> None:
        self._task, self._link = task, link
        self._episode, self._seed, self._options, self._time_ns = -1, 0, "", 0
        self._late_steps, self._warned_at = 0, -_WARNING_INTERVAL_S

    def note_reset(self, seed: int, options: dict[str, Any]) -> None:
        """Before the Task gets `options`, which it may change."""
        self._seed, self._options = seed, json.dumps(options, default=_jsonable, skipkeys=True)

    def report(
        self, index: int, look: Look, transition: Transition, action: Any, looks: list[LookMarks]
    ) -> None:
        """Step 0 is a reset. `action` is None if the step had none, and `looks` empty if nobody wants it."""
        if index == 0:
            self._episode, self._time_ns = self._episode + 1, look.time_ns
        elif look.overrun_ns:
            self._warn_late(look)
        if looks:
            self._link.report(self.pack(index, look, transition, action, looks))
        self._time_ns = look.time_ns

    def pack(
        self, index: int, look: Look, transition: Transition, action: Any, looks: list[LookMarks]
    ) -> bytes:
        """The `StepRecord` that `report` would send now."""
        observation, reward, terminated, truncated, info = transition
        action_space = self._task.action_space
        record = StepRecord(
            look.ros_time_ns,
            self._episode,
            index,
            numbers(self._task.observation_space, observation),
            b"" if action is None else numbers(action_space, action),
            numbers(action_space, info["applied_action"]) if "applied_action" in info else b"",
            reward if type(reward) is float else reward.ravel().tolist(),
            terminated if type(terminated) is bool else terminated.ravel().tolist(),
            truncated,
            info["cause"],
            look.stalled,
            look.takeover,
            (look.time_ns - self._time_ns) / 1e9,
            info["overrun"],
            info["reaction"],
            list(info["age"].values()),
            self._seed,
            "" if index else self._options,
            looks,
        )
        return record.pack()

    def _warn_late(self, look: Look) -> None:
        self._late_steps += 1
        if (now := time.monotonic()) - self._warned_at >= _WARNING_INTERVAL_S:
            _log.warning(
                "the agent overran its step of %g ms by %.1f ms%s (late steps so far: %d)",
                self._task.config.dt * 1e3,
                look.overrun_ns / 1e6,
                ", and the robot was stopped meanwhile" if look.stalled else "",
                self._late_steps,
            )
            self._warned_at = now


def _jsonable(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    values = value.tolist()
    return {"numpy": value.dtype.name, "values": values} if value.dtype.kind in "biuf" else values
