"""A simulator as a real-time node in its own process, seen by a plain rclpy node."""

import os
import signal
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import pytest
from rclpy.executors import SingleThreadedExecutor
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from rtrl_ros.config import load_config
from rtrl_ros.robots.dynamixel.simulator import ServoWithCamera
from rtrl_ros.ros.context import open_node
from rtrl_ros.system.process import Child, wait_readable


class SlowCamera(ServoWithCamera):
    def connect(self):
        super().connect()
        camera = self.outputs[0]

        def encode(*arguments):
            time.sleep(0.5)
            return camera.encode(*arguments)

        self.outputs[0] = replace(camera, encode=encode)


class Observer:
    def __init__(self, node, child):
        self.node, self.child, self.executor = node, child, SingleThreadedExecutor(context=node.context)
        self.executor.add_node(node)

    def listen(self, cls, topic):
        messages = []
        self.node.create_subscription(cls, topic, messages.append, 1000)
        return messages

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline and self.child.alive()
            self.executor.spin_once(0.05)


@contextmanager
def robot(name, **overrides):
    config = load_config(name, **overrides).as_plain()
    child = Child("rtrl_ros.sim.main", {"config": config, "prefix": "/sim_test"})
    try:
        with open_node("observer", "/sim_test", local=True) as node:
            yield Observer(node, child)
    finally:
        child.close(patience_s=30)
    assert child.how_it_ended() == "exited with status 0"


def stamp_s(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def test_the_pendulum_falls_unasked_and_stands_up_when_called():
    with robot("double_pendulum") as observer:
        rod = observer.listen(JointState, "rod/joint_states")
        observer.wait_for(lambda: rod and abs(rod[-1].position[0]) > 1)
        client = observer.node.create_client(Trigger, "stand_up")
        observer.wait_for(client.service_is_ready)
        called_s, answer = time.time(), client.call_async(Trigger.Request())
        observer.wait_for(answer.done)
        assert answer.result().success
        observer.wait_for(
            lambda: any(stamp_s(m) > called_s - 0.1 and max(map(abs, m.position)) < 0.11 for m in rod)
        )


def test_a_command_moves_the_servo_and_a_pause_causes_no_flood():
    with robot("dxl_reacher") as observer:
        states = observer.listen(JointState, "joint_states")
        commands = observer.node.create_publisher(Float64MultiArray, "forward_effort_controller/commands", 1)
        observer.wait_for(
            lambda: commands.publish(Float64MultiArray(data=[0.3])) or (states and states[-1].velocity[0] > 2)
        )
        os.kill(observer.child.pid, signal.SIGSTOP)
        time.sleep(0.6)
        resumed_s = time.time()
        os.kill(observer.child.pid, signal.SIGCONT)
        observer.wait_for(lambda: stamp_s(states[-1]) > resumed_s)
        assert max(stamp_s(b) - stamp_s(a) for a, b in pairwise(states)) > 0.4
        os.kill(observer.child.pid, signal.SIGTERM)
        assert wait_readable([observer.child.pidfd], 20)


def test_under_sim_time_a_private_clock_stamps_the_messages():
    with robot("ur_reacher2", use_sim_time=True) as observer:
        clock, states = observer.listen(Clock, "clock"), observer.listen(JointState, "joint_states")
        observer.wait_for(lambda: len(clock) > 20 and len(states) > 20)
        assert states[-1].header.stamp.nanosec % 8_000_000 == 0
        assert stamp_s(states[-1]) == pytest.approx(clock[-1].clock.sec, abs=10)
        assert observer.node.count_publishers("/clock") == 0


def test_a_slow_camera_does_not_hold_up_the_joint_states():
    with robot("dxl_reacher_camera", simulator=SlowCamera) as observer:
        frames, states = observer.listen(Image, "image_raw"), observer.listen(JointState, "joint_states")
        observer.wait_for(lambda: frames and states)
        del frames[:], states[:]
        observer.wait_for(
            lambda: frames and len(states) > 12 * (len(frames) + 1)
        )  # in step, there would be 4 a frame
