"""The launch file, under the real `ros2 launch` where that is installed."""

import importlib.util
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest
from waiting import has_ended, wait_for

import rtrl_ros

SCRIPT = Path(__file__).parents[2] / "scripts/rtrl"
needs_ros2 = pytest.mark.skipif(
    not (shutil.which("ros2") and importlib.util.find_spec("launch_ros")),
    reason="needs ros2 launch and launch_ros, which have no wheels: source a ROS 2 install",
)


@pytest.fixture
def start(tmp_path):
    """Starts a command as a terminal would. `process.output()` is what it has printed."""
    started = []

    def start(*command):
        log = tmp_path / f"{len(started)}.log"
        with log.open("w") as file:
            process = psutil.Popen(command, cwd=tmp_path, stdout=file, stderr=file, start_new_session=True)
        process.output = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()


@pytest.fixture
def launch(start):
    return lambda *arguments: start("ros2", "launch", "rtrl_ros", "env.launch.py", *arguments)


@pytest.fixture
def task(arm, tmp_path):
    (tmp_path / "my task; {x}.yaml").write_text(json.dumps(arm.task(namespace="")))
    (tmp_path / "push.py").write_text("def push(observation):\n    return [0.5, 0.5]\n")
    return "my task; {x}.yaml"


def have_ended(processes):
    return wait_for(lambda: all(map(has_ended, processes)))


def test_the_script_dies_with_its_launch(arm, task, start):
    stand_in = start("sleep", "100")
    arguments = ("run", task, "--agent=push:push", f"--namespace={arm.namespace}")
    run = start("env", f"RTRL_LAUNCH_PID={stand_in.pid}", sys.executable, SCRIPT, *arguments)
    wait_for(arm.moves, 60)
    family = [run, *run.children(recursive=True)]
    stand_in.kill()
    arm.wait_until_stopped()
    assert have_ended(family)


@needs_ros2
@pytest.mark.parametrize("how", ["Ctrl-C", "SIGINT", "SIGTERM", "SIGKILL"])
def test_however_the_launch_ends_the_robot_stops_and_nothing_is_left(arm, task, launch, tmp_path, how):
    process = launch(f"task:={task}", "agent:=push:push", f"namespace:={arm.namespace}", "record:=-a bag")
    wait_for(arm.moves, 60)
    family = [process, *process.children(recursive=True)]
    if how == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.send_signal(getattr(signal, how))
    arm.wait_until_stopped()
    assert have_ended(family)
    assert (tmp_path / "-a bag/metadata.yaml").exists()
    assert "Traceback" not in process.output()
    if how in ("Ctrl-C", "SIGINT"):
        assert "ERROR" not in process.output()


@needs_ros2
def test_the_launch_ends_with_the_run(launch):
    process = launch("task:=dxl_reacher", "agent:=task", "episodes:=1", "sim:=True", "use_sim_time:=true")
    assert process.wait(90) == 0
    assert "ended by: step limit" in process.output()


INCLUDER = """
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import ExecuteProcess, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration

def generate_launch_description():
    ours = get_package_share_directory("rtrl_ros") + "/launch/env.launch.py"
    given = {"task": LaunchConfiguration("task"), "agent": "push:push", "episodes": "1"}
    include = IncludeLaunchDescription(ours, launch_arguments=given.items())
    return LaunchDescription([ExecuteProcess(cmd=["sleep", "100"], name="driver"), include])
"""


@needs_ros2
@pytest.mark.parametrize("setting", ["episode_steps=5 dt=0.05", "dt=-1"])
def test_a_launch_that_includes_ours_keeps_its_driver(arm, task, start, tmp_path, setting):
    (tmp_path / "robot.launch.py").write_text(INCLUDER)
    (tmp_path / "slow.yaml").write_text("/**: {ros__parameters: {actuators.arm.high: [0.05, 0.05]}}")
    arguments = f"task:={task}", f"namespace:={arm.namespace}", f"set:={setting}", "params_file:=slow.yaml"
    process = start("ros2", "launch", "robot.launch.py", *arguments)
    wait_for(lambda: re.search(r"rtrl-2\]: process has (finished|died)", process.output()), 60)
    arm.wait_for_samples(100)
    assert [child.name() for child in process.children()] == ["sleep"]
    assert arm.moves() == ([] if "-1" in setting else [[0.05, 0.05]] * 5)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(30) == 0


@needs_ros2
def test_with_no_agent_the_task_is_served(arm, task, launch):
    process = launch(f"task:={task}", f"namespace:={arm.namespace}", "address:=tcp://127.0.0.1:0")
    address = wait_for(lambda: re.search(r"tcp://\S+", process.output()), 60)[0]
    with rtrl_ros.connect(address) as env:
        env.reset()
        env.step([0.25, 0.25])
    arm.wait_until_stopped()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(30) == 0


@needs_ros2
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["task:=--help"], "'--help' is no task file"),
        (["task:=dxl_reacher", "sim:=maybe"], "sim:= is true or false"),
        (["task:=dxl_reacher", "episodes:=1"], "episodes:= needs agent:="),
        (["task:=dxl_reacher", "agent:=task", "policy:=runs/1"], "policy:= cannot go with agent:="),
        (["task:=dxl_reacher", "polcy:=runs/1"], "polcy:= is no argument"),
        (["task:=dxl_reacher", "policy:=runs/none", "set:={dt: -1}"], "override: dt"),
    ],
)
def test_a_mistake_fails_the_launch(launch, arguments, message):
    process = launch(*arguments)
    assert process.wait(60) == 1
    assert message in process.output()
    assert "Traceback" not in process.output()
