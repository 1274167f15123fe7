"""A task's observations and actions as the networks see them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from rtrl_ros.core.step_spaces import leaves
from rtrl_ros.policies.policy import Policy

if TYPE_CHECKING:
    from rtrl_ros.vision.encoder import Encoder

Inputs = dict[str, np.ndarray]

_MIN_IMAGE_SIDE = 36  # what SB3's convolutions need
_MIN_ENCODED_SIDE = 16  # a smaller picture has about as few pixels as it would have features


class Interface:
    """Inputs are `state`, one flat vector, and channel-first images. Continuous actions run from −1 to 1.

    With an `encoder` there are no images: each camera's features are in the state, in its place.
    With a `base` policy, the state ends in that policy's unit action. `switches` are the numbers of the
    action that take only certain positions, such as a gripper's, with those positions from −1 to 1.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        base: Policy | None = None,
        switches: Mapping[int, np.ndarray] | None = None,
        encoder: "Encoder | None" = None,
    ) -> None:
        self._observations, self.base, self.switches = observation_space, base, switches or {}
        self.action_size = spaces.flatdim(action_space) if isinstance(action_space, spaces.Box) else 1
        parts: list[Any] = [part for part, _ in leaves(observation_space)]
        self.encoder, self._are_encoded = encoder, [bool(encoder) and is_camera(part) for part in parts]
        self._image_names = [
            f"image{index}" if _is_image(part) and not encoder else "" for index, part in enumerate(parts)
        ]
        """For each part of an observation: its name as an input, or "" if it goes into the state."""
        self.has_images = any(self._image_names)
        if any(part.shape is None for part in parts):
            raise ValueError(f"a policy needs observations of a fixed size, not {observation_space}")
        inputs: dict[str, Space] = {
            name: spaces.Box(0, 255, (part.shape[2], *part.shape[:2]), np.uint8)
            for name, part in zip(self._image_names, parts, strict=True)
            if name
        }
        self.state_size = sum(
            encoder.size_of_window(part.shape, part.dtype) if encoder and is_encoded else spaces.flatdim(part)
            for part, name, is_encoded in zip(parts, self._image_names, self._are_encoded, strict=True)
            if not name
        )
        self.state_size += self.action_size if base else 0
        if self.state_size:
            inputs["state"] = spaces.Box(-np.inf, np.inf, (self.state_size,), np.float32)
        self.input_space = spaces.Dict(inputs)

        self.is_state_alone = (
            isinstance(observation_space, spaces.Box)
            and observation_space.dtype != np.uint8
            and not (base or any(self._are_encoded))
        )
        """Whether `inputs` only copies the observation."""

        self._actions: Any = action_space
        self._is_discrete = isinstance(action_space, spaces.Discrete)
        self.unit_space: Space
        if isinstance(action_space, spaces.Discrete):
            self.unit_space = spaces.Discrete(action_space.n)
        elif isinstance(action_space, spaces.Box) and action_space.is_bounded():
            self._low, self._high = action_space.low.ravel(), action_space.high.ravel()
            self._centre, self._reach = self._high / 2 + self._low / 2, self._high / 2 - self._low / 2
            self._is_whole = np.issubdtype(action_space.dtype, np.integer)
            self.unit_space = spaces.Box(-1, 1, self._low.shape, np.float32)
        else:
            raise ValueError(f"a policy needs a Box of bounded actions, or a Discrete, not {action_space}")

    def describe(self) -> dict[str, Any]:
        """What two tasks must have in common to share a policy, fit for JSON."""
        inputs = {name: list(space.shape or ()) for name, space in self.input_space.items()}
        described: dict[str, Any] = {"observations": inputs}
        if self.encoder:
            cameras = (part for part, _ in leaves(self._observations) if is_camera(part))
            described["cameras"] = [[*(part.shape or ()), str(part.dtype)] for part in cameras]
        if self._is_discrete:
            return described | {"actions": int(self._actions.n)}
        limits = [[float(f"{value:.6g}") for value in side] for side in (self._low, self._high)]
        return described | {"actions": {"low": limits[0], "high": limits[1]}}

    def inputs(self, observation: Any) -> Inputs:
        """Call it once for each observation, in order. Images share their memory with the observation."""
        if self.is_state_alone:
            return {"state": np.array(observation, np.float32).ravel()}
        inputs, state = {}, []
        for name, is_encoded, (part, value) in zip(
            self._image_names, self._are_encoded, leaves(self._observations, observation), strict=True
        ):
            if name:
                inputs[name] = value.transpose(2, 0, 1)
            elif is_encoded and self.encoder:
                state.append(self.encoder.of_window(value))
            else:
                state.append(_flat(part, value))
        if self.base:
            state.append(self.to_unit(self.base(observation)))
        if state:
            inputs["state"] = np.concatenate(state, axis=None, dtype=np.float32)
        return inputs

    def to_robot(self, unit_action: np.ndarray) -> Any:
        if self._is_discrete:
            return int(unit_action) + int(self._actions.start)
        action = np.minimum(np.maximum(self._centre + unit_action * self._reach, self._low), self._high)
        if self._is_whole:
            action = np.rint(action)
        return action.astype(self._actions.dtype).reshape(self._actions.shape)

    def to_unit(self, action: Any) -> np.ndarray:
        if self._is_discrete:
            return np.asarray(action - self._actions.start)
        unit_action = (np.ravel(action) - self._centre) / np.where(self._reach, self._reach, 1)
        return unit_action.clip(-1, 1).astype(np.float32)


def is_camera(space: Space) -> bool:
    """Whether an encoder takes this part of an observation: pictures as bytes, or depths in metres."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3):
        return False
    is_depth = space.dtype == np.float32 and not space.low.any() and space.high.min() > 1
    return bool(is_depth or space.dtype == np.uint8) and min(space.shape[:2]) >= _MIN_ENCODED_SIDE


def _is_image(space: Space) -> bool:
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3):
        return False
    height, width, channels = space.shape
    return min(height, width) >= max(_MIN_IMAGE_SIDE, channels)  # SB3 takes the shortest axis for channels


def _flat(space: Space, value: Any) -> Any:
    if isinstance(space, spaces.Box):
        return value / 255 if space.dtype == np.uint8 else value
    return spaces.flatten(space, value)
