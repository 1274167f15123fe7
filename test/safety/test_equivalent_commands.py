"""An actuator never turns the robot round to reach where it is already."""

import math

import numpy as np
import pytest
from arms import SIX
from hand_backend import hand_loop
from hand_robot import HandOutput
from hypothesis import given, settings
from hypothesis import strategies as st

from rtrl_ros import ConfigError, Signal
from rtrl_ros.config import load_config
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.core.terms.geometry import short_way
from rtrl_ros.env.build import checked_layouts
from rtrl_ros.safety.actuator import Actuator

ANGLES = st.floats(-3.1415, 3.1415)


class Same(Signal):
    def compute(self, value):
        return value


def task(
    joints=("j5",), hold="arm.position", size=1, limit=3.1416, kind="std_msgs/Float64MultiArray", **keys
):
    limits = {"low": [-limit] * size, "high": [limit] * size, "max_rate": 1, "stop": {"hold": hold}}
    fields = ["data"] if "Array" in kind else ["position", "orientation"]
    return {
        "dt": 0.1,
        "urdf": SIX[0],
        "sensors": {"arm": {"topic": "state", "type": "sensor_msgs/JointState", "joints": joints}},
        "actuators": {"arm": {"topic": "command", "type": kind, "fields": fields, **limits}},
        **keys,
    }


def actuator_of(plain):
    config = load_config(plain)
    layouts = checked_layouts(config)
    buffer = make_buffer(config, "arm", layouts["arm"])
    return Actuator(config, "arm", layouts, {"arm": buffer}, HandOutput()), buffer


def drive(plain, start, target, wraps=False):
    """The joint's way, if it follows at once. With `wraps`, its driver reports it between −π and π."""
    (actuator, buffer), way = actuator_of(plain), [start]
    for step in range(1, 70):
        buffer.write((measured := short_way(way[-1]) if wraps else way[-1],), step * 10**8)
        actuator.command([target], step * 10**8)
        way.append(way[-1] + actuator.sent[0] - measured)
    return np.array(way)


@pytest.mark.parametrize("limit", [3.14, 3.1416, 6.3])
def test_an_endless_joint_stays_when_asked_for_the_same_angle(limit):
    assert np.ptp(drive(task(limit=limit), -3.1414, 3.1414)) < 0.001


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ANGLES, ANGLES, st.booleans())
def test_it_goes_the_short_way_at_its_rate(start, target, wraps):
    way = drive(task(), start, target, wraps)
    assert short_way(way[-1] - target) == pytest.approx(0, abs=1e-9)
    assert np.abs(np.diff(way)).max() <= 0.1 + 1e-9 and np.abs(np.diff(way)).sum() <= math.pi + 1e-9


@pytest.mark.parametrize(
    ("plain", "start", "target"), [(task(["j0"]), -3, 3), (task(limit=3), -3, 3), (task(limit=6.3), 6.2, 0.2)]
)
def test_a_joint_with_real_limits_never_passes_them(plain, start, target):
    way = drive(plain, start, target)
    assert way[-1] == pytest.approx(target) and np.abs(way).max() <= abs(start) + 1e-9


def test_a_command_beyond_the_seam_is_labelled_as_its_angle():
    loop, robot = hand_loop(task())
    loop.reset(0, {})
    assert loop.step([3.1416]).info["applied_action"] == [3.1416]
    robot.person = [-3.2]
    assert loop.step([0]).info["applied_action"] == pytest.approx([math.tau - 3.2])


def test_a_pose_is_held_by_a_signal_and_its_negated_quaternion_is_no_motion():
    signals = {"tool": {"link": "link0", "joints": "arm.position"}}
    actuator, buffer = actuator_of(task(["j0"], "tool", 7, 1, "geometry_msgs/Pose", signals=signals))
    buffer.write((1.0,), 1)
    pose = [0, 0, 0.2, 0, 0, math.sin(0.5), math.cos(0.5)]
    assert actuator.stop() and actuator.sent == pytest.approx(pose)
    actuator.command([*pose[:5], -pose[5], -pose[6]], 10**9)
    assert actuator.sent == pytest.approx(pose)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ({"random": {"low": 0, "high": 1}}, "measured by one sensor"),
        ({"class": Same, "inputs": "arm"}, "none of your code"),
    ],
)
def test_a_stop_rests_on_measurements_alone(signal, message):
    with pytest.raises(ConfigError, match=message):
        actuator_of(task(hold="it", signals={"it": signal}))
