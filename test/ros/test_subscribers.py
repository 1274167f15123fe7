"""Who has sent a message, and when it was measured, over real DDS."""

import time

import pytest
import rclpy
from rclpy.time import Time
from rig import LATCHED, Arm
from sensor_msgs.msg import JointState
from waiting import wait_for

from rtrl_ros import RobotFault

GO = [0.5, 0.25]


def add_impostor(arm):
    node = rclpy.create_node("impostor", namespace=arm.namespace, context=arm.context)
    stream = arm.stream("unused", JointState, lambda _: None)
    stream.publisher = node.create_publisher(JointState, "joint_states", 10)
    stream.make = lambda _: JointState(name=["a", "b"], position=[99.0, 99.0])


def test_a_second_publisher_is_a_fault_that_names_both_until_the_file_picks_one(arm, make):
    env = make(arm.task())
    env.reset()
    wait_for(lambda: env.step(GO) and arm.moves())
    add_impostor(arm)
    with pytest.raises(RobotFault, match=r"two publishers: .*/driver.*/impostor.* both send a, b"):
        wait_for(lambda: not env.step(GO))
    arm.wait_until_stopped()
    env.close()

    env = make(arm.task({"publisher": "driver", "window": 20}))
    assert env.reset()[0].max() < 99


def test_stamps_that_stand_still_age_the_samples_and_stop_the_robot(closing, make):
    arm, ages, frozen = closing(Arm(qos=LATCHED)), [], []

    def stamp(state):
        state.header.stamp = Time(nanoseconds=min([time.time_ns(), *frozen]) - 5 * 10**9).to_msg()
        return state

    arm.edit = stamp
    env = make(arm.task({"timeout": 1.5}))
    env.reset()
    wait_for(lambda: env.step(GO) and arm.moves())
    frozen.append(time.time_ns())
    with pytest.raises(RobotFault, match="stamps stand still"):
        wait_for(lambda: ages.append(env.step(GO)[4]["age"]["arm"]))
    arm.wait_until_stopped()
    assert max(ages) > 0.5
