"""`rtrl stop`."""

import json
import os
import subprocess
import sys

import pytest
from rig import Arm, wait_for

from rtrl_ros import EmergencyStop
from rtrl_ros.cli import main
from rtrl_ros.safety.latch import Latches


@pytest.fixture(autouse=True)
def latches(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "here"))
    return Latches(int(os.environ["ROS_DOMAIN_ID"]))


def stop(*arguments):
    return main(["stop", "--wait=0", *arguments])


@pytest.fixture
def press(capsys):
    """Runs the command once, with its own wait, as a person would. Gives its exit status."""

    def press(arguments, *texts):
        status, output = main(["stop", *arguments]), "".join(capsys.readouterr())
        assert all(text in output for text in texts), output
        return status

    return press


def test_it_latches_before_ros_is_imported_and_from_a_deleted_folder(latches, tmp_path):
    code = "import os, sys; sys.modules['rclpy'] = None; from rtrl_ros.cli import main; "
    code += "os.rmdir(os.getcwd()); main(['stop'])"
    (folder := tmp_path / "deleted").mkdir()
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=folder)
    assert latches.scopes() == ["/"]
    assert "other hosts were NOT told" in result.stderr


def test_it_holds_back_an_environment_that_starts_later(arm, make, capsys, press):
    assert stop() == 0
    output = capsys.readouterr().out
    assert "No environment answered" in output and "NOT on other hosts" in output
    env = make(arm.task())
    with pytest.raises(EmergencyStop):
        env.reset()
    assert press(["--release"], f"{arm.namespace}: released") == 0
    env.reset()


def test_it_reaches_only_its_namespace_on_another_host(arm, make, closing, monkeypatch, tmp_path, press):
    envs = [make(robot.task()) for robot in (arm, closing(Arm()))]
    for env in envs:
        env.reset()
        env.step([0.5, 0.5])
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "there"))  # the environments cannot see its files
    reached = f"The environment in {arm.namespace}: latched"
    spared = f"outside {arm.namespace}: the environments in {envs[1].config.namespace}"
    assert press(["--namespace", arm.namespace], reached, spared) == 0
    arm.wait_until_stopped()
    with pytest.raises(EmergencyStop):
        envs[0].reset()
    envs[1].step([0.5, 0.5])

    assert press(["--namespace", "/mistyped"], "Not told") == 1
    assert press(["--release"], f"{arm.namespace}: released") == 0
    envs[0].reset()


def test_it_reaches_a_simulated_robot_even_if_it_cannot_write(make, monkeypatch, press):
    env = make("dxl_reacher", connect_timeout=60)
    env.reset()
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    assert press([], "could NOT be latched", ": latched") == 1
    with pytest.raises(EmergencyStop):
        env.reset()


def test_it_holds_a_simulated_robot_that_was_moved_to_another_domain(make):
    own = int(os.environ["ROS_DOMAIN_ID"])
    env = make("dxl_reacher", domain_id=own - 40, stop_domain_id=own, connect_timeout=60)
    assert stop() == 0
    with pytest.raises(EmergencyStop):
        env.reset()


def test_with_a_task_it_stops_a_robot_that_no_environment_drives(arm, tmp_path, press):
    arm.velocity = [0.5, 0.5]
    (task := tmp_path / "task.yaml").write_text(json.dumps(arm.task()))
    assert press(["--wait=0", str(task)], "The robot was sent its stop") == 0
    wait_for(lambda: arm.velocity == [0, 0])
    task.write_text(json.dumps(arm.task(namespace="/nobody", connect_timeout=0.2)))
    assert press(["--wait=0", str(task)], "may NOT have its stop", "nobody listens") == 1


@pytest.mark.parametrize("domain", ["233", "-1", "x"])
def test_a_domain_that_cannot_be_is_named(domain, capsys):
    assert stop(f"--domain-id={domain}") == 2
    assert f"not '{domain}'" in capsys.readouterr().err


def test_a_release_frees_no_more_than_was_asked(latches, capsys):
    latches.engage(["/left/commands", "/left_too"])
    assert stop("--release", "--namespace", "left/") == 0
    assert latches.scopes() == ["/left_too"]
    latches.engage(["/"])
    assert stop("--release", "--namespace", "left_too") == 2
    assert "nothing was released" in capsys.readouterr().err
    assert sorted(latches.scopes()) == ["/", "/left_too"]
