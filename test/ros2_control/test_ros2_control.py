"""`rtrl` on the real ros2_control, with its mock hardware."""

import os
import re
import subprocess
import sys

import pytest
from ament_index_python import get_packages_with_prefixes
from ruamel.yaml import YAML
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory
from waiting import wait_for

from rtrl_ros import RobotFault

_NEEDED = {"controller_manager", "joint_state_broadcaster", "joint_trajectory_controller"}
_NEEDED |= {"velocity_controllers", "gripper_controllers", "diff_drive_controller"}
if missing := _NEEDED - set((os.environ.get("AMENT_PREFIX_PATH") and get_packages_with_prefixes()) or ()):
    pytest.skip(
        f"needs ros2_control and its controllers: {', '.join(sorted(missing))}", allow_module_level=True
    )

from mock_robot import ARM, HERE, WHEELS, MockRobot, finish  # noqa: E402


@pytest.fixture
def start(closing, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(HERE), *sys.path]))
    return lambda *active, **options: closing(MockRobot(tmp_path, *active, **options))


@pytest.mark.parametrize("controller", ["velocity", "position", "trajectory"])
def test_a_draft_passes_check_and_runs(start, tmp_path, controller):
    robot = start(controller, "base", inactive=["forward_velocity"])
    status, output = robot.rtrl("init", path := tmp_path / "draft.yaml", "--namespace", robot.namespace)
    assert status == 0, output
    text, task = path.read_text(), YAML(typ="safe").load(path)
    assert re.search("forward_velocity/commands: the controller .* is inactive", text)
    assert [actuator["topic"].partition("/")[0] for actuator in task["actuators"].values()] == [
        "base",
        controller,
    ]
    base, arm = task["actuators"].values()
    base.update(low=[-0.1, -0.1], high=[0.1, 0.1], timeout=60)
    arm.update(stop="zero", timeout=60)
    if controller != "velocity":
        arm.update(stop={"hold": re.search(r"never zero, but {hold: (\S+)}", text)[1]}, max_rate=0.5)
    for sensor in task["sensors"].values():
        sensor["timeout"] = 10
    YAML().dump(task | {"episode_steps": 25, "connect_timeout": 30}, path)
    status, output = robot.rtrl("check", path)
    assert status == 0, output
    assert robot.positions() == [1, -1]
    status, output = robot.rtrl("run", path, "--agent", f"{HERE}/mock_robot.py:FullSpeed")
    assert status == 0, output
    robot.wait_until_still([*ARM, *WHEELS])
    assert all(
        now > then + 0.05 for now, then in zip(robot.positions([*ARM, "right"]), [1, -1, 0], strict=True)
    )


def test_training_moves_an_arm_and_its_gripper(start, tmp_path):
    pytest.importorskip("stable_baselines3")
    robot = start("velocity", "gripper")
    task = robot.task("velocity", "gripper")
    keys = ["--set=episode_steps=20", "--set=reward={near: {distance: arm.position, weight: -1}}"]
    status, output = robot.rtrl("train", task, *keys, "--steps=60", "--out", tmp_path / "run")
    assert status == 0, output
    robot.wait_until_still()
    assert robot.positions() != [1, -1] and 0 < robot.positions(["finger"])[0] <= 0.03
    assert len((tmp_path / "run/episodes.csv").read_text().splitlines()) == 1 + 3


@pytest.mark.parametrize("controller", ["velocity", "position", "trajectory"])
def test_a_reset_drives_home_and_its_recording_replays(start, make, tmp_path, controller):
    robot, home = start(controller, "gripper"), [0.7, -0.8]
    reset = {"to": {controller: home, "gripper": 0.01}}
    env = make(robot.task(controller, "gripper"), reset=reset, record=str(tmp_path / "bag"))
    for _ in range(2):
        assert env.reset()[0][:2] == pytest.approx(home, abs=0.05)
        wait_for(lambda: robot.positions(["finger"]) == pytest.approx([0.01]))
        wait_for(lambda: env.step(env.action_space.high)[0][0] > home[0] + 0.2)
    env.close()
    status, output = robot.rtrl("replay", tmp_path / "bag")
    assert status == 0 and "identical" in output, output


@pytest.mark.parametrize(
    ("controller", "mistakes"),
    [
        (
            "trajectory",
            {
                "leaves out elbow": {"joints": ["shoulder"], "low": [0], "high": [2], "stop": [1]},
                "Did you mean 'elbow'": {"joints": ["shoulder", "elbo"], "stop": [1, -1]},
                "sends no positions": {"fields": ["velocities"], "stop": "zero"},
            },
        ),
        (
            "position",
            {
                "takes positions|`zero`": {"stop": "zero"},
                "in that order": {"joints": ["elbow", "shoulder"], "stop": [-1, 1]},
            },
        ),
    ],
)
def test_a_misfit_is_refused_before_any_command(start, make, controller, mistakes):
    robot = start(controller)
    topic, kind = (
        ("joint_trajectory", JointTrajectory)
        if controller == "trajectory"
        else ("commands", Float64MultiArray)
    )
    commands = robot.listen(f"{controller}/{topic}", kind)
    for problem, changes in mistakes.items():
        env = make(robot.task(controller, **changes))
        with pytest.raises(RobotFault, match=problem):
            env.reset()
        env.close()
    robot.wait_until_still()
    assert not commands and robot.positions() == [1, -1]


@pytest.mark.parametrize("controller", ["position", "gripper"])
def test_an_inactive_controller_is_refused_until_it_is_active(start, make, controller):
    robot = start(controller)
    robot.switch(deactivate_controllers=[controller])
    problem = f"the controller {robot.namespace}/{controller} is inactive"
    status, output = robot.rtrl("check", task := robot.task(controller), "--set=connect_timeout=8")
    assert status == 1 and f"problem: {problem}" in output, output
    env = make(task, connect_timeout=8)
    with pytest.raises(RobotFault, match=problem):
        env.reset()
    robot.switch(activate_controllers=[controller])
    env.reset()


def test_only_the_hardware_that_is_driven_must_be_active(start, make):
    robot = start("velocity")
    robot.deactivate_hardware("hand")
    env = make(robot.task("velocity"), connect_timeout=8)
    env.reset()
    robot.deactivate_hardware("wheels")
    for _ in range(25):
        env.step([0, 0])
    robot.deactivate_hardware("arm")
    with pytest.raises(RobotFault, match=r"the hardware 'arm' .* is inactive"):
        wait_for(lambda: not env.step([0, 0]))
    with pytest.raises(RobotFault, match=r"the hardware 'arm' .* is inactive"):
        env.reset()


@pytest.mark.parametrize("controller", ["forward_velocity", "position"])
def test_a_controller_that_is_switched_off_ends_the_run(start, controller):
    robot = start(controller)
    run = robot.drive(robot.task(controller))
    robot.switch(deactivate_controllers=[controller])
    status, output = finish(run)
    assert status == 1 and f"the controller {robot.namespace}/{controller} is inactive" in output, output
    assert ("STILL MOVES" in output) == (controller == "forward_velocity"), output


@pytest.mark.parametrize("controller", ["velocity", "position", "trajectory"])
def test_the_arm_stops_when_the_agent_is_killed(start, controller):
    robot = start(controller)
    robot.drive(robot.task(controller)).kill()
    robot.wait_until_still()


def test_the_arm_stops_when_the_communicators_freeze(start):
    robot = start("velocity")
    run = robot.drive(robot.task("velocity"))
    next(child for child in run.children(True) if "rtrl_ros.communicators.main" in child.cmdline()).suspend()
    robot.wait_until_still()
    assert finish(run)[0] == 1


def test_rtrl_stop_stops_a_run_and_a_robot_that_was_left_moving(start):
    robot = start("velocity")
    run = robot.drive(task := robot.task("velocity"))
    status, output = robot.rtrl("stop", "--namespace", robot.namespace)
    assert status == 0, output
    robot.wait_until_still()
    assert "emergency stop" in finish(run)[1]

    other = robot.publisher("velocity/commands", Float64MultiArray)
    wait_for(other.get_subscription_count)
    for command in (["stop", task], ["run", task, "--agent=random"]):
        robot.push(other)
        robot.rtrl(*command)
        robot.wait_until_still()


def test_a_stop_under_the_latch_does_not_throw_a_position_arm_to_zero(start):
    robot = start("position")
    task = robot.task("position", stop="zero")
    robot.rtrl("stop", task)
    assert robot.rtrl("run", task, "--agent=random")[0] != 0
    robot.wait_until_still()
    assert robot.positions() == [1, -1]


def test_a_base_whose_clock_is_behind_still_times_out(start):
    robot = start("base", clock_behind_s=60)
    status, output = robot.rtrl("check", task := robot.task("base"))
    assert status == 0 and re.search(r"warning: the stamps of 'arm' are 60\S* s behind", output), output
    run = robot.drive(task, WHEELS)
    for process in [run, *run.children(True)]:  # as if the host had gone
        process.suspend()
    robot.wait_until_still(WHEELS)


DROP = """
import pathlib, subprocess, sys, time
from mock_robot import MockRobot, finish

def link(state):
    subprocess.run(["ip", "link", "set", "lo", state, "multicast", "on"], check=True)

link("up")
robot = MockRobot(pathlib.Path(sys.argv[1]), "velocity")
try:
    task = pathlib.Path(robot.task("velocity"))
    task.write_text(task.read_text().replace('"timeout": 10', '"timeout": 1'))
    run = robot.drive(task)
    link("down")
    time.sleep(3)
    link("up")
    robot.wait_until_still()
    status, output = finish(run)
    assert status == 1 and "MAY STILL BE MOVING" in output, output
finally:
    robot.close()
"""


def test_the_stop_outlasts_a_drop_of_the_link(start, tmp_path):
    unshare = ["unshare", "--user", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs network namespaces and iproute2")
    no_shared_memory = {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    subprocess.run(
        [*unshare, sys.executable, "-c", DROP, tmp_path], env=os.environ | no_shared_memory, check=True
    )
