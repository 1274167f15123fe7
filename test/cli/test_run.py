import json
import signal
import subprocess
import sys

import pytest
from rig import wait_for

from rtrl_ros.cli import COMMANDS, main

RUN = [sys.executable, "-m", "rtrl_ros", "run"]


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, **options)


@pytest.fixture
def task(arm, tmp_path):
    (tmp_path / "task.yaml").write_text(json.dumps(arm.task(episode_steps=5, reward={"r": {"constant": 2}})))
    (tmp_path / "mine.py").write_text(
        "def go(observation):\n    print('chatter')\n    return [0.5, 0.5]\n\n"
        "def broken(observation):\n    return int('x')\n"
    )
    return tmp_path / "task.yaml"


def test_json_is_all_that_is_printed(arm, task):
    result = run(task, "--agent=mine:go", "--episodes=2", "--dt=0.01", "--json", cwd=task.parent)
    episode = {"steps": 5, "return": 10, "success": None, "success_rate": None, "takeover_share": 0}
    assert json.loads(result.stdout) == [episode] * 2
    wait_for(lambda: arm.moves() == [[0.5, 0.5]] * 10)


def test_the_bundled_controller_holds_the_pendulum_up():
    result = run("double_pendulum", "--episodes=2", "--lockstep", "--seed=1", "--json")
    assert [episode["steps"] for episode in json.loads(result.stdout)] == [200, 200]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_a_summary_and_no_traceback(arm, task, number):
    command = [*RUN, task, "--agent=random", "--episodes=0"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: len(arm.moves()) > 6)
    process.send_signal(number)
    output, errors = process.communicate()
    arm.wait_until_stopped()
    assert "return    mean" in output and "Traceback" not in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["double_pendlum"], "Did you mean 'double_pendulum'?"),
        (["task.yaml"], "--agent random"),
        (["task.yaml", "--agent=mine:goo"], "Did you mean 'go'?"),
        (["task.yaml", "--dt=0"], "dt"),
        (["task.yaml", "--set=params={a: !!int x}"], "--set params"),
        (["task.yaml", "--set=sensors.arm.window=2"], "whole top-level key"),
    ],
)
def test_a_mistake_is_one_message_and_moves_nothing(arm, task, arguments, message):
    result = run(*arguments, cwd=task.parent)
    assert (result.returncode, result.stdout, arm.commands) == (2, "", [])
    assert message in result.stderr and "Traceback" not in result.stderr


def test_a_bug_in_the_agent_keeps_its_traceback(task):
    assert "mine.py" in run(task, "--agent=mine:broken", cwd=task.parent).stderr


def test_with_no_command_it_lists_them(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert COMMANDS["list"] in capsys.readouterr().out
