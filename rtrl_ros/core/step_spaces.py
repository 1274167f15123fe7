"""How a Step holds the values of a space, and how a bag or a server describes the space."""

import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

_MAX_VALUES = 1 << 27
_FLOAT64, _UINT8 = np.dtype(np.float64), np.dtype(np.uint8)


def is_stored(space: Space) -> bool:
    """Whether a Step holds this part of a space. It holds no images: the bag has the frames already."""
    if space.shape is None:
        return False
    if len(space.shape) < 2:
        return True
    return space.dtype != _UINT8 and (len(space.shape) == 2 or math.prod(space.shape) < 256)


def numbers(space: Space, value: Any) -> bytes:
    """The numbers of a value as float64, in the order of its space, without images."""
    # This runs between an observation and its action, so it avoids generators and abstract classes.
    if type(space) is spaces.Box and len(space.shape) == 1:
        return array("d", value).tobytes() if type(value) is list else np.asarray(value, _FLOAT64).tobytes()
    parts = getattr(space, "spaces", None)
    if isinstance(parts, dict):
        return b"".join([numbers(part, value[key]) for key, part in parts.items()])
    if space.shape is None and isinstance(space, spaces.Tuple):
        return b"".join(map(numbers, space.spaces, value))
    return np.asarray(value, _FLOAT64).tobytes() if is_stored(space) else b""


def children(space: spaces.Dict | spaces.Tuple) -> Iterable[tuple[Any, Space]]:
    """Each with its key or its index."""
    return space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)


def leaves(space: Space, value: Any = None) -> Iterator[tuple[Space, Any]]:
    """The parts of a space that are no Dict and no Tuple, each with its share of `value`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in children(space):
            yield from leaves(part, None if value is None else value[key])
    else:
        yield space, value


def nest(space: Space, make: Callable[[Space], Any]) -> Any:
    """The inverse of `leaves`: dicts and tuples of what `make` gives for each part."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, make) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(part, make) for part in space.spaces)
    return make(space)


def stored_size(space: Space) -> int:
    """How many `numbers` a value has."""
    return sum(math.prod(part.shape or ()) for part, _ in leaves(space) if is_stored(part))


def from_numbers(space: Space, values: np.ndarray, exact: bool = False) -> Any:
    """The inverse of `numbers`, along the last axis. With `exact`, a Box's values stay float64."""
    if exact and type(space) is spaces.Box and values.shape == space.shape:
        return values.copy()
    end = 0

    def take(part: Any) -> Any:
        nonlocal end
        start, end = end, end + math.prod(part.shape)
        dtype = np.float64 if exact and isinstance(part, spaces.Box) else part.dtype
        return values[..., start:end].reshape(values.shape[:-1] + part.shape).astype(dtype)[()]

    return nest(space, take)


def space_as_plain(space: Space) -> dict[str, Any]:
    """Fit for JSON. Of a graph or an unknown space, only the kind is kept."""
    match space:
        case spaces.Box():
            limits = {"low": _plain_limit(space.low), "high": _plain_limit(space.high)}
            return {"kind": "Box", "shape": list(space.shape), "dtype": space.dtype.name, **limits}
        case spaces.Discrete():
            return {
                "kind": "Discrete",
                "n": int(space.n),
                "start": int(space.start),
                "dtype": str(space.dtype),
            }
        case spaces.MultiDiscrete():
            limits = {"n": space.nvec.tolist(), "start": space.start.tolist()}
            return {"kind": "MultiDiscrete", "dtype": str(space.dtype), **limits}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [[key, space_as_plain(part)] for key, part in space.items()]}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"kind": kind, "parts": list(map(space_as_plain, space.spaces))}
        case spaces.Text():
            lengths = [space.min_length, space.max_length]
            return {"kind": "Text", "lengths": lengths, "characters": "".join(space.character_list)}
        case spaces.Sequence():
            return {"kind": "Sequence", "part": space_as_plain(space.feature_space), "stack": space.stack}
    return {"kind": type(space).__name__}


def _plain_limit(limit: np.ndarray) -> list[float | str]:
    """One value if all are the same. JSON has no infinity, so that is text."""
    values = limit.ravel()[:1] if np.all(limit == limit.ravel()[:1]) else limit.ravel()
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def number_dtype(name: Any) -> np.dtype:
    """From a name that a file gives. numpy would take far more, such as texts of gigabytes each."""
    if not re.fullmatch("bool|u?int(8|16|32|64)|float(16|32|64|128)", str(name)):
        raise ValueError(f"{name!r:.40} is no type of number")
    return np.dtype(name)


def space_from_plain(plain: dict[str, Any]) -> Space:
    """The inverse of `space_as_plain`. An unknown kind is a space of no shape."""
    dtype: Any = number_dtype(dict(plain).get("dtype", "int64"))
    match plain:
        case {"kind": "Box", "shape": shape, "dtype": _, "low": low, "high": high}:
            if math.prod(map(int, shape)) > _MAX_VALUES:
                raise ValueError(f"a space has more than {_MAX_VALUES} values")
            low, high = (np.resize(np.array(limit, object).astype(dtype), shape) for limit in (low, high))
            return spaces.Box(low, high, dtype=dtype)
        case {"kind": "Discrete", "n": n, "start": start}:
            # Gymnasium 1.1 has no such keyword, and needs none for its one dtype.
            keywords = {} if dtype == np.int64 else {"dtype": dtype}
            return spaces.Discrete(n, start=start, **keywords)
        case {"kind": "MultiDiscrete", "n": n, "start": start}:
            return spaces.MultiDiscrete(n, dtype, start=start)
        case {"kind": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"kind": "Dict", "parts": parts}:  # as pairs, since Gymnasium would sort a dict
            return spaces.Dict([(key, space_from_plain(part)) for key, part in parts])
        case {"kind": "Tuple", "parts": parts}:
            return spaces.Tuple(map(space_from_plain, parts))
        case {"kind": "OneOf", "parts": parts}:
            return spaces.OneOf(map(space_from_plain, parts))
        case {"kind": "Text", "lengths": [least, most], "characters": characters}:
            return spaces.Text(most, min_length=least, charset=characters)
        case {"kind": "Sequence", "part": part, "stack": stack}:
            return spaces.Sequence(space_from_plain(part), stack=stack)
    return Space()
