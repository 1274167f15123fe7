"""Fuzz what a server does with a remote agent's requests: `python fuzz/remote.py [libFuzzer options]`."""

import sys
import tempfile
from pathlib import Path

import atheris
import gymnasium
import numpy as np

with atheris.instrument_imports(include=["rtrl_ros"]):
    from rtrl_ros.core.contract import checked_action
    from rtrl_ros.ipc import wire
    from rtrl_ros.remote.protocol import VERSION
    from rtrl_ros.remote.session_guard import SessionGuard

CAPS = ["-max_total_time=60", "-timeout=5", "-rss_limit_mb=512", "-malloc_limit_mb=64", "-max_len=4096"]
TOKEN = "0123456789abcdef"  # in a request, it stands for the real session's


class Counter(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {"options": options}

    def step(self, action):
        observation = checked_action(self.action_space, action)
        self.steps += 1
        return observation, 0.0, False, False, {}


def request(number, method, session="", **arguments):
    return wire.pack([VERSION, number, method, arguments, session, 2.0])


SEEDS = [
    request(1, "describe"),
    request(1, "ping"),
    request(1, "claim", family="a", client="b"),
    request(3, "release", TOKEN),
    request(3, "step", TOKEN, action=np.float32([0.5, 1])),
    request(3, "step", TOKEN, action=[np.int8(1), True]),
    request(3, "reset", TOKEN, seed=2**70, options={1: (b"x", np.array([["é"]]), None)}),
]


def check(data):
    env = Counter()
    guard = SessionGuard(env, 0.5, clock=lambda: 1.0)
    token = wire.unpack(guard.answer(b"peer", request(1, "claim", family="a", client="a")))[3][0]
    guard.answer(b"peer", request(2, "reset", token))
    sent = data.replace(TOKEN.encode(), token.encode())
    _, _, error, _ = wire.unpack(guard.answer(b"peer", sent))
    guard.answer(b"peer", sent)
    assert env.steps <= (TOKEN.encode() in data and not error), "a repeat or a stranger has stepped"
    try:
        value = wire.unpack(data)
    except ValueError:  # anything else is a finding
        return
    packed = wire.pack(value)
    assert wire.pack(wire.unpack(packed)) == packed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], *CAPS, *sys.argv[1:], corpus], check)
        atheris.Fuzz()
