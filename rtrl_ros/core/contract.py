"""Holds actions, packets and observations to the shapes that were declared for them."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from rtrl_ros.errors import ConfigError, did_you_mean

if TYPE_CHECKING:  # Blender and remote clients check actions too, and have no pydantic
    from rtrl_ros.config import TaskConfig
    from rtrl_ros.core.sensors import Sensors


def finite_values(value: Any, shape: tuple[int, ...], what: str) -> list[float]:
    """A flat list of the numbers in `value`. Raises `ValueError` unless they are finite and fill `shape`."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{what} must be an array of shape {shape}, not {value!r:.80}") from None
    if array.shape != shape or array.dtype.kind not in "fiub":
        raise ValueError(f"{what} must be numbers of shape {shape}, not {array.dtype} of shape {array.shape}")
    values = array.tolist() if len(shape) == 1 else array.ravel().tolist()
    if not (math.isfinite(sum(values)) or all(map(math.isfinite, values))):  # the first is quicker
        raise ValueError(f"{what} must be finite, not NaN or infinite: {array}")
    return values


def clipped(space: spaces.Box, action: Any) -> np.ndarray:
    return np.minimum(np.maximum(action, space.low), space.high)  # spares np.clip's Python wrappers


def checked_action(space: Space, action: Any) -> Any:
    """A copy of `action`, clipped to the space. Raises `ValueError` if clipping cannot make it fit."""
    if isinstance(space, spaces.Box):
        finite_values(action, space.shape, "the action")
        return clipped(space, action).astype(space.dtype, copy=False)
    if isinstance(space, spaces.Dict) and isinstance(action, Mapping) and action.keys() == space.keys():
        return {key: checked_action(part, action[key]) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple) and isinstance(action, tuple | list) and len(action) == len(space):
        return tuple(map(checked_action, space.spaces, action))
    if not space.contains(action):
        raise ValueError(f"the action {action!r:.80} is not in {space}")
    return copy.deepcopy(action)


def packet_values(config: TaskConfig, packets: Any, may_omit: bool = False) -> list[float]:
    """All actuators' values in file order. One that is left out gets NaN, which stands for its stop."""
    if not isinstance(packets, (dict, Mapping)):  # the first spares a slow check
        raise ValueError(f"a Task must give a dict of packets by actuator, not {packets!r:.80}")
    for name in packets:
        if name not in config.actuators:
            raise ValueError(
                f"the Task has a packet for '{name}'." + did_you_mean(str(name), config.actuators)
            )
    values: list[float] = []
    for name, actuator in config.actuators.items():
        if name in packets:
            values += finite_values(
                np.asarray(packets[name]).ravel(), (len(actuator.low),), f"the packet for '{name}'"
            )
        elif may_omit:
            values += [math.nan] * len(actuator.low)
        else:
            raise ValueError(f"Task.actuate gave no packet for '{name}'")
    return values


def own_observation(space: Space, observation: Any, sensors: Sensors) -> Any:
    """What a Task observed, in the space's dtype and in arrays that the Task will not change later."""
    if isinstance(space, spaces.Box) and not isinstance(observation, dict):
        shape, base = space.shape, getattr(observation, "base", None)
        is_frame = len(shape) == 3 and any(base is sensor.window for sensor in sensors.values())
        observation = (np.asarray if is_frame else np.array)(observation, space.dtype)
        if observation.shape == shape:
            return observation
    elif (
        isinstance(space, spaces.Dict)
        and isinstance(observation, Mapping)
        and observation.keys() == space.keys()
    ):
        return {key: own_observation(part, observation[key], sensors) for key, part in space.spaces.items()}
    elif isinstance(space, spaces.Tuple) and len(observation) == len(space):
        return tuple(
            own_observation(part, item, sensors) for part, item in zip(space, observation, strict=True)
        )
    elif space.contains(observation):
        return observation
    got = f"shape {observation.shape}" if isinstance(observation, np.ndarray) else f"{observation!r:.80}"
    raise ConfigError(
        f"Task.observe gave {got}, which does not fit {space}: set the Task's observation_space"
    )
