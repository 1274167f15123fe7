"""Policies that answer with a chunk: the actions of the coming steps."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from copy import deepcopy
from typing import Any, Protocol

import gymnasium
import numpy as np

from rtrl_ros.policies.policy import Policy, PolicyFault

_log = logging.getLogger("rtrl_ros")
_BLEND_S = 0.2
_LEAST_BLEND_STEPS = 2
_DELAY_MARGIN = 1.5
_PAUSE_S = 0.5  # after this much more than a step with no call, the robot has long been stopped


class Answer(Protocol):
    """A chunk that has been asked for: steps × the action's size."""

    def done(self) -> bool: ...

    def result(self) -> np.ndarray: ...


class ChunkPlayer:
    """Gives one action a step, and asks for the next chunk early enough that it comes in time.

    A chunk begins at the step whose observation it answers. Its time passes as the robot takes steps, so it
    stands still while the robot waits for an answer.
    """

    def __init__(self, ask: Callable[[Any], Answer], dt: float, clock: Callable[[], float]) -> None:
        self._ask, self._dt, self._clock = ask, dt, clock
        self._blend_steps = max(round(_BLEND_S / dt), _LEAST_BLEND_STEPS)
        self._delay_steps = 0
        """That the last answer took."""
        self._has_warned = False
        self.restart()

    def restart(self) -> None:
        self._plan = np.empty(0)
        self._answer: Answer | None = None
        self._steps_since_asked = self._horizon = 0
        self._asked_at = self._stepped_at = -math.inf

    def step(self, observation: Any) -> np.ndarray:
        if self._clock() - self._stepped_at > self._dt + _PAUSE_S:
            self.restart()
        if self._answer and (self._answer.done() or not len(self._plan)):
            self._take(self._answer)
        lead_steps = max(self._horizon / 2, _DELAY_MARGIN * self._delay_steps + self._blend_steps)
        if not self._answer and len(self._plan) <= lead_steps:
            self._answer, self._asked_at, self._steps_since_asked = self._ask(observation), self._clock(), 0
            if self._answer.done() or not len(self._plan):
                self._take(self._answer)
        action, self._plan = self._plan[0], self._plan[1:]
        self._steps_since_asked += 1
        self._stepped_at = self._clock()
        return action

    def _take(self, answer: Answer) -> None:
        was_dry, began_at = not len(self._plan), self._clock()
        self._answer, chunk = None, answer.result()
        if was_dry and self._horizon and (gap_s := self._clock() - began_at) > self._dt:
            self._warn_of_gap(gap_s)
        self._horizon, self._delay_steps = len(chunk), math.ceil((self._clock() - self._asked_at) / self._dt)
        new = np.array(chunk[self._steps_since_asked :], float)
        if overlap := min(len(new), len(self._plan), self._blend_steps):
            old_share = np.linspace(1, 0, overlap + 2)[1:-1, None]
            new[:overlap] += old_share * (self._plan[:overlap] - new[:overlap])
        if len(new):
            self._plan = new

    def _warn_of_gap(self, gap_s: float) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning(
                "the robot waited %.2f s for the policy. Its chunks last %.2f s, and must last twice as long "
                "as an answer takes: use longer chunks, a quicker server or a larger dt",
                *(gap_s, self._horizon * self._dt),
            )


class ChunkPolicy(Policy):
    """A subclass gives `_infer`, which runs on a thread, one call at a time. Lock-step waits for it."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._space = env.action_space
        config = getattr(self._robot, "config", None)
        self._robot_waits = bool(config and config.lockstep)
        is_wall_time = not (config and (config.lockstep or config.use_sim_time))
        self._player = ChunkPlayer(
            self._ask, env.get_wrapper_attr("dt"), time.monotonic if is_wall_time else lambda: 0.0
        )
        self._asked: Future[np.ndarray] | None = None

    def _infer(self, observation: Any) -> np.ndarray:
        raise NotImplementedError

    def reset(self) -> None:
        self._player.restart()
        if self._asked:
            wait([self._asked])

    def _act(self, observation: Any) -> Any:
        try:
            return as_action(self._space, self._player.step(observation))
        except PolicyFault:
            self._player.restart()
            raise

    def _ask(self, observation: Any) -> Answer:
        if self._asked:
            wait([self._asked])  # one that a pause has outdated
        future = self._asked = Future()
        observation = deepcopy(observation)

        def infer() -> None:
            try:
                future.set_result(self._infer(observation))
            except BaseException as error:
                future.set_exception(error)

        # Not a pool's thread, which Python would wait for when it exits.
        threading.Thread(target=infer, name="rtrl policy", daemon=True).start()
        if self._robot_waits:
            wait([future])
        return future


def as_action(space: Any, numbers: np.ndarray) -> Any:
    if space.dtype.kind in "iu":
        numbers = np.rint(numbers)
    return numbers.astype(space.dtype).reshape(space.shape)[()]
