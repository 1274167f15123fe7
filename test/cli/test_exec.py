"""`rtrl` as a container's main process, in a PID namespace."""

import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from waiting import wait_for

RTRL = [sys.executable, "-m", "rtrl_ros"]
CONTAINER = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
AGENT = """
import sys, rtrl_ros
env = rtrl_ros.RealTimeEnv(sys.argv[1], record=sys.argv[2])
env.reset()
while True:
    env.step([0.5, 0.5])
"""


@pytest.mark.parametrize("is_script", [False, True])
def test_a_killed_agent_leaves_the_robot_stopped_and_the_bag_whole(arm, tmp_path, is_script):
    if not shutil.which("unshare") or subprocess.run([*CONTAINER, "true"]).returncode:
        pytest.skip("this user cannot make a PID namespace")
    (task := tmp_path / "task.yaml").write_text(json.dumps(arm.task()))
    bag = tmp_path / "bag"
    script = ["exec", sys.executable, "-c", AGENT, task, bag]
    command = script if is_script else ["run", task, "--agent", "random", "--record", bag]
    with psutil.Popen([*CONTAINER, *RTRL, *command]) as container:
        try:
            wait_for(arm.moves, 60)
            (main_process,) = container.children()
            (agent,) = main_process.children()
            helpers = agent.children()
            for helper in helpers:  # so that they cannot be quicker than the container's end by luck
                helper.suspend()
            agent.kill()
            wait_for(lambda: not agent.is_running())
            for helper in helpers:
                helper.resume()
            assert container.wait(60) == 128 + signal.SIGKILL
        finally:
            if container.poll() is None:
                container.kill()
    arm.wait_until_stopped()
    assert (bag / "metadata.yaml").exists()


def test_it_passes_on_arguments_signals_and_the_status_and_waits_for_no_stranger():
    script = 'trap "exit 7" TERM; exec 3<&0; cat <&3 >/dev/null & echo "$@"; wait'
    command = [*RTRL, "exec", "sh", "-c", script, "sh", "--help", "--ros-args", "-r"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "--help --ros-args -r\n"
        process.terminate()
        assert process.wait(20) == 7
