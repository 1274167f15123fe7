"""Gymnasium's spaces as values that `wire` can carry."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces


def describe_space(space: Space) -> tuple:
    match space:
        case spaces.Box():
            return "Box", space.low, space.high
        case spaces.Discrete():
            return "Discrete", space.n, space.start
        case spaces.MultiDiscrete():
            return "MultiDiscrete", space.nvec, space.start
        case spaces.MultiBinary():
            return "MultiBinary", space.n
        case spaces.Text():
            return "Text", space.min_length, space.max_length, "".join(space.character_list)
        case spaces.Sequence():
            return "Sequence", describe_space(space.feature_space), space.stack
        case spaces.Dict():
            return "Dict", {key: describe_space(part) for key, part in space.items()}
        case spaces.Tuple():
            return "Tuple", [describe_space(part) for part in space.spaces]
        case spaces.OneOf():
            return "OneOf", [describe_space(part) for part in space.spaces]
    raise ValueError(f"a {type(space).__name__} space cannot be served; wrap the environment to convert it")


def rebuild_space(description: Any) -> Space:
    match description:
        case "Box", low, high:
            return spaces.Box(low, high, low.shape, low.dtype)
        case "Discrete", n, start:
            # Gymnasium 1.1 has no such keyword, and needs none for its one dtype.
            dtype = {} if n.dtype == np.int64 else {"dtype": n.dtype}
            return spaces.Discrete(n, start=start, **dtype)
        case "MultiDiscrete", nvec, start:
            return spaces.MultiDiscrete(nvec, nvec.dtype, start=start)
        case "MultiBinary", n:
            return spaces.MultiBinary(n)
        case "Text", min_length, max_length, characters:
            return spaces.Text(max_length, min_length=min_length, charset=characters)
        case "Sequence", feature, stack:
            return spaces.Sequence(rebuild_space(feature), stack=stack)
        case "Dict", parts:  # as pairs, since Gymnasium would sort a dict
            return spaces.Dict([(key, rebuild_space(part)) for key, part in parts.items()])
        case "Tuple", parts:
            return spaces.Tuple(map(rebuild_space, parts))
        case "OneOf", parts:
            return spaces.OneOf(map(rebuild_space, parts))
    raise ValueError("malformed message: it does not describe a space")
