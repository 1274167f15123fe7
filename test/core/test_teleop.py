"""Who drives, and with which action: on a handed clock, and on a back end that the test moves by hand."""

import time

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from hand_backend import hand_loop

import rtrl_ros
from rtrl_ros.config import load_config
from rtrl_ros.core.clock import ns
from rtrl_ros.core.teleop import TeleopReader, TeleopWriter, make_state
from rtrl_ros.core.teleop_loop import TeleopLoop
from rtrl_ros.env.build import build_task
from rtrl_ros.errors import ConfigError
from rtrl_ros.learn.resolved_task import differences, meaning_of_steps

ARRAY = "std_msgs/msg/Float64MultiArray"
CONTROLS = [
    "axes[0]",
    {"value": "axes[1]", "scale": -2, "offset": 1},
    {"value": "buttons[0]", "toggle": True},
]
TASK = {
    "dt": 0.1,
    "sensors": {"slide": {"topic": "state", "type": ARRAY, "shape": 1}},
    "actuators": {
        "wheel": {"topic": "wheel", "type": ARRAY, "low": -0.5, "high": 0.5, "stop": "zero"},
        "slide": {"topic": "slide", "type": ARRAY, "low": -9, "high": 9, "stop": "keep"},
        "hand": {"topic": "hand", "type": ARRAY, "values": [0, 4], "stop": "keep"},
    },
    "observation": ["slide", "last_action"],
    "teleop": {"action": CONTROLS, "success": "buttons[1]"},
}
AGENT = [0.1, 3, 0]


class Device:
    """A message is the three controls, `enable` if there is one, and `success`."""

    def __init__(self, dt=0.1, **keys):
        self.config = load_config(TASK, dt=dt, teleop=TASK["teleop"] | keys)
        self.state = make_state(self.config.teleop)
        self.writer = TeleopWriter(self.config.teleop, self.state)
        self.reader = TeleopReader(self.config, self.state)

    def send(self, *fields, at=None):
        return self.writer.receive(fields, time.monotonic_ns() if at is None else ns(at))

    def read(self, at):
        values = self.reader.read(ns(at))
        return None if values is None else values.tolist()


def test_an_absent_idle_or_silent_device_takes_nothing_over():
    device = Device()
    assert device.read(1) is None
    device.send(0.05, -0.02, 0, 0, at=1)
    assert device.read(1) is None
    device.send(0.3, -0.02, 0, 0, at=2)
    assert device.read(2) == device.read(2.24) == [0.3, 0, 0]
    assert device.read(2.26) is None


def test_the_enabling_button_gives_control_and_takes_it_away():
    device = Device(enable="buttons[2]")
    device.send(1, 1, 1, 0, 0, at=1)
    assert device.read(1) is None
    device.send(0, 0, 1, 1, 0, at=1.1)  # the toggle went down before
    assert device.read(1.1) == [0, 0, 0]
    device.send(1, 0, 0, 1, 0, at=1.12)
    device.send(1, 0, 0, 0, 0, at=1.14)
    assert device.read(1.2) is None


def test_a_press_between_two_steps_counts_once():
    device = Device()
    for at, pressed in enumerate((0, 1, 1, 0)):
        assert device.send(pressed, 0, pressed, pressed, at=1 + at / 100) == ("success" if at == 1 else "")
    assert (device.read(1.1), device.read(1.2)) == ([1, 0, 1], None)


def test_a_press_from_long_ago_moves_nothing():
    device = Device()
    for at, pressed in ((1, 1), (1.1, 0), (3, 0)):
        device.send(pressed, 0, pressed, 0, at=at)
    assert device.read(3) is None


def test_a_pause_in_a_stream_is_no_new_press():
    device = Device()
    assert [device.send(0, 0, 0, min(at, 1), at=at) for at in range(3)] == ["", "success", ""]


def test_one_message_a_key_press_works_with_long_steps_too():
    device = Device(dt=1.0)
    for at in (10, 13):
        assert device.send(1, 0, 1, 1, at=at) == "success"
        assert (device.read(at + 0.9), device.read(at + 1.9)) == ([1, 0, 1], None)


def test_new_communicators_go_on_counting():
    device = Device()
    device.send(0, 0, 1, 0, at=1)
    device.read(1)
    TeleopWriter(device.config.teleop, device.state).receive([0, 0, 0, 0], ns(1.1))
    assert device.read(1.1) is None


def driven(move=lambda backend: None, **overrides):
    device = Device(timeout=60, **overrides.pop("teleop", {}))
    plain, robot = hand_loop(device.config, move, **overrides)
    return TeleopLoop(plain.task, robot, device.reader), robot, device


def test_the_persons_action_is_limited_sent_and_recorded():
    loop, robot, device = driven()
    loop.reset(0, {})
    device.send(1, 0.25, 0, 0)
    observation, *_, info = loop.step(AGENT)
    assert info["takeover"] and robot.steps[-1].takeover
    assert robot.sent[-1] == info["applied_action"].tolist() == observation[1:].tolist() == [0.5, 0.5, 0]
    assert np.frombuffer(robot.steps[-1].applied_action).tolist() == [0.5, 0.5, 0]
    assert np.frombuffer(robot.steps[-1].action).tolist() == AGENT
    with pytest.raises(ValueError, match="finite"):
        loop.step([np.nan] * 3)
    device.send(0, 0, 0, 0)
    assert not loop.step(AGENT).info["takeover"] and robot.sent[-1] == AGENT


def test_a_toggle_starts_from_what_the_agent_sent():
    loop, robot, device = driven()
    loop.reset(0, {})
    loop.step([0, 0, 4])
    for toggle, hand in ((0, 4), (1, 0), (1, 0), (0, 0), (1, 4)):
        device.send(0.2, 0, toggle, 0)
        loop.step([0, 0, 4])
        assert robot.sent[-1][2] == hand


def test_a_demonstration_begins_with_the_first_move_and_rests_between_moves():
    def move(robot):
        if robot.time_ns == ns(1.5):
            device.send(0.2, 1, 1, 1, 0)

    loop, robot, device = driven(move, teleop={"enable": "buttons[2]"})
    device.send(0, 0, 0, 1, 0)
    loop.reset(0, {"demonstration": True})
    assert not robot.sent and [step.ros_time_ns for step in robot.steps] == [ns(1.5)]
    loop.step(None)
    device.send(0, 0, 0, 0, 0)
    assert loop.step(None).info["takeover"]
    assert robot.sent == [[0.2, -1, 4], [0, -1, 4]]


def test_a_position_with_no_control_stays_where_the_reset_left_it():
    slide = TASK["actuators"]["slide"] | {"stop": {"hold": "slide"}, "max_rate": 1}
    actuators, teleop = TASK["actuators"] | {"slide": slide}, {"action": ["axes[0]", None, None]}
    loop, robot, device = driven(actuators=actuators, teleop=teleop, rows={"slide": [7]})
    loop.reset(0, {})
    device.send(0.5, 0)
    loop.step(AGENT)
    assert robot.sent == [[0.5, 7, 0]]


class Relative(rtrl_ros.Task):
    action_space = spaces.Box(-1, 1, (3,))

    def actuate(self, action, sensors):
        return {"wheel": 0, "slide": sensors["slide"].values + action[0], "hand": 2 + 2 * action[2]}


def test_a_task_with_no_way_back_knows_the_persons_action():
    loop, robot, device = driven(task=Relative, rows={"slide": [5]})
    loop.reset(0, {})
    for fields, label in (((0.5, 0, 1, 0), [0.5, 1, 1]), ((0.25, 0, 0, 0), [0.25, 1, 1])):
        device.send(*fields)
        info = loop.step([0, 0, -1]).info
        assert info["action_known"] and info["applied_action"].tolist() == label
    assert robot.sent == [[0, 5.5, 4], [0, 5.25, 4]]


@pytest.mark.parametrize(
    "ends, verdict, outcome",
    [
        ({}, "success", (1, True, False)),
        (
            {"done": {"value": "slide", "above": -1, "success": True, "reward": 5}},
            "success",
            (5, True, False),
        ),
        (
            {"done": {"value": "slide", "above": -1, "success": True, "reward": 5}},
            "failure",
            (0, True, False),
        ),
        ({"failure": {"value": "slide", "above": 1, "reward": -2}}, "failure", (-2, True, False)),
        ({}, "discard", (0, False, True)),
    ],
)
def test_a_verdict_ends_the_episode(ends, verdict, outcome):
    loop, robot = hand_loop(TASK, ends=ends, teleop=None)
    loop.reset(0, {})
    loop.give_verdict(verdict)
    result = loop.step(AGENT)
    assert result[1:4] == outcome and robot.stops == 1
    assert (result.info["cause"], result.info["is_success"]) == (verdict, verdict == "success")
    with pytest.raises(ResetNeeded):
        loop.give_verdict(verdict)
    loop.reset(0, {})
    assert loop.step(AGENT).info["cause"] != verdict


def test_teleop_changes_nothing_that_a_policy_rests_on():
    with_it, without = (build_task(load_config("arm_pick", **keys)) for keys in ({}, {"teleop": None}))
    assert (with_it.observation_space, with_it.action_space) == (
        without.observation_space,
        without.action_space,
    )
    assert meaning_of_steps(with_it) == meaning_of_steps(without)
    assert not differences(with_it.config.as_plain(), without.config.as_plain())


@pytest.mark.parametrize(
    "teleop, message",
    [
        ({}, "needs an action, or a button"),
        ({"action": ["axes[0]"]}, "has 1 controls, but the action has 3 numbers: wheel, slide, hand"),
        ({"action": [1, 0, 4]}, r"needs a field, such as axes\[1\]"),
        ({"action": ["axes", None, None]}, "'axes' is not one number"),
        ({"success": "button[0]"}, "Joy has no field 'button'"),
        ({"success": "buttons[0]", "failure": "buttons[0]"}, r"`success` uses buttons\[0\] too"),
        ({"success": "buttons[0]", "topic": "wheel"}, "must differ from the command topic"),
        ({"success": "data", "type": "std_msgs/String"}, "'data' is not one number"),
    ],
)
def test_a_mistake_is_named(teleop, message):
    with pytest.raises(ConfigError, match=f"teleop.*{message}"):
        build_task(load_config(TASK, teleop=teleop))
