"""The robot of `rtrl serve`, as LeRobot's `--robot.type=rtrl`. Its limits and watchdog stay on its host."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.robots import Robot, RobotConfig
from lerobot.utils.decorators import check_if_already_connected, check_if_not_connected

import rtrl_ros
from rtrl_ros.core.step_spaces import from_numbers, leaves, numbers
from rtrl_ros.record.lerobot import layout
from rtrl_ros.remote.protocol import DEFAULT_ADDRESS

# lerobot-rollout gives a policy only the numbers whose names end in .pos or .vel. It takes the first kind
# for joints, and sends their first readings back as actions when it ends.
_SUFFIX = ".vel"

_log = logging.getLogger(__name__)


@RobotConfig.register_subclass("rtrl")
@dataclass
class RtrlConfig(RobotConfig):
    # Where `rtrl serve` listens.
    address: str = DEFAULT_ADDRESS
    # The folder from `rtrl keys`, for another host.
    keys: Path | None = None
    # The command ends after this many of the task's episodes. With 0 the robot is reset after each.
    episodes: int = 1


class Rtrl(Robot):
    """Its features are those that `rtrl export --format lerobot` writes, in the same order."""

    config_class = RtrlConfig
    name = "rtrl"
    supports_command_hold = True
    record_sent_action = True

    def __init__(self, config: RtrlConfig) -> None:
        super().__init__(config)
        self.config, self._env = config, None
        with rtrl_ros.connect(config.address, keys=config.keys) as env:  # LeRobot asks before it connects
            if not env.action_names:
                raise ValueError(f"{config.address} does not name its actions: serve it with `rtrl serve`")
            self._state_keys = [name + _SUFFIX for name in env.observation_names]
            self._action_keys = [name + _SUFFIX for name in env.action_names]
            self._dt = 1 / env.metadata["render_fps"]
            self.cameras = {
                picture.key.removeprefix("observation.images."): picture
                for picture in layout.pictures(env.observation_space)
                if picture.is_video
            }

    @property
    def observation_features(self) -> dict[str, Any]:
        return dict.fromkeys(self._state_keys, float) | {name: it.shape for name, it in self.cameras.items()}

    @property
    def action_features(self) -> dict[str, Any]:
        return dict.fromkeys(self._action_keys, float)

    @property
    def is_connected(self) -> bool:
        return self._env is not None

    @check_if_already_connected
    def connect(self, calibrate: bool = True) -> None:
        """Take control, and run the task's reset."""
        self._env = rtrl_ros.connect(self.config.address, keys=self.config.keys)
        self._ended_episodes = 0
        try:
            self._keep(self._env.reset()[0])
        except BaseException:
            self.disconnect()
            raise

    @check_if_not_connected
    def get_observation(self) -> dict[str, Any]:
        if time.monotonic() - self._observed_at > self._dt / 10:  # LeRobot has paused since the step ended
            self._keep(self._env.sense()[0])
        space = self._env.observation_space
        values = _named(self._state_keys, space, self._observation)
        parts = [part for _, part in leaves(space, self._observation)]
        for name, picture in self.cameras.items():
            pixels = np.atleast_3d(parts[picture.part])[..., picture.channels]
            values[name] = np.broadcast_to(pixels, picture.shape).copy()
        return values

    @check_if_not_connected
    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        """Take one step of the task's `dt`. Returns what the robot was sent, after limits and takeovers."""
        given = {name.removesuffix(_SUFFIX) + _SUFFIX: value for name, value in action.items()}
        if missing := [key for key in self._action_keys if key not in given]:
            self.hold()
            raise ValueError(f"the action has {', '.join(action)}, but the task needs {', '.join(missing)}")
        space = self._env.action_space
        values = from_numbers(space, np.array([float(given[key]) for key in self._action_keys]))
        observation, _, terminated, truncated, info = self._env.step(values)
        self._keep(observation)
        if np.any(terminated) or truncated:
            self._end_episode(info["cause"])
        if "applied_action" not in info:  # a takeover that the Task cannot put as an action
            return dict.fromkeys(self._action_keys, np.nan)
        return _named(self._action_keys, space, info["applied_action"])

    @check_if_not_connected
    def hold(self) -> None:
        self._env.pause()

    @check_if_not_connected
    def disconnect(self) -> None:
        """Stop the robot, and leave it to the next client."""
        env, self._env = self._env, None
        env.close()

    @property
    def is_calibrated(self) -> bool:
        return True

    def calibrate(self) -> None:
        """That is the ROS driver's job."""

    def configure(self) -> None:
        """The task file has all settings."""

    def _keep(self, observation: Any) -> None:
        self._observation, self._observed_at = observation, time.monotonic()

    def _end_episode(self, cause: str) -> None:
        self._ended_episodes += 1
        _log.info("Episode %d ended by: %s", self._ended_episodes, cause)
        if self._ended_episodes == self.config.episodes:
            raise SystemExit  # LeRobot gives a real robot no other way to end a command. It still cleans up.
        self._keep(self._env.reset()[0])


def _named(keys: list[str], space: Any, value: Any) -> dict[str, Any]:
    return dict(zip(keys, np.frombuffer(numbers(space, value)).tolist(), strict=True))
