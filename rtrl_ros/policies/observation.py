"""An observation as the named arrays that other people's models take."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rtrl_ros.core.step_spaces import nest


def named_parts(space: Space, observation: Any) -> dict[str, np.ndarray]:
    """The entries of a Dict, or else one called `state`. What is no Box is flattened as by Gymnasium."""
    if type(space) is spaces.Box:  # the usual case, in a fraction of the time
        return {"state": np.array(observation, ndmin=1)}
    entries = (
        [(name, part, observation[name]) for name, part in space.items()]
        if isinstance(space, spaces.Dict)
        else [("state", space, observation)]
    )
    return {
        name: np.atleast_1d(
            np.asarray(value if isinstance(part, spaces.Box) else spaces.flatten(part, value))
        )
        for name, part, value in entries
    }


def zero_observation(space: Space) -> Any:
    """Or, where a part has no zero, its first value."""

    def zero(part: Any) -> Any:
        if part.shape is None:
            raise ValueError(f"a policy needs observations of a fixed size, not {space}")
        return np.zeros(part.shape, part.dtype) + getattr(part, "start", np.zeros((), part.dtype))

    return nest(space, zero)
