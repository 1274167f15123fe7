"""A robot on Cyclone DDS, from PyPI, with no ROS in its process."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from waiting import wait_for

from rtrl_ros import RobotFault
from rtrl_ros.ros.middleware.release import IS_HUMBLE

pytest.importorskip("cyclonedds.idl")
ROBOT = Path(__file__).parents[1] / "support/cyclone_robot.py"


@contextlib.contextmanager
def cyclone_robot(namespace, *options):
    """Gives its task, and the lines that it prints."""
    sensor = {"topic": "joint_states", "type": "sensor_msgs/msg/JointState", "joints": ["joint"]}
    actuator = {"topic": "command", "type": "std_msgs/msg/Float64", "fields": ["data"], "stop": "zero"}
    task = {
        "dt": 0.02,
        "namespace": namespace,
        "connect_timeout": 60,
        "sensors": {"arm": sensor | {"fields": ["position", "velocity"], "timeout": 10}},
        "actuators": {"arm": actuator | {"low": [-1], "high": [1], "timeout": 60}},
    }
    command = [sys.executable, ROBOT, namespace, *options]
    variables = os.environ | {"LD_PRELOAD": ""}  # its Cyclone is the wheel's, whatever ROS uses
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as robot:
        yield task, robot.stdout


def test_it_is_read_driven_and_stopped(make):
    with cyclone_robot("/cyclone") as (task, commands):
        env = make(task)
        assert env.reset()[0].tolist() == [0, 0]
        position, velocity = wait_for(lambda: (seen := env.step([0.5])[0].tolist())[1] and seen)
        assert position > 0 and velocity == 0.5
        env.pause()
        assert [float(commands.readline()) for _ in range(2)] == [0.5, 0]
        env.close()


@pytest.mark.skipif(IS_HUMBLE, reason="Humble may drive Humble")
def test_a_robot_that_looks_like_humble_is_refused(make):
    with (
        cyclone_robot("/humble", "--as-humble") as (task, _),
        pytest.raises(RobotFault, match=r"Humble.*colcon"),
    ):
        make(task).reset()
