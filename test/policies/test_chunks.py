"""Chunks on a handed clock. The policy's plan is a ramp in time, so a right action is the step's own time."""

import numpy as np
import pytest

from rtrl_ros.policies.chunks import ChunkPlayer

DT = 0.02


class Server:
    """Waiting for an answer moves the clock."""

    def __init__(self, delays_s, horizon=50, bias=0.0):
        self.delays_s, self.horizon, self.bias = delays_s, horizon, bias
        self.now = self.waited_s = 0.0
        self.requests = 0
        self.player = ChunkPlayer(self.ask, DT, lambda: self.now)

    def ask(self, step):
        self.due = self.now + self.delays_s[self.requests % len(self.delays_s)]
        self.requests += 1
        self.chunk = (step + np.arange(self.horizon) + self.bias * (self.requests % 2))[:, None]
        return self

    def done(self):
        return self.now >= self.due

    def result(self):
        self.waited_s += max(self.due - self.now, 0) * (self.requests > 1)
        self.now = max(self.now, self.due)
        return self.chunk

    def play(self, steps):
        actions = []
        for step in steps:
            actions.append(self.player.step(step).item())
            self.now += DT
        return np.array(actions)


@pytest.mark.parametrize(
    ("delays_s", "horizon"), [([0.3], 50), ([0.3], 32), ([0.2, 0.42, 0.3], 50), ([0], 50), ([0.005], 4)]
)
def test_each_action_comes_at_its_own_step_with_no_gap(delays_s, horizon):
    server = Server(delays_s, horizon)
    assert server.play(range(500)) == pytest.approx(np.arange(500))
    assert server.waited_s == 0


def test_a_quick_server_is_asked_twice_a_chunk():
    server = Server([0.001])
    server.play(range(500))
    assert server.requests == 20


def test_chunks_that_disagree_are_blended():
    errors = Server([0.3], bias=10).play(range(500)) - np.arange(500)
    assert (errors.min(), errors.max()) == pytest.approx((0, 10))
    assert np.abs(np.diff(errors)).max() < 1


@pytest.mark.parametrize("horizon", [1, 10, 20])
def test_a_server_that_is_too_slow_makes_the_robot_wait_but_never_leap(horizon, caplog):
    server = Server([0.3], horizon)
    assert server.play(range(100)) == pytest.approx(np.arange(100))
    assert server.waited_s > 0 and caplog.text.count("waited") == 1


def test_a_plan_from_before_a_pause_is_not_played():
    server = Server([0.3])
    server.play(range(30))
    server.now += 5
    assert server.play(range(1000, 1050)) == pytest.approx(np.arange(1000, 1050))
