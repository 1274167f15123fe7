"""Commands over a link that drops out: the loopback of a network namespace of the test's own."""

import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import pytest

UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]
AGENT = """
import subprocess, gymnasium
from rig import BEST_EFFORT, Arm, wait_for

def link(state):
    subprocess.run(["ip", "link", "set", "lo", state, "multicast", "on"], check=True)

link("up")
arm = Arm(qos=BEST_EFFORT)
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


@pytest.mark.parametrize("discovery", ["LOCALHOST", "SUBNET"])
def test_a_stop_outlasts_a_dropout_and_no_older_command_comes_first(discovery):
    if subprocess.run([*UNSHARE, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs network namespaces and iproute2")
    variables = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": discovery}
    command = [*UNSHARE, sys.executable, "-c", AGENT]
    ran = subprocess.run(command, env=variables, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert ran.returncode == 0 and "XMLPARSER" not in ran.stdout + ran.stderr, ran.stderr


def test_both_profiles_give_writers_the_same_times():
    def times(name):
        writer = ElementTree.fromstring((files("rtrl_ros.ros") / name).read_text()).find("{*}data_writer")
        return [(element.tag, element.attrib, (element.text or "").strip()) for element in writer.iter()]

    assert times("prompt_writers.xml") == times("loopback_udp.xml")
