"""Our Fast DDS profiles, each on the loopback of a network namespace of the test's own."""

import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import pytest

UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]
PRELUDE = """
import subprocess, gymnasium
from rig import BEST_EFFORT, Arm, wait_for

def link(state):
    subprocess.run(["ip", "link", "set", "lo", state, "multicast", "on"], check=True)

link("up")
arm = Arm(qos=BEST_EFFORT)
"""
DROPOUT = """
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=arm.task()).unwrapped as env:
    env.reset()
    wait_for(lambda: env.step([1, 1]) and arm.moves())
    link("down")
    env.step([0.5, 0.5])
    env.pause()
    link("up")
    arm.wait_until_stopped()
arm.close()
assert [0.5, 0.5] not in arm.commands, arm.commands
"""
OUTLIVED = """
import json, psutil, sys, tempfile
from waiting import has_ended

with tempfile.NamedTemporaryFile("w", suffix=".yaml") as task, tempfile.TemporaryFile("w+") as log:
    json.dump(arm.task(), task)
    task.flush()
    command = [sys.executable, "-m", "rtrl_ros", "run", task.name, "--agent", "random"]
    agent = psutil.Popen(command, stderr=log)
    wait_for(lambda: len(arm.moves()) > 30, 60)
    (communicators,) = agent.children()
    link("down")
    assert agent.wait(20) == 1 and any(arm.velocity)
    link("up")
    arm.wait_until_stopped()
    wait_for(lambda: has_ended(communicators))
    log.seek(0)
    text = log.read()
arm.close()
assert "MAY STILL BE MOVING" in text and "has now arrived" in text, text
"""
BURST = """
import psutil
from sensor_msgs.msg import Image

def frame(value):
    return Image(height=720, width=1280, encoding="mono8", step=1280, data=bytes([value]) * 720 * 1280)

stream = arm.stream("image", Image, lambda _: frame(0), 20, BEST_EFFORT)
camera = {"topic": "image", "type": "sensor_msgs/msg/Image", "shape": [1, 1, 1], "window": 3, "timeout": 60}
task = arm.task(sensors={"camera": camera})
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=task).unwrapped as env:
    env.reset()
    stream.end()
    (communicators,) = psutil.Process().children()
    communicators.suspend()
    for value in (1, 2, 3):
        stream.publisher.publish(frame(value))
    communicators.resume()
    wait_for(lambda: env.sense()[0]["camera"].ravel().tolist() == [1, 2, 3])
arm.close()
"""


@pytest.fixture(params=["LOCALHOST", "SUBNET"])
def run_alone(request):
    if subprocess.run([*UNSHARE, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs network namespaces and iproute2")
    variables = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": request.param}

    def run(script):
        command = [*UNSHARE, sys.executable, "-c", PRELUDE + script]
        return subprocess.run(
            command, env=variables, cwd=Path(__file__).parents[1] / "support", capture_output=True, text=True
        )

    return run


def test_a_stop_outlasts_a_dropout_and_no_older_command_comes_first(run_alone):
    ran = run_alone(DROPOUT)
    assert ran.returncode == 0 and "XMLPARSER" not in ran.stdout + ran.stderr, ran.stderr


def test_a_stop_is_still_sent_when_the_link_returns_after_the_agent_has_exited(run_alone):
    ran = run_alone(OUTLIVED)
    assert ran.returncode == 0, ran.stderr


def test_no_frame_of_a_best_effort_camera_is_lost_while_the_communicators_wait_for_the_cpu(run_alone):
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) < 4 << 20:
        pytest.skip("needs a net.core.rmem_max of 4 MB")
    ran = run_alone(BURST)
    assert ran.returncode == 0, ran.stderr


def test_both_profiles_give_writers_the_same_times():
    def times(name):
        writer = ElementTree.fromstring((files("rtrl_ros.ros.middleware") / name).read_text()).find(
            "{*}data_writer"
        )
        return [(element.tag, element.attrib, (element.text or "").strip()) for element in writer.iter()]

    assert times("any_network.xml") == times("loopback_udp.xml")
