"""The commands that a controller's parameters rule out."""

import pytest

from rtrl_ros.config import load_config
from rtrl_ros.ros.controllers import FORWARD_TYPE, TRAJECTORY_TYPE, Controller, misfits

ONE = {"joints": ["a"], "low": [-1], "high": [1], "stop": [0]}
SPEEDS = {"fields": ["velocities"], "stop": "zero"}
MOVING_END = "allow_nonzero_velocity_at_trajectory_end"


def hold(field):
    return {"stop": {"hold": f"arm.{field}"}, "max_rate": 1}


def doubled(field):
    return {"fields": ["positions", field], "low": [-1] * 4, "high": [1] * 4, "stop": [0] * 4}


@pytest.mark.parametrize(
    ("type_name", "parameters", "changes", "problem"),
    [
        (TRAJECTORY_TYPE, {}, {"joints": ["b", "a"]}, ""),
        (TRAJECTORY_TYPE, {}, ONE, "leaves out b"),
        (TRAJECTORY_TYPE, {"allow_partial_joints_goal": True}, ONE, ""),
        (TRAJECTORY_TYPE, {"allow_partial_joints_goal": True}, ONE | {"joints": ["c"]}, "unknown joint 'c'"),
        (TRAJECTORY_TYPE, {}, {"joints": [], "constants": {"joint_names": ["a", "c"]}}, "unknown joint 'c'"),
        (TRAJECTORY_TYPE, {}, SPEEDS, "sends no positions"),
        (TRAJECTORY_TYPE, {"allow_integration_in_goal_trajectories": True, MOVING_END: True}, SPEEDS, ""),
        (TRAJECTORY_TYPE, {MOVING_END: False}, doubled("velocities"), "ends in motion"),
        (TRAJECTORY_TYPE, {"command_interfaces": ["position"]}, doubled("effort"), "sends efforts"),
        (TRAJECTORY_TYPE, {"command_interfaces": ["position", "effort"]}, doubled("effort"), ""),
        (TRAJECTORY_TYPE, {"joints": 7}, ONE, ""),
        (FORWARD_TYPE, {"interface_name": "position"}, hold("position"), ""),
        (FORWARD_TYPE, {"interface_name": "position"}, hold("velocity"), "throw the joints to 0"),
        (FORWARD_TYPE, {"interface_name": "position"}, {"stop": "zero"}, "throw the joints to 0"),
        (FORWARD_TYPE, {"interface_name": "position"}, {"joints": ["b", "a"]}, "in that order"),
        (FORWARD_TYPE, {"interface_name": "velocity"}, ONE, "has 1 values"),
        (FORWARD_TYPE, {"interface_name": "velocity"}, {"stop": "keep"}, "would not stop"),
        (FORWARD_TYPE, {"interface_name": "effort"}, hold("position"), "takes efforts"),
    ],
)
def test_misfits(type_name, parameters, changes, problem):
    joints = {"topic": "states", "type": "sensor_msgs/JointState", "joints": ["a", "b"]}
    actuator = {"topic": "in", "type": type_name, "joints": ["a", "b"], "low": [-1, -1], "high": [1, 1]}
    task = {
        "dt": 0.1,
        "sensors": {"arm": joints | {"fields": ["position", "velocity"]}},
        "actuators": {"arm": actuator | {"stop": [0, 0]} | changes},
    }
    found = misfits(load_config(task), "arm", Controller("/arm", {"joints": ["a", "b"]} | parameters))
    assert [problem in each for each in found] == ([True] if problem else [])
