"""An agent that is another ROS node."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rig import LATCHED, wait_for
from std_srvs.srv import Trigger

from rtrl_ros.msg import Action, Step

RUN = [sys.executable, "-m", "rtrl_ros", "run", "--agent", "ros"]


@pytest.fixture
def start():
    started = []
    yield lambda *command, **options: started.append(psutil.Popen(command, **options)) or started[-1]
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


def test_only_the_first_answer_to_the_newest_step_moves_the_robot(arm, start, tmp_path):
    (task := tmp_path / "task.yaml").write_text(json.dumps(arm.task(dt=0.5)))
    steps, actions = arm.listen("rtrl/agent/step", Step, LATCHED), arm.publisher("rtrl/agent/action", Action)
    start(*RUN, task)
    wait_for(actions.get_subscription_count, 60)
    assert arm.call("rtrl/agent/reset", Trigger).success
    first = wait_for(lambda: steps)[0]

    def answer(index, action, run=first.run):
        actions.publish(Action(run=run, episode=0, index=index, action=action))

    answer(0, [0.1, 0.1], run="an older run")
    answer(1, [0.2, 0.2])
    answer(0, [0.3])
    answer(0, [0.5, 0.25])
    answer(0, [0.4, 0.4])
    wait_for(lambda: steps[-1].index >= 2)
    answer(1, [0.6, 0.6])
    wait_for(lambda: steps[-1].index >= 3)
    assert arm.moves() == [[0.5, 0.25]] and list(steps[-1].applied) == [0.5, 0.25]
    assert list(first.observation) == [0, 0] and steps[-1].observation[0] > 0


def test_a_release_between_episodes_is_no_start(arm, start, tmp_path):
    (task := tmp_path / "task.yaml").write_text(json.dumps(arm.task()))
    status, actions = arm.listen("/diagnostics", DiagnosticArray), arm.publisher("rtrl/agent/action", Action)
    start(*RUN, task)
    wait_for(actions.get_subscription_count, 60)
    assert arm.call("rtrl/agent/reset", Trigger).success
    arm.call("rtrl/emergency_stop", Trigger)
    wait_for(lambda: any(f"latched for {arm.namespace}/" in str(message) for message in status))
    arm.call("rtrl/release", Trigger)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(arm.call, "rtrl/agent/reset", Trigger)
        wait_for(lambda: arm.call("rtrl/confirm", Trigger).success)
        assert answer.result().success


def test_the_example_reaches_its_targets(start):
    namespace = "/ros_agent_example"
    options = "--lockstep", "--json", "--episodes=2", "--seed=0", f"--namespace={namespace}"
    run = start(*RUN, "dxl_reacher", *options, stdout=subprocess.PIPE)
    example = Path(__file__).parents[2] / "examples/ros_agent.py"
    start(sys.executable, example, "--ros-args", "-r", f"__ns:={namespace}")
    episodes = json.loads(run.communicate(timeout=90)[0])
    assert [episode["steps"] for episode in episodes] == [50, 50]
    assert all(episode["return"] > -10 for episode in episodes), episodes
