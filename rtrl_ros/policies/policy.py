"""What every kind of policy is to its user."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
from typing_extensions import Self

from rtrl_ros.errors import RobotFault


class PolicyFault(RobotFault):
    """The policy has died, or gives no usable answer. The robot has been sent its stop."""


class Policy:
    """Call it with each observation of `env`, and it gives the action.

    It forgets the last episode when `env` has been reset, and it stops the robot if it fails.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self._robot: Any = env.unwrapped
        self._episode = -1

    def __call__(self, observation: Any) -> Any:
        try:
            if (episode := getattr(self._robot, "resets", 0)) != self._episode:
                self.reset()
                self._episode = episode
            return self._act(observation)
        except BaseException:
            if hasattr(self._robot, "pause"):
                self._robot.pause()
            raise

    def _act(self, observation: Any) -> Any:
        raise NotImplementedError

    def reset(self) -> None:
        """Forget the episode. Only an environment from another library needs you to call this."""

    def close(self) -> None:
        """End the connection to its server, if it has one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FunctionPolicy(Policy):
    """`begin_episode` is called before an episode's first action. `warm_up` is for `env.set_warm_up`."""

    def __init__(
        self,
        env: gymnasium.Env,
        act: Callable[[Any], Any],
        begin_episode: Callable[[], Any] | None = None,
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(env)
        self._function, self._begin_episode = act, begin_episode
        self._warm_up = warm_up if hasattr(self._robot, "set_warm_up") else None

    def _act(self, observation: Any) -> Any:
        return self._function(observation)

    def reset(self) -> None:
        if self._begin_episode:
            self._begin_episode()
        if self._warm_up:
            self._robot.set_warm_up(self._warm_up)

    def close(self) -> None:
        if self._warm_up:
            self._robot.set_warm_up(None)


def action_size(space: gymnasium.Space) -> int:
    if space.shape is None:
        raise ValueError(f"this policy gives an array of numbers, and cannot act in {space}")
    return math.prod(space.shape)
