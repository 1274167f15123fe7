"""The rules of a session, with no socket and a clock that the test sets."""

import itertools
import math

import gymnasium
import pytest
from hypothesis import given
from hypothesis import strategies as st
from remote_support import Motor

from rtrl_ros.ipc import wire
from rtrl_ros.remote.connection import ServerClock
from rtrl_ros.remote.protocol import VERSION
from rtrl_ros.remote.session_guard import SessionGuard

NOW_S = 100.0


class Caller:
    def __init__(self, guard, name):
        self.guard, self.name, self.ids = guard, name, itertools.count(1)

    def request(self, method, arguments, session="", expires_s=0.0, version=VERSION):
        return wire.pack([version, next(self.ids), method, arguments, session, expires_s])

    def send(self, data):
        _, _, error, result = wire.unpack(self.guard.answer(self.name.encode(), data))
        if error:
            raise wire.rebuild_error(error)
        return result

    def claim(self):
        self.token = self.send(self.request("claim", {"family": self.name, "client": self.name}))[0]
        return self

    def command(self, method, expires_s=NOW_S + 1, **arguments):
        return self.request(method, arguments, session=self.token, expires_s=expires_s)

    def call(self, method, **arguments):
        return self.send(self.command(method, **arguments))


@pytest.fixture
def motor():
    return Motor()


@pytest.fixture
def driver(motor):
    """In control of the motor, which turns."""
    caller = Caller(SessionGuard(motor, 0.5, lambda: NOW_S), "a").claim()
    caller.call("reset")
    caller.call("step", action=[0.5])
    return caller


def test_a_repeated_or_overtaken_request_moves_nothing(driver, motor):
    first, second = driver.command("step", action=[0.25]), driver.command("step", action=[1.0])
    driver.send(second)
    for request in second, first:
        with pytest.raises(ValueError, match="repeat"):
            driver.send(request)
    assert motor.commands == [0.5, 1.0]


@pytest.mark.parametrize("expires_s", [NOW_S - 0.001, math.nan])
def test_a_late_request_stops_the_robot_and_the_next_goes_on(driver, motor, expires_s):
    with pytest.raises(TimeoutError, match="too late"):
        driver.call("step", expires_s=expires_s, action=[1.0])
    assert (motor.commands, motor.speed) == ([0.5], 0)
    driver.call("step", action=[0.25])
    assert motor.speed == 0.25


def test_a_late_pause_still_counts(driver, motor):
    driver.call("pause", expires_s=0.0)
    assert motor.speed == 0


def test_only_a_new_stop_from_the_controller_counts_against_the_call_under_way(driver):
    driver.send(repeated := driver.command("pause"))
    forged = driver.request("pause", {}, session="another")
    for request in repeated, forged, b"junk", driver.command("step", action=[1.0]):
        driver.guard.overhear(request)
    assert not driver.guard.is_asked_to_stop
    driver.guard.overhear(pause := driver.command("pause"))
    assert driver.guard.is_asked_to_stop
    driver.send(pause)
    assert not driver.guard.is_asked_to_stop


def test_a_client_that_was_given_up_comes_back_only_by_a_connection(driver, motor):
    driver.guard.lose_controller()
    reply = driver.guard.answer(driver.guard.controller, driver.command("step", action=[1.0]))
    assert "not in control" in wire.unpack(reply)[2]["message"]
    driver.call("step", action=[0.25])
    assert motor.commands == [0.5, 0.25]


def test_a_repeated_claim_changes_nothing(driver, motor):
    token = driver.token
    assert (driver.claim().token, motor.speed) == (token, 0.5)


def test_a_new_client_starts_afresh_and_the_old_ones_requests_are_void(driver, motor):
    held_back = driver.command("step", action=[1.0])
    driver.guard.lose_controller()
    successor = Caller(driver.guard, "b").claim()
    with pytest.raises(gymnasium.error.ResetNeeded):
        successor.call("step", action=[1.0])
    successor.call("reset")
    successor.call("release")
    driver.claim()
    with pytest.raises(ConnectionResetError):
        driver.send(held_back)
    assert (motor.commands, motor.speed) == ([0.5], 0)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("close", {}),
        ("__init__", {}),
        ("act", {"action": [1]}),
        ("step", {}),
        ("step", {"action": 1, "x": 1}),
    ],
)
def test_only_the_offered_calls_are_made(driver, motor, method, arguments):
    with pytest.raises(ValueError, match=r"no method|malformed"):
        driver.call(method, **arguments)
    assert motor.commands == [0.5]


@given(st.binary() | st.lists(st.sampled_from([VERSION, "step", {}, 0.5, None])).map(wire.pack))
def test_junk_gets_an_error_and_harms_nothing(junk):
    motor = Motor()
    caller = Caller(SessionGuard(motor, 0.5, lambda: NOW_S), "a").claim()
    caller.call("reset")
    caller.call("step", action=[0.5])
    with pytest.raises(ValueError, match="malformed"):
        caller.send(junk)
    assert motor.speed == 0.5
    assert caller.call("step", action=[1.0])[1] == 1


def test_another_protocol_is_named(driver):
    with pytest.raises(ConnectionError, match="same rtrl_ros"):
        driver.send(driver.request("ping", {}, version=VERSION + 1))


def test_a_failing_pause_does_not_lock_the_next_client_out():
    class Broken(Motor):
        def pause(self):
            raise OSError("gone")

    first = Caller(SessionGuard(Broken(), 0.5, lambda: NOW_S), "a").claim()
    first.call("reset")
    first.call("release")
    assert Caller(first.guard, "b").claim().call("reset", seed=1)[1]["seed"] == 1


delays = st.floats(0, 5)


@given(
    st.floats(-1e6, 1e6), st.floats(0.9991, 1.001), st.lists(st.tuples(delays, delays, delays), min_size=1)
)
def test_the_servers_clock_is_never_overestimated(offset_s, rate, exchanges):
    clock, now_s = ServerClock(), 0.0
    for there_s, back_s, idle_s in exchanges:
        clock.update(now_s, offset_s + rate * (now_s + there_s), now_s + there_s + back_s)
        now_s += there_s + back_s + idle_s
        assert clock.at_least(now_s) <= offset_s + rate * now_s + 1e-6


def test_a_slow_reply_does_not_loosen_the_bound_but_a_restart_resets_it():
    clock = ServerClock()
    clock.update(0.0, 500.0, 0.001)
    clock.update(1.0, 501.0, 9.0)
    assert clock.at_least(9.0) == pytest.approx(509, abs=0.02)
    clock.update(10.0, 3.0, 10.001)
    assert clock.at_least(10.001) == 3
