"""Wrappers for learning under delay. They need no ROS, and fit any Gymnasium environment."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from rtrl_ros.core import stoppable
from rtrl_ros.core.contract import checked_action

MAX_STEPS = 10_000

StepResult = tuple[Any, Any, Any, Any, dict[str, Any]]
Delay = int | tuple[int, int]


class RecentActions(gymnasium.Wrapper, RecordConstructorArgs):
    """Adds the last `count` actions to the observation, flattened, oldest first.

    A flat Box grows by them. A Dict gains the key `recent_actions`. Any other observation moves into a
    Dict, under `observation`. Zeros, clipped to the space, stand for actions from before the episode.
    """

    def __init__(self, env: gymnasium.Env, count: int = 1) -> None:
        RecordConstructorArgs.__init__(self, count=count)
        super().__init__(env)
        self._count = _whole("count", count, 1)
        one, inner = spaces.flatten_space(env.action_space), env.observation_space
        if not isinstance(one, spaces.Box):
            raise ValueError(f"actions of {env.action_space} cannot be flattened")
        self._low, self._high = one.low.astype(np.float32), one.high.astype(np.float32)
        low, high = np.tile(self._low, count), np.tile(self._high, count)
        self._is_flat = isinstance(inner, spaces.Box) and len(inner.shape) == 1
        if isinstance(inner, spaces.Box) and self._is_flat:
            low, high = np.concatenate([inner.low, low]), np.concatenate([inner.high, high])
            self.observation_space = spaces.Box(low, high, dtype=low.dtype.type)
        else:
            parts = inner.spaces if isinstance(inner, spaces.Dict) else {"observation": inner}
            if "recent_actions" in parts:
                raise ValueError("the observation has a key 'recent_actions' already")
            self.observation_space = spaces.Dict({**parts, "recent_actions": spaces.Box(low, high)})
        self._forget()

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._forget()
        observation, info = self.env.reset(**kwargs)
        return self._extended(observation), info

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        flat = np.asarray(spaces.flatten(self.env.action_space, action), np.float32)
        self._recent.append(np.clip(flat, self._low, self._high))
        return self._extended(observation), reward, terminated, truncated, info

    def _forget(self) -> None:
        none = np.clip(np.zeros_like(self._low), self._low, self._high)
        self._recent = deque([none] * self._count, self._count)

    def _extended(self, observation: Any) -> Any:
        if self._is_flat:
            return np.concatenate([observation, *self._recent], dtype=self.observation_space.dtype)
        parts = (
            observation
            if isinstance(self.env.observation_space, spaces.Dict)
            else {"observation": observation}
        )
        return {**parts, "recent_actions": np.concatenate(self._recent)}


class _DelayLine(gymnasium.Wrapper):
    """Holds values back for `steps`: a number, or a range that each episode draws from."""

    def __init__(self, env: gymnasium.Env, steps: Any) -> None:
        super().__init__(env)
        is_range = isinstance(steps, tuple | list) and len(steps) == 2
        least, most = steps if is_range else (steps, steps)
        self._range = _whole("steps", least, 0), _whole("steps", most, least)
        self._rng = np.random.default_rng()  # its own, so that a seed gives the same targets as without it
        self._line: deque[Any] = deque()
        self.delay = least
        """In steps, for this episode."""

    def reset(self, *, seed: int | None = None, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._line.clear()
        result = self.env.reset(seed=seed, **kwargs)
        if seed is not None:  # the class is mixed in, so that two delays with one seed differ
            self._rng = np.random.default_rng([seed, *type(self).__name__.encode()])
        self.delay = int(self._rng.integers(*self._range, endpoint=True))
        return result


class SensorDelay(_DelayLine, RecordConstructorArgs):
    """Observations arrive `steps` late. Until then the episode's first is shown again, never zeros."""

    def __init__(self, env: gymnasium.Env, steps: Delay) -> None:
        RecordConstructorArgs.__init__(self, steps=steps)
        super().__init__(env, steps)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(**kwargs)
        self._line.extend(deepcopy(observation) for _ in range(self.delay))
        return observation, info

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._line.append(deepcopy(observation))
        return self._line.popleft(), reward, terminated, truncated, info


class ActionDelay(_DelayLine, RecordConstructorArgs):
    """Actions take effect `steps` late.

    Until the first arrives, `initial` is sent. With none, a robot is sent nothing and stays stopped.
    An environment that cannot step without an action gets the episode's first early, never a made-up one.
    """

    def __init__(self, env: gymnasium.Env, steps: Delay, initial: Any = None) -> None:
        RecordConstructorArgs.__init__(self, steps=steps, initial=initial)
        super().__init__(env, steps)
        self._initial = None if initial is None else checked_action(env.action_space, initial)
        while isinstance(env, OrderEnforcing | PassiveEnvChecker):  # any other must see every step
            env = env.env
        self._can_idle = hasattr(env, "sense_wait")

    def step(self, action: Any) -> StepResult:
        try:
            self._line.append(checked_action(self.action_space, action))
        except ValueError:  # now, and not `steps` later
            self.pause()
            raise
        if len(self._line) > self.delay:
            return self.env.step(self._line.popleft())
        if self._initial is None and self._can_idle:
            return self.env.get_wrapper_attr("sense_wait")()
        return self.env.step(deepcopy(self._line[0] if self._initial is None else self._initial))

    def pause(self) -> None:
        """Stop the robot, and drop the actions that are on their way."""
        self._line.clear()
        stoppable.pause(self.env)


class ActionChunks(gymnasium.Wrapper, RecordConstructorArgs):
    """An action is a chunk of `size` actions, which a thread plays one a step.

    `step` returns while the last `lead` of them (by default half) are still to play, so the policy has
    that many steps to think. The reward is the sum since the last return. Unplayed actions are dropped
    when the episode ends.
    """

    def __init__(self, env: gymnasium.Env, size: int, lead: int | None = None) -> None:
        RecordConstructorArgs.__init__(self, size=size, lead=lead)
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Box):
            raise ValueError(f"chunks need actions in a Box, not {env.action_space}")
        self.action_space = batch_space(env.action_space, _whole("size", size, 1))
        self._lead = size // 2 if lead is None else _whole("lead", lead, 0, size - 1)
        self._player = ThreadPoolExecutor(1, "rtrl chunks")
        self._unreported: deque[Future[StepResult | None]] = deque()
        self._playing = False

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._end_episode()
        result = self.env.reset(**kwargs)
        self._playing = True
        return result

    def step(self, action: Any) -> StepResult:
        played: list[StepResult] = []
        try:
            chunk = checked_action(self.action_space, action)
            self._unreported.extend(self._player.submit(self._play, one) for one in chunk)
            while len(self._unreported) > self._lead and not (played and _has_ended(played[-1])):
                if (transition := self._unreported.popleft().result()) is None:
                    raise ResetNeeded("no episode is running: call reset()")
                played.append(transition)
        except BaseException:
            self.pause()
            raise
        observation, _, terminated, truncated, info = played[-1]
        flags: dict[str, Any] = {
            key: any(each[4].get(key) for each in played) for key in ("stalled", "takeover") if key in info
        }
        if "action_known" in info:
            flags["action_known"] = all(each[4]["action_known"] for each in played)
        reward = sum(each[1] for each in played)
        return observation, reward, terminated, truncated, {**info, **flags, "played": len(played)}

    def _play(self, action: np.ndarray) -> StepResult | None:
        if not self._playing:
            return None
        self._playing = False  # stays so if the step raises
        transition = self.env.step(action)
        self._playing = not _has_ended(transition)
        return deepcopy(transition)  # the next step must not change what the policy is reading

    def _drop_unplayed(self) -> None:
        """Returns once the environment is ours again."""
        for future in reversed(self._unreported):  # or the player could skip ahead to a later one
            future.cancel()
        self._wait_for_player()
        self._unreported = deque(future for future in self._unreported if not future.cancelled())

    def _wait_for_player(self) -> None:
        self._player.submit(lambda: None).result()

    def _end_episode(self) -> None:
        self._drop_unplayed()
        self._unreported.clear()
        self._playing = False

    def pause(self) -> None:
        """Drop the unplayed actions and stop the robot, until the next chunk."""
        self._drop_unplayed()
        stoppable.pause(self.env)

    def render(self) -> Any:
        """Waits for the actions that are still to play."""
        self._wait_for_player()
        return self.env.render()

    def close(self) -> None:
        stoppable.interrupt(self.env)  # stops a robot now, not when the step under way ends
        self._end_episode()
        self._player.shutdown()
        self._player = ThreadPoolExecutor(1, "rtrl chunks")  # a closed robot can be reset again
        self.env.close()


def _has_ended(transition: StepResult) -> bool:
    return bool(np.any(transition[2]) or np.any(transition[3]))


def _whole(name: str, value: Any, least: int, most: int = MAX_STEPS) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)
