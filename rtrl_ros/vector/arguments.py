"""Takes a vector environment's arguments apart, into one for each environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

MAX_ENVS = 1024


def count(num_envs: Any) -> int:
    if not isinstance(num_envs, int | np.integer) or not 1 <= num_envs <= MAX_ENVS:
        raise ValueError(f"there must be from 1 to {MAX_ENVS} environments, not {num_envs!r}")
    return int(num_envs)


def autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        known = ", ".join(known.value for known in AutoresetMode)
        raise ValueError(f"autoreset_mode is one of {known}, not {mode!r}") from None


def one_each(values: Any, num_envs: int, what: str) -> list[Any]:
    """A list or tuple has one value for each environment. Anything else is for all."""
    if not isinstance(values, list | tuple):
        return [values] * num_envs
    if len(values) != num_envs:
        raise ValueError(f"got {len(values)} {what} for {num_envs} environments")
    return list(values)


def resets(seed: Any, options: Any, num_envs: int) -> dict[int, dict[str, Any]]:
    """The keywords of `reset`, for each environment that is to be reset."""
    mask = np.ones(num_envs, bool)
    if isinstance(options, Mapping) and "reset_mask" in options:
        options = dict(options)
        mask = np.asarray(options.pop("reset_mask"))
        if mask.dtype != bool or mask.shape != (num_envs,) or not mask.any():
            raise ValueError(f"reset_mask needs {num_envs} booleans, at least one of them true, not {mask}")
    if isinstance(seed, np.ndarray | range):
        seed = np.asarray(seed).tolist()
    if isinstance(seed, int | np.integer):
        seed = list(range(seed, seed + num_envs))
    seeds = [int(own) if isinstance(own, np.integer) else own for own in one_each(seed, num_envs, "seeds")]
    each = one_each(options, num_envs, "options")
    return {index: {"seed": seeds[index], "options": each[index]} for index in np.flatnonzero(mask).tolist()}


def actions(space: Space, batch: Any, num_envs: int) -> list[Any]:
    """`space` is that of the whole batch."""
    _check_complete(space, batch, num_envs, "actions")
    return list(iterate(space, batch))


def _check_complete(space: Space, batch: Any, num_envs: int, name: str) -> None:
    """Gymnasium's `iterate` does not count, and some versions drop what one part has more than another."""
    if isinstance(space, spaces.Dict):
        if not isinstance(batch, Mapping) or batch.keys() != space.keys():
            raise ValueError(f"{name} must be a dict with the keys {list(space.keys())}, not {batch!r:.80}")
        for key, part in space.spaces.items():
            _check_complete(part, batch[key], num_envs, f"{name}[{key!r}]")
        return
    try:
        length = len(batch)
    except TypeError:
        raise ValueError(
            f"{name} needs one entry for each of {num_envs} environments, not {batch!r:.80}"
        ) from None
    if isinstance(space, spaces.Tuple):
        if length != len(space):
            raise ValueError(f"{name} needs {len(space)} parts, not {length}")
        for index, part in enumerate(space):
            if isinstance(part, spaces.Box | spaces.MultiDiscrete | spaces.Dict | spaces.Tuple):
                _check_complete(part, batch[index], num_envs, f"{name}[{index}]")
    elif length != num_envs:
        raise ValueError(f"got {length} {name} for {num_envs} environments")
    elif isinstance(batch, list | tuple):
        for index, action in enumerate(batch):
            if action is None:
                raise ValueError(f"{name}[{index}] is missing")
