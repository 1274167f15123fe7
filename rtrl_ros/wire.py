"""Values and errors as bytes, for sockets and pipes. Nothing that arrives is ever executed.

A message is the length of its outline (4 bytes, little-endian), the outline in msgpack, and then the raw
buffer of each array and `bytes` in it, in order. Every msgpack list of the outline starts with a tag.
"""

import builtins
import math
import re
import traceback
from functools import lru_cache
from typing import Any

import gymnasium.error
import msgpack
import numpy as np

from rtrl_ros import errors

MAX_BYTES = 1 << 30
MAX_OUTLINE_BYTES = 4 << 20  # all but the buffers: each of these bytes may become a Python object
MAX_DEPTH = 32
MAX_INT_BITS = 4096

_LIST, _TUPLE, _ARRAY, _SCALAR, _BYTES, _BIG_INT = range(6)
_LENGTH_BYTES = 4
_PLAIN = frozenset({type(None), bool, int, float, str})
_DTYPE = re.compile(r"[<>|][biufcSU][1-9][0-9]{0,6}")


def pack(value: Any) -> bytes:
    """The message for `value`, or a ValueError.

    It may hold None, bool, int, float, str, bytes, lists, tuples, dicts whose keys are numbers or
    strings, and numpy arrays and scalars of numbers or text. A subclass arrives as its base.
    """
    buffers: list[Any] = []
    try:
        outline = msgpack.packb(_outline(value, buffers, MAX_DEPTH), unicode_errors="surrogatepass")
    except OverflowError:
        raise ValueError("cannot send a dict key beyond 64 bits") from None
    _check_size(len(outline), _LENGTH_BYTES + len(outline) + sum(map(len, buffers)))
    return b"".join([len(outline).to_bytes(_LENGTH_BYTES, "little"), outline, *buffers])


def unpack(data: bytes | bytearray | memoryview) -> Any:
    """The value in a message, sharing no memory with it. Any other bytes give a ValueError."""
    reader = _Reader(memoryview(data))
    try:
        outline = reader.take(int.from_bytes(reader.take(_LENGTH_BYTES), "little"))
        _check_size(len(outline), len(data))
        # A dry run first, since msgpack allocates a list as long as its header claims.
        dry_run = msgpack.Unpacker(max_buffer_size=len(outline))
        dry_run.feed(outline)
        dry_run.skip()
        parsed = msgpack.unpackb(outline, strict_map_key=False, unicode_errors="surrogatepass")
        value = reader.value(parsed, MAX_DEPTH)
        if reader.rest:
            raise ValueError(f"{len(reader.rest)} bytes follow its end")
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"malformed message: {str(error) or type(error).__name__}") from None
    return value


def _check_size(outline_bytes: int, total_bytes: int) -> None:
    if total_bytes > MAX_BYTES:
        raise ValueError(f"a message of {total_bytes} bytes is beyond the limit of {MAX_BYTES}")
    if outline_bytes > MAX_OUTLINE_BYTES:
        raise ValueError(
            f"{outline_bytes} bytes of lists, dicts and text are beyond the limit of {MAX_OUTLINE_BYTES}; "
            "put large data in numpy arrays or bytes"
        )


def _not_too_big(number: int) -> int:
    if number.bit_length() > MAX_INT_BITS:
        raise ValueError(f"an integer of {number.bit_length()} bits is beyond the limit of {MAX_INT_BITS}")
    return number


def _outline(value: Any, buffers: list[Any], depth: int) -> Any:
    if type(value) in _PLAIN:
        if type(value) is int and not -(1 << 63) <= value < 1 << 64:
            return [_BIG_INT, hex(_not_too_big(value))]
        return value
    if isinstance(value, bytes | bytearray):
        buffers.append(value)
        return [_BYTES, len(value)]
    if isinstance(value, np.ndarray | np.number | np.bool_):
        _check_size(0, value.nbytes)
        array = np.asarray(value, order="C")
        code = array.dtype.str
        _dtype(code)
        buffers.append(array.reshape(-1).view(np.uint8).data)
        return [_ARRAY, code, *array.shape] if isinstance(value, np.ndarray) else [_SCALAR, code]
    if isinstance(value, int | float | str):  # an enum, say: msgpack writes its base
        return value
    if not depth:
        raise ValueError(f"cannot send a value that is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {_key(key): _outline(item, buffers, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        tag = _LIST if isinstance(value, list) else _TUPLE
        return [tag, *[_outline(item, buffers, depth - 1) for item in value]]
    raise ValueError(
        f"cannot send a {type(value).__name__}: use numbers, text, bytes, lists, tuples, dicts or arrays"
    )


def _key(key: Any) -> Any:
    if isinstance(key, np.generic):
        key = key.item()
    if key is None or isinstance(key, str | int | float | bytes):
        return key
    raise ValueError(f"cannot send a dict key that is a {type(key).__name__}: use a string or a number")


@lru_cache(maxsize=64)
def _dtype(code: str) -> np.dtype:
    if not _DTYPE.fullmatch(code):
        raise ValueError(f"only arrays of numbers or text can be sent, not of dtype {code[:20]!r}")
    return np.dtype(code)


class _Reader:
    """Rebuilds a value from its outline, and takes each buffer off the rest of the message."""

    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.rest):
            raise ValueError(f"it announces {size} bytes where {len(self.rest)} are left")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def value(self, outline: Any, depth: int) -> Any:
        if type(outline) in _PLAIN:
            return outline
        if type(outline) is dict and depth:
            if not all(type(key) in _PLAIN or type(key) is bytes for key in outline):
                raise ValueError("a dict key is neither a string nor a number")
            return {key: self.value(item, depth - 1) for key, item in outline.items()}
        if type(outline) is list and outline:
            tag, *parts = outline
            if tag == _ARRAY:
                return self.array(*parts)
            if tag == _SCALAR:
                return self.array(*parts)[()]
            if tag == _BYTES:
                return bytes(self.take(*parts))
            if tag == _BIG_INT:
                (digits,) = parts
                return _not_too_big(int(digits, 16))
            if tag in (_LIST, _TUPLE) and depth:
                items = [self.value(item, depth - 1) for item in parts]
                return items if tag == _LIST else tuple(items)
        raise ValueError(f"it holds an unknown kind of value, or is nested more than {MAX_DEPTH} deep")

    def array(self, code: str, *shape: int) -> np.ndarray:
        dtype = _dtype(code)
        if len(shape) > MAX_DEPTH or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError("an array's shape is not valid")
        array = np.frombuffer(self.take(math.prod(shape) * dtype.itemsize), dtype)
        # numpy would make a corrupt str of such a character.
        if dtype.kind == "U" and (array.view(f"{code[0]}u4") > 0x10FFFF).any():
            raise ValueError("an array's text is not Unicode")
        return array.reshape(shape).copy()


_NEED_MORE_THAN_A_MESSAGE = (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError, ExceptionGroup)
_ERRORS: dict[str, type[Exception]] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for module in (builtins, gymnasium.error, errors)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Exception) and kind not in _NEED_MORE_THAN_A_MESSAGE
}
_ERROR_NAMES = {kind: name for name, kind in _ERRORS.items()}
_MAX_ERROR_CHARACTERS = 50_000


def describe_error(error: BaseException) -> dict[str, str]:
    """What `rebuild_error` needs, as a value that `pack` always takes."""
    names = (_ERROR_NAMES[kind] for kind in type(error).__mro__ if kind in _ERROR_NAMES)
    # A KeyError puts quotes round its message, and would do so a second time.
    message = error.args[0] if isinstance(error, KeyError) and error.args else error
    return {
        "type": next(names, _ERROR_NAMES[RuntimeError]),
        "message": str(message)[:_MAX_ERROR_CHARACTERS],
        "traceback": "".join(traceback.format_exception(error))[-_MAX_ERROR_CHARACTERS:],
    }


def rebuild_error(description: Any) -> Exception:
    """The described error, with its traceback as a note.

    It has the same class if that is Python's, Gymnasium's or ours, and otherwise the nearest such base.
    """
    match description:
        case {"type": str(name), "message": str(message), "traceback": str(trace)}:
            error = _ERRORS.get(name, RuntimeError)(message)
            error.add_note(f"Raised in another process:\n{trace.rstrip()}")
            return error
    raise ValueError("malformed message: it does not describe an error")
