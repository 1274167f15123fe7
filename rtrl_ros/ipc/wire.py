"""Values and errors as bytes, for sockets and pipes. Nothing that arrives is ever executed.

A message is the length of its outline (4 bytes, little-endian), the outline in msgpack, and then the raw
buffer of each array in it, in order. msgpack walks the value, and calls us only for what it does not know.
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
from rtrl_ros.system.old_python import add_note

MAX_BYTES = 1 << 30
MAX_INT_BITS = 4096

_TUPLE, _ARRAY, _SCALAR, _BIG_INT = range(4)  # msgpack extension codes
_TUPLE_MARK = msgpack.ExtType(_TUPLE, b"")  # the first item of a list that is a tuple
_LAYOUT = re.compile(rb"[<>|][biufcSU][1-9][0-9]{0,6}( [0-9]{1,10}){0,32}")  # dtype and shape
_LENGTH_BYTES = 4
_SMALL_BYTES = 512
_NUMPY_TYPES = (np.ndarray, np.number, np.bool_)
_SPECIMEN = (np.zeros(1, np.float32), 0.0, False, {"age": {"sensor": 0.0}, "cause": ""})  # like a step


def pack(value: Any, max_outline_bytes: int = MAX_BYTES) -> bytes:
    """The message for `value`, or a ValueError.

    It may hold None, bool, int, float, str, bytes, lists, tuples, dicts, and numpy arrays and scalars of
    numbers or text, nested some hundreds deep at most. A subclass arrives as its base.
    """
    buffers: list[Any] = []
    buffer_bytes = 0

    def convert(item: Any) -> Any:
        nonlocal buffer_bytes
        if isinstance(item, tuple):
            return [_TUPLE_MARK, *item]
        if not isinstance(item, _NUMPY_TYPES):
            return _convert_rare(item)
        buffer_bytes += item.nbytes
        if buffer_bytes > MAX_BYTES:
            raise ValueError(f"{buffer_bytes} bytes of arrays are beyond the limit of {MAX_BYTES}")
        # `tobytes` is the quicker call, and the other spares a large array one copy.
        buffers.append(item.tobytes() if buffer_bytes < _SMALL_BYTES else np.ascontiguousarray(item))
        return _layout_mark(_ARRAY if isinstance(item, np.ndarray) else _SCALAR, item.dtype, item.shape)

    outline = msgpack.Packer(default=convert, strict_types=True, unicode_errors="surrogatepass").pack(value)
    if len(outline) > max_outline_bytes:
        raise _outline_too_long(len(outline), max_outline_bytes)
    return b"".join([len(outline).to_bytes(_LENGTH_BYTES, "little"), outline, *buffers])


def unpack(data: bytes | bytearray | memoryview, max_outline_bytes: int = MAX_BYTES) -> Any:
    """The value in a message, sharing no memory with it. Any other bytes give a ValueError.

    Each byte of the outline may become a Python object, so limit it where the sender is not trusted.
    """
    view = memoryview(data)
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    loose_marks = 0

    def extension(code: int, payload: bytes) -> Any:
        nonlocal end, loose_marks
        if code == _TUPLE:
            loose_marks += 1
            return _TUPLE_MARK
        if code == _BIG_INT and len(payload) * 8 <= MAX_INT_BITS:
            return int.from_bytes(payload, "little", signed=True)
        dtype, shape, size = _parse_layout(code, payload)
        start, end = end, end + size
        array = np.ndarray(shape, dtype, bytearray(view[start:end]))  # quicker than numpy's own copy
        if dtype.kind == "U":
            _check_text(array)
        return array if code == _ARRAY else array[()]

    def sequence(items: list) -> list | tuple:
        nonlocal loose_marks
        if items and items[0] is _TUPLE_MARK:
            loose_marks -= 1
            return tuple(items[1:])
        return items

    try:
        outline = view[_LENGTH_BYTES:end]
        if len(outline) > max_outline_bytes:
            raise _outline_too_long(len(outline), max_outline_bytes)
        if len(outline) > _SMALL_BYTES:  # a dry run, since msgpack allocates whatever length a list claims
            dry_run = msgpack.Unpacker(max_buffer_size=len(outline))
            dry_run.feed(outline)
            dry_run.skip()
        value = msgpack.unpackb(
            outline,
            ext_hook=extension,
            list_hook=sequence,
            strict_map_key=False,
            timestamp=1,  # as a float: it is the one extension that bypasses the hook
            unicode_errors="surrogatepass",
        )
        if end != len(data) or loose_marks:
            raise ValueError("its parts do not add up")
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"malformed message: {str(error) or type(error).__name__}") from None
    return value


def warm_caches() -> None:
    """Bring `pack` and `unpack` into the CPU's caches. After a few idle ms they take twice as long."""
    unpack(pack(_SPECIMEN))


def _outline_too_long(size_bytes: int, limit_bytes: int) -> ValueError:
    return ValueError(
        f"{size_bytes} bytes of lists, dicts and text are beyond the limit of {limit_bytes}; "
        "put large data in numpy arrays"
    )


def _convert_rare(item: Any) -> Any:
    if type(item) is int:  # beyond 64 bits
        if item.bit_length() >= MAX_INT_BITS:
            raise ValueError(f"an integer of {item.bit_length()} bits is beyond the limit of {MAX_INT_BITS}")
        return msgpack.ExtType(_BIG_INT, item.to_bytes(item.bit_length() // 8 + 1, "little", signed=True))
    if isinstance(item, str):
        return str.__str__(item)  # an enum's value, not its name
    bases: tuple[type, ...] = int, float, bytes, list, dict
    for base in bases:
        if isinstance(item, base):
            return base(item)
    raise ValueError(
        f"cannot send a {type(item).__name__}: use numbers, text, bytes, lists, tuples, dicts or arrays"
    )


@lru_cache(maxsize=256)
def _layout_mark(code: int, dtype: np.dtype, shape: tuple[int, ...]) -> msgpack.ExtType:
    layout = " ".join([dtype.str, *map(str, shape)]).encode()
    if not _LAYOUT.fullmatch(layout):
        raise ValueError(f"cannot send an array of {dtype} with shape {shape}: use numbers or text")
    return msgpack.ExtType(code, layout)


@lru_cache(maxsize=256)
def _parse_layout(code: int, layout: bytes) -> tuple[np.dtype, tuple[int, ...], int]:
    """The dtype, the shape and the size in bytes."""
    if code not in (_ARRAY, _SCALAR) or not _LAYOUT.fullmatch(layout):
        raise ValueError("it holds an unknown kind of value")
    name, *lengths = layout.decode().split()
    dtype, shape = np.dtype(name), tuple(map(int, lengths))
    return dtype, shape, math.prod(shape) * dtype.itemsize


def _check_text(array: np.ndarray) -> None:
    """numpy would make a corrupt str of a character beyond Unicode's last."""
    if (np.frombuffer(array.tobytes(), f"{array.dtype.byteorder}u4") > 0x10FFFF).any():
        raise ValueError("an array's text is not Unicode")


_NEED_MORE_THAN_A_MESSAGE = (
    "UnicodeDecodeError",
    "UnicodeEncodeError",
    "UnicodeTranslateError",
    "ExceptionGroup",
)
_ERRORS: dict[str, type[Exception]] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for module in (builtins, gymnasium.error, errors)
    for kind in vars(module).values()
    if isinstance(kind, type)
    and issubclass(kind, Exception)
    and kind.__name__ not in _NEED_MORE_THAN_A_MESSAGE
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
            add_note(error, f"Raised in another process:\n{trace.rstrip()}")
            return error
    raise ValueError("malformed message: it does not describe an error")
