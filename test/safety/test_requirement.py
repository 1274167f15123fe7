"""What the driver must report, handed the time and the bytes."""

import math

import pytest
from hand_robot import robot
from sensor_msgs.msg import BatteryState
from std_msgs.msg import Bool

from rtrl_ros import ConfigError
from rtrl_ros.config import load_config
from rtrl_ros.core.clock import ns
from rtrl_ros.ros.codec import make_requirement, serialize
from rtrl_ros.safety.requirement import Requirement

RUNNING = {"type": "std_msgs/Bool", "field": "data", "equals": True}
BATTERY = {"type": "sensor_msgs/BatteryState", "field": "percentage"}


def requirement(keys, latched=False):
    config = load_config(
        {
            "dt": 0.02,
            "sensors": {"it": {"topic": "s", "type": "std_msgs/Float64"}},
            "actuators": {"it": {"topic": "c", "type": "std_msgs/Bool", "values": [0, 1], "stop": "keep"}},
            "require": [{"topic": "r", **keys}],
        }
    )
    made = Requirement(config.require[0], make_requirement(config, 0), config.dt)
    made.subscribed(latched)
    return made


def send(to, times_s, value=True):
    for at_s in times_s:
        to.receive(serialize(Bool(data=value)), ns(at_s))


def test_a_requirement_holds_only_while_its_last_message_meets_it():
    running = requirement(RUNNING)
    assert running.problem(0) == "the driver is not ready: r has sent nothing"
    send(running, [1])
    assert running.problem(ns(1)) == ""
    send(running, [2], False)
    assert running.problem(ns(2)) == "the driver is not ready: r has data False, not True"
    running.receive(b"", ns(3))
    assert "malformed" in running.problem(ns(3))


@pytest.mark.parametrize(
    ("charge", "problem"),
    [(0.5, ""), (0.2, "0.2, not above 0.2"), (0.95, "0.95, not below 0.9"), (math.nan, "nan, not above 0.2")],
)
def test_above_and_below(charge, problem):
    battery = requirement(BATTERY | {"above": 0.2, "below": 0.9})
    battery.receive(serialize(BatteryState(percentage=charge)), 0)
    assert battery.problem(0).partition("percentage ")[2] == problem


@pytest.mark.parametrize("latched", [False, True])
@pytest.mark.parametrize(("period_s", "timeout_s"), [(0.01, 0.5), (2, 6)])
def test_a_stream_that_ends_no_longer_holds_even_after_an_early_pause(latched, period_s, timeout_s):
    running = requirement(RUNNING, latched)
    send(running, [0, 1, *(100 - period_s * count for count in range(9, -1, -1))])
    assert running.problem(ns(100 + timeout_s - 0.01)) == ""
    assert "has been silent" in running.problem(ns(100 + timeout_s + 0.01))


def test_a_state_holds_for_ever_after_its_history_and_its_changes():
    running = requirement(RUNNING, latched=True)
    send(running, [0.001 * count for count in range(10)])
    for at_s in range(1, 20, 2):
        send(running, [at_s], False)
        send(running, [at_s + 1])
    assert running.problem(ns(1e5)) == ""


@pytest.mark.parametrize(
    ("keys", "number", "holds"), [({}, 500, False), ({}, 7, True), ({"state": True}, 500, True)]
)
def test_what_a_stream_latched_before_we_came_is_no_proof_of_life(keys, number, holds):
    running = requirement(RUNNING | keys, latched=True)
    running.receive(serialize(Bool(data=True)), 0, number)
    assert (running.problem(ns(0.1)) == "") == holds
    running.receive(serialize(Bool(data=True)), ns(0.2), number + 1)
    assert running.problem(ns(0.2)) == running.lapse == ""


def test_a_lapse_of_one_message_is_a_fault_that_a_reset_forgets():
    r, running = robot(), requirement(RUNNING)
    r.supervisor.requirements = [running]
    send(running, [1], False)
    send(running, [1])
    r.supervisor.check_samples(ns(1))
    assert "data False" in str(r.supervisor.fault)
    r.reset(1)
    assert not r.supervisor.fault


def test_the_file_can_say_whether_it_is_a_state_or_a_stream():
    state, stream = requirement(RUNNING | {"state": True}), requirement(RUNNING | {"timeout": 0.1}, True)
    send(state, range(10))
    send(stream, [0])
    assert (state.problem(ns(1e5)), stream.problem(ns(0.1))) == ("", "")
    assert stream.problem(ns(0.11)).endswith("has been silent for 0.11 s")


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        (BATTERY, "needs either equals, or above"),
        (RUNNING | {"above": 0}, "needs either equals, or above"),
        (BATTERY | {"above": 2, "below": 1}, "no value is above 2 and below 1"),
        (BATTERY | {"field": "location", "above": 1}, "is a string"),
        (RUNNING | {"state": True, "timeout": 1}, "never stale"),
    ],
)
def test_a_requirement_that_makes_no_sense_is_refused(keys, error):
    with pytest.raises(ConfigError, match=error):
        requirement(keys)
