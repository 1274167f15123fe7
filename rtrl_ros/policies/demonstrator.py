"""A scripted stand-in for a person at a gamepad, for demonstrations and takeovers."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np

from rtrl_ros.core.switches import switches_of
from rtrl_ros.errors import ConfigError
from rtrl_ros.policies.agents import Agent, load_agent

_NOISE_MEMORY_S = 0.3
_PAUSE_S = 0.2, 0.7


class Demonstrator:
    """It does what `controller` does, but late, slowly, unsteadily and with pauses.

    The controller is by default the task's own `agent`. An action of zero must mean "stay". A value that goes
    to an actuator with `values`, such as a gripper's, is a button: it is only late. `noise` is a standard
    deviation, as a share of half the action's range. Each episode draws its share of the controller's speed
    from `speed`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        controller: Agent | None = None,
        *,
        seed: int | None = None,
        delay_s: float = 0.2,
        noise: float = 0.15,
        speed: tuple[float, float] = (0.6, 0.9),
        pauses_per_s: float = 0.3,
    ) -> None:
        robot: Any = env.unwrapped
        config, space = robot.config, robot.action_space
        if not (controller or config.agent):
            raise ConfigError("this task has no `agent` for the demonstrator to follow: give it a controller")
        self._controller = controller or load_agent(config.agent, env)
        self._low, self._high, self._dt = space.low, space.high, config.dt
        self._is_button = np.isin(np.arange(space.low.size), list(switches_of(robot.task)))
        self._spread = noise * (space.high - space.low) / 2
        self._delay_steps, self._speeds, self._pauses_per_s = round(delay_s / config.dt), speed, pauses_per_s
        self._rng = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Call it when an episode or a takeover begins."""
        self._intended: deque[np.ndarray] = deque(maxlen=self._delay_steps + 1)
        self._speed = self._rng.uniform(*self._speeds)
        self._noise = self._rng.standard_normal(self._low.shape)
        self._pause_left_s = 0.0

    def __call__(self, observation: Any) -> np.ndarray:
        rng, intended = self._rng, self._intended
        intended.append(np.array(self._controller(observation)))
        kept = np.exp(-self._dt / _NOISE_MEMORY_S)
        self._noise = kept * self._noise + np.sqrt(1 - kept**2) * rng.standard_normal(self._low.shape)
        self._pause_left_s -= self._dt
        if self._pause_left_s <= 0 and rng.random() < self._pauses_per_s * self._dt:
            self._pause_left_s = rng.uniform(*_PAUSE_S)

        is_still = self._pause_left_s > 0 or len(intended) <= self._delay_steps
        sticks = 0 if is_still else self._speed * intended[0] + self._spread * self._noise
        return np.where(self._is_button, intended[0], sticks).clip(self._low, self._high).astype(np.float32)
