"""Robots that share a communicators' process are stopped as surely as those with one each."""

import json
import os
import signal
from collections import Counter

import gymnasium
import numpy as np
import psutil
import pytest
from own_network import run_in_own_network
from record_support import children_called
from remote_support import python
from rig import Arm
from std_srvs.srv import Trigger
from waiting import has_ended, wait_for

from rtrl_ros import RobotFault
from rtrl_ros.config import load_config
from rtrl_ros.ros.middleware import release
from rtrl_ros.vector.sharing import shared_processes

FORWARD = np.full((2, 2), 0.5, np.float32)
SENSOR = {"topic": "state", "type": "std_msgs/msg/Float64", "fields": ["data"]}
MOTOR = {**SENSOR, "topic": "motor", "low": [-1], "high": [1], "stop": "zero"}
TASK = {"dt": 0.04, "sensors": {"state": SENSOR}, "actuators": {"motor": MOTOR}}


@pytest.fixture
def arms(closing):
    return [closing(Arm()) for _ in range(2)]


def together(tasks):
    return gymnasium.make_vec("rtrl_ros/Task-v0", len(tasks), config=tasks, robots_per_process=len(tasks))


def moving(arm):
    return any(arm.velocity)


def communicators(parent=None):
    (process,) = children_called("communicators", parent)
    return process


def test_all_are_stopped_when_their_process_freezes_dies_or_is_told_to_end(arms, closing):
    envs = closing(together([arm.task() for arm in arms]))

    def drive_then(number):
        envs.step(FORWARD)
        wait_for(lambda: all(map(moving, arms)))
        communicators().send_signal(number)
        wait_for(lambda: not any(map(moving, arms)), 10)  # long before a watchdog would

    children = psutil.Process().children()
    envs.reset()
    drive_then(signal.SIGSTOP)
    communicators().resume()
    wait_for(lambda: envs.step(FORWARD)[4]["stalled"].any())
    for number, ending in (signal.SIGKILL, "killed by SIGKILL"), (signal.SIGTERM, "told to end"):
        wait_for(lambda: not envs.step(FORWARD)[4]["stalled"].any())
        drive_then(number)
        with pytest.raises(RobotFault, match=ending):
            envs.step(FORWARD)
        envs.reset()
    envs.close()
    assert psutil.Process().children() == children


def test_a_robot_keeps_its_watch_whatever_its_neighbour_does(arms, closing):
    """Each is driven by itself here, so that no stop is the batch's doing."""
    tasks = [arms[0].task(actuator={"timeout": 0.2}), arms[1].task()]
    tasks[1]["reset"] = {"service": "home"}
    homings = []

    def home(request, response):
        homings.append(request)
        wait_for(lambda: len(homings) == 1 or (len(arms[0].moves()) == 1 and not moving(arms[0])))
        response.success = True
        return response

    arms[1].node.create_service(Trigger, "home", home)
    envs = closing(together(tasks))
    envs.reset()
    robot, neighbour = envs.envs
    process = communicators()

    def is_stopped_by_its_watchdog():
        moves = len(arms[0].moves())
        robot.act(FORWARD[0])
        wait_for(lambda: len(arms[0].moves()) > moves and not moving(arms[0]), 10)
        return robot.sense_wait()[4]["stalled"]

    neighbour.reset(blocking=False)
    wait_for(lambda: len(homings) == 2)
    assert is_stopped_by_its_watchdog(), "while a slow reset waits for just that"
    neighbour.sense_wait()
    neighbour.close()
    assert is_stopped_by_its_watchdog() and communicators() == process


def test_each_is_stopped_when_the_agent_freezes_or_dies(arms):
    code = """
import json, sys, gymnasium, rtrl_ros
envs = gymnasium.make_vec("rtrl_ros/Task-v0", 2, config=json.loads(sys.argv[1]), robots_per_process=2)
envs.reset()
while True:
    envs.step([[0.5, 0.5]] * 2)
"""
    with python(code, json.dumps([arms[0].task(), arms[1].task(actuator={"timeout": 0.5})])) as agent:
        wait_for(lambda: all(map(moving, arms)), 60)
        process = communicators(psutil.Process(agent.pid))
        agent.send_signal(signal.SIGSTOP)
        wait_for(lambda: not moving(arms[1]), 10)
        agent.kill()
        wait_for(lambda: not moving(arms[0]), 10)  # long before its own watchdog would
    wait_for(lambda: has_ended(process))


OUTLIVED = """
import gymnasium, psutil
from rig import Arm, wait_for
from waiting import has_ended

arms = [Arm(), Arm()]
tasks = [arm.task() for arm in arms]
with gymnasium.make_vec("rtrl_ros:rtrl_ros/Task-v0", 2, config=tasks, robots_per_process=2) as envs:
    envs.reset()
    wait_for(lambda: envs.step([[1, 1]] * 2) and all(arm.moves() for arm in arms))
    (communicators,) = psutil.Process().children()
    ip("link set lo down")
assert all(any(arm.velocity) for arm in arms)
ip("link set lo up")
wait_for(lambda: has_ended(communicators))
for arm in arms:
    wait_for(lambda: not any(arm.velocity))
    arm.close()
"""


@pytest.mark.skipif(release.IS_HUMBLE, reason="on Humble they may keep shared memory, which needs no link")
def test_their_process_stays_on_after_close_until_every_stop_has_arrived():
    run_in_own_network(OUTLIVED)


def sizes(tasks, robots_per_process=None):
    processes = shared_processes([load_config(task) for task in tasks], robots_per_process)
    return sorted([*Counter(processes.values()).values(), *[1] * (len(tasks) - len(processes))])


@pytest.mark.parametrize(
    ("cpus", "robots", "dt", "expected"),
    [
        (2, 2, 0.04, [1, 1]),
        (2, 32, 0.04, [16, 16]),
        (2, 33, 0.04, [11, 11, 11]),
        (64, 4, 0.04, [1] * 4),
        (64, 32, 0.04, [8] * 4),
        (2, 8, 0.005, [2] * 4),
        (1, 3, 0.001, [1] * 3),
    ],
)
def test_more_robots_share_with_fewer_cpus_and_longer_steps(monkeypatch, cpus, robots, dt, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpus)))
    assert sizes([TASK | {"dt": dt}] * robots) == expected


@pytest.mark.parametrize(
    "keys",
    [
        {"sensors": {"state": {"communicator": "mine:Board", "shape": [1]}}},
        {"sensors": {"state": SENSOR | {"bounds": {"height": {"function": "mine:height", "low": 0}}}}},
        {"actuators": {"motor": MOTOR | {"finish": "mine:checksum"}}},
        {"busy_loop": True},
    ],
)
def test_a_robot_that_could_hold_up_others_has_a_process_of_its_own(keys):
    assert sizes([TASK, TASK | keys, TASK | keys, TASK], 4) == [1, 1, 2]


def test_a_process_gets_no_more_topics_than_it_can_wait_for():
    assert sizes([TASK | {"sensors": {f"state{index}": SENSOR for index in range(40)}}] * 4, 4) == [2, 2]


def test_only_robots_that_are_scheduled_alike_share():
    assert sizes([TASK, TASK | {"priority": 10}, TASK | {"cpus": [0]}, TASK], 4) == [1, 1, 2]
