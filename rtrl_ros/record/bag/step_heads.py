"""The first fields of a bag's Steps, which are all that a list of episodes needs.

A library would read whole Steps, and take ten times as long.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from rtrl_ros.record.bag.reader import STEP_TYPE, Bag

_COUNT, _NUMBERS, _RESULT, _FLAGS = map(struct.Struct, ("<I", "<QQ", "<d", "<??"))
_TIMES, _SEED = struct.Struct("<dd8x"), struct.Struct("<Q")  # the third time, the reaction, is skipped


class StepHead(NamedTuple):
    """As in `Step.msg`. The arrays are the bytes of their float64."""

    run: str
    episode: int
    step_index: int
    action: bytes
    applied: bytes
    applied_action: bytes
    reward: float
    cause: str
    stalled: bool
    takeover: bool
    duration: float
    overrun: float
    seed: int


def step_heads(bag: Bag) -> Iterator[tuple[StepHead, int]]:
    """With their log times. It passes over what is no Step, which `read_steps` reports."""
    for _, _, time_ns, payload in bag.messages(bag.topics_of(STEP_TYPE), unchecked=True):
        try:
            yield _parse(payload[4:]), time_ns
        except (struct.error, UnicodeDecodeError):
            continue


def _parse(data: bytes) -> StepHead:
    _, at = _sequence(data, 8, 1)  # the frame, after the stamp
    run, at = _sequence(data, at, 1)
    episode, index = _NUMBERS.unpack_from(data, at := at + -at % 8)
    _, at = _sequence(data, at + _NUMBERS.size, 8)  # the observation
    action, at = _sequence(data, at, 8)
    applied, at = _sequence(data, at, 8)
    applied_action, at = _sequence(data, at, 8)
    (reward,) = _RESULT.unpack_from(data, at := at + -at % 8)
    _, at = _sequence(data, at + _RESULT.size + _FLAGS.size, 8)  # the rewards, after the two ends
    _, at = _sequence(data, at, 1)  # the terminations
    cause, at = _sequence(data, at, 1)
    stalled, takeover = _FLAGS.unpack_from(data, at)
    at += _FLAGS.size
    duration, overrun = _TIMES.unpack_from(data, at := at + -at % 8)
    _, at = _sequence(data, at + _TIMES.size, 8)  # the ages
    (seed,) = _SEED.unpack_from(data, at + -at % 8)
    results = reward, cause[:-1].decode(), stalled, takeover, duration, overrun, seed
    return StepHead(run[:-1].decode(), episode, index, action, applied, applied_action, *results)


def _sequence(data: bytes, at: int, item_bytes: int) -> tuple[bytes, int]:
    """Its items, and where it ends."""
    (count,) = _COUNT.unpack_from(data, at := at + -at % 4)
    start = at + 4 + (-(at + 4) % item_bytes if count else 0)
    end = start + count * item_bytes
    return data[start:end], end
