"""Our Fast DDS profiles, each on the loopback of a network namespace of the test's own."""

from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import pytest
from own_network import ANY_NETWORK, run_in_own_network

from rtrl_ros.ros.middleware import RMW, FastDds, release

PRELUDE = """
import gymnasium, time
from rig import BEST_EFFORT, Arm, wait_for

def link(state):
    ip(f"link set lo {state}")

arm = Arm(qos=BEST_EFFORT)
"""
DROPOUT = """
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=arm.task()).unwrapped as env:
    env.reset()
    wait_for(lambda: env.step([1, 1]) and arm.moves())
    link("down")
    env.step([0.5, 0.5])
    env.pause()
    time.sleep(0.3)  # so that its first repeats are lost too
    link("up")
    arm.wait_until_stopped()
arm.close()
assert [0.5, 0.5] not in arm.commands, arm.commands
"""
OUTLIVED = """
import json, psutil, pytest, sys, tempfile
from rtrl_ros import RobotFault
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
    with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=task.name, connect_timeout=0.5) as successor:
        with pytest.raises(RobotFault):
            successor.reset()
    link("up")
    arm.wait_until_stopped()
    wait_for(lambda: has_ended(communicators))
    log.seek(0)
    text = log.read()
arm.close()
assert "MAY STILL BE MOVING" in text and "has now arrived" in text, text
"""
ORPHANED = """
import psutil, pytest
from rtrl_ros import RobotFault

with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=arm.task(connect_timeout=5)).unwrapped as env:
    env.reset()
    wait_for(lambda: env.step([1, 1]) and arm.moves())
    link("down")
    psutil.Process().children()[0].kill()
    with pytest.raises(RobotFault, match="SIGKILL"):
        env.step([1, 1])
    env.reset(blocking=False)
    wait_for(psutil.Process().children)
    env.pause()
    link("up")
    arm.wait_until_stopped()
arm.close()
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
    if release.IS_HUMBLE:
        pytest.skip("on Humble the communicators may keep shared memory, which needs no link")
    variables = ANY_NETWORK if request.param == "SUBNET" else {}
    return lambda script: run_in_own_network(PRELUDE + script, **variables)


def test_a_stop_outlasts_a_dropout_and_no_older_command_comes_first(run_alone):
    run_alone(DROPOUT)


@pytest.mark.skipif(not isinstance(RMW, FastDds), reason="it is a profile of Fast DDS")
def test_a_lost_stop_arrives_under_a_profile_that_would_not_offer_it_again(tmp_path):
    period = "heartbeat_period" if RMW.is_version_3 else "heartbeatPeriod"
    (tmp_path / RMW.profile_in_folder).write_text(
        f"""<profiles>
        <transport_descriptors><transport_descriptor>
        <transport_id>udp</transport_id><type>UDPv4</type></transport_descriptor></transport_descriptors>
        <participant profile_name="mine" is_default_profile="true"><rtps>
        <userTransports><transport_id>udp</transport_id></userTransports>
        <useBuiltinTransports>false</useBuiltinTransports></rtps></participant>
        <data_writer profile_name="/quiet/commands">
        <times><{period}><sec>3600</sec></{period}></times></data_writer></profiles>"""
    )
    script = PRELUDE.replace("Arm(", "Arm(namespace='/quiet', ") + DROPOUT
    run_in_own_network(script, tmp_path, **ANY_NETWORK)


def test_a_stop_is_still_sent_when_the_link_returns_after_the_agent_has_exited(run_alone):
    run_alone(OUTLIVED)


@pytest.mark.skipif(release.IS_HUMBLE, reason="its shared memory needs no link")
def test_a_reset_that_does_not_reach_the_robot_leaves_the_agents_own_stop_owed():
    run_in_own_network(PRELUDE + ORPHANED)


def test_no_frame_of_a_best_effort_camera_is_lost_while_the_communicators_wait_for_the_cpu(run_alone):
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) < 4 << 20:
        pytest.skip("needs a net.core.rmem_max of 4 MB")
    run_alone(BURST)


def test_both_profiles_give_writers_the_same_times():
    def times(name):
        writer = ElementTree.fromstring((files("rtrl_ros.ros.middleware") / name).read_text()).find(
            "{*}data_writer"
        )
        return [(element.tag, element.attrib, (element.text or "").strip()) for element in writer.iter()]

    assert times("any_network.xml") == times("loopback_udp.xml")
