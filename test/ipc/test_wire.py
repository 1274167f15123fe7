import collections
import contextlib
import enum
import functools
import json
import pickle
import tracemalloc

import gymnasium
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from rtrl_ros import ConfigError, EmergencyStop, RobotFault
from rtrl_ros.ipc import wire

dtypes = st.one_of(
    npst.boolean_dtypes(),
    npst.integer_dtypes(),
    npst.unsigned_integer_dtypes(),
    npst.floating_dtypes(),
    npst.complex_number_dtypes(),
)
arrays = npst.arrays(dtypes | npst.unicode_string_dtypes(), npst.array_shapes(min_dims=0, min_side=0))
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | arrays
    | dtypes.flatmap(npst.from_dtype),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(0, 9), inner)
    ),
    max_leaves=8,
)


def assert_same(got, sent):
    assert type(got) is type(sent)
    if isinstance(sent, dict):
        assert_same(list(got.items()), list(sent.items()))
    elif isinstance(sent, list | tuple):
        for pair in zip(got, sent, strict=True):
            assert_same(*pair)
    elif isinstance(sent, np.ndarray | np.generic):
        assert (got.dtype, got.shape, got.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())
    else:
        assert repr(got) == repr(sent)


def message(outline, buffers=b""):
    packed = outline if isinstance(outline, bytes) else msgpack.packb(outline)
    return len(packed).to_bytes(4, "little") + packed + buffers


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


def array_mark(layout):
    return msgpack.ExtType(1, layout.encode())


@given(values)
def test_values_arrive_as_they_left(value):
    assert_same(wire.unpack(wire.pack(value)), value)


@pytest.mark.parametrize(
    "value",
    [
        2**64 - 1,
        2**64,
        -(2**63) - 1,
        2**200,
        "\udcff",
        nested(100),
        {(1, (2,)): 2**70, 2**70: ()},
        np.eye(4)[::-2].T,
    ],
)
def test_edge_values_arrive_as_they_left(value):
    assert_same(wire.unpack(wire.pack(value)), value)


def test_subclasses_arrive_as_their_base():
    point = collections.namedtuple("Point", "x y")(enum.IntEnum("Mode", "A").A, np.str_("a"))
    assert_same(wire.unpack(wire.pack(collections.OrderedDict({np.int8(1): point}))), {np.int8(1): (1, "a")})


def test_arrays_are_the_callers_own():
    data = bytearray(wire.pack(np.arange(3.0)))
    array = wire.unpack(data)
    data[:] = bytes(len(data))
    array += 1
    assert array.tolist() == [1, 2, 3]


def test_the_outline_has_a_limit_of_its_own():
    assert len(wire.unpack(wire.pack(np.zeros(1000), 100), 100)) == 1000
    with pytest.raises(ValueError, match="numpy arrays"):
        wire.pack([0] * 1000, 100)
    with pytest.raises(ValueError, match="numpy arrays"):
        wire.unpack(wire.pack([0] * 1000), 100)


@pytest.mark.parametrize(
    "value",
    [
        object(),
        {1},
        [1 << wire.MAX_INT_BITS],
        np.array([None]),
        np.zeros(1, "i4,i4"),
        pytest.param(nested(2000), id="deep"),
        np.broadcast_to(np.uint8(0), wire.MAX_BYTES + 1),
    ],
)
def test_other_values_are_refused(value):
    with pytest.raises(ValueError, match=r"send|sent|limit"):
        wire.pack(value)


MALFORMED = {
    "empty": b"",
    "pickle": pickle.dumps([1]),
    "trailing bytes": wire.pack(1) + b"x",
    "cut short": wire.pack(np.zeros(4))[:-1],
    "object array": message(array_mark("|O8 1"), bytes(8)),
    "huge array": message(array_mark("<f8 9999999999")),
    "negative shape": message(array_mark("<f8 -1 -1"), bytes(8)),
    "bad character": message(array_mark("<U1 1"), b"\xff" * 4),
    "huge integer": message(msgpack.ExtType(3, bytes(2000))),
    "extension": message(msgpack.ExtType(9, b"")),
    "loose tuple mark": message([1, msgpack.ExtType(0, b"")]),
    "list as key": message(b"\x81\x90\x00"),
    "deep lists": message(b"\x92\x00" * 5000 + b"\x00"),
    "deep dicts": message(b"\x81\x00" * 5000 + b"\x00"),
    "lists that claim to be long": message(b"\xdd\x00\x01\x00\x00" * 900 + bytes(1 << 16)),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_messages_are_refused_in_little_memory(name):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="malformed message"):
            wire.unpack(MALFORMED[name])
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@given(values, st.integers(0), st.integers(0, 255))
def test_a_damaged_message_gives_a_value_that_can_be_sent_or_a_value_error(value, where, byte):
    data = bytearray(wire.pack(value))
    data[where % len(data)] = byte
    got = None
    with contextlib.suppress(ValueError):
        got = wire.unpack(data)
    assert_same(wire.unpack(wire.pack(got)), got)


def carried(error):
    try:
        raise error
    except BaseException as raised:
        return wire.rebuild_error(wire.unpack(wire.pack(wire.describe_error(raised))))


@pytest.mark.parametrize(
    "error",
    [
        ConfigError("a"),
        RobotFault("b"),
        EmergencyStop("c"),
        gymnasium.error.ResetNeeded("d"),
        KeyError("e"),
        FileNotFoundError(2, "No such file", "f"),
    ],
)
def test_errors_keep_their_class_message_and_traceback(error):
    got = carried(error)
    assert (type(got), str(got)) == (type(error), str(error))
    assert "in carried" in got.__notes__[0]


@pytest.mark.parametrize(
    ("error", "base"),
    [
        (json.JSONDecodeError("bad", "", 0), ValueError),
        (UnicodeDecodeError("utf-8", b"x", 0, 1, "bad"), UnicodeError),
        (SystemExit(3), RuntimeError),
    ],
)
def test_other_errors_become_their_nearest_base(error, base):
    got = carried(error)
    assert type(got) is base
    assert type(error).__name__ in got.__notes__[0]


def test_a_description_cannot_name_any_other_class():
    description = {"type": "builtins.SystemExit", "message": "", "traceback": ""}
    assert type(wire.rebuild_error(description)) is RuntimeError
    with pytest.raises(ValueError, match="malformed"):
        wire.rebuild_error([description])
