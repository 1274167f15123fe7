"""`rtrl serve` around a simulated robot, over real topics."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from conformance import check_contract
from gymnasium.utils.env_checker import check_env
from remote_support import address_printed_by, impatient, patient_servo, python, running
from waiting import wait_for

from rtrl_ros import RobotFault, connect
from rtrl_ros.system.old_python import python_command

SERVE = [*python_command("rtrl_ros"), "serve"]  # with sys.path as the `rtrl` script has it


@contextmanager
def serving(*arguments, **options):
    patience = [f"--set={key}={json.dumps(value)}" for key, value in patient_servo().items()]
    command = [*SERVE, "dxl_reacher", *patience, *arguments, "--address", "127.0.0.1:0", "--max-delay", "30"]
    with running(*command, stderr=subprocess.PIPE, **options) as server:
        yield server, address_printed_by(server)


@pytest.fixture(scope="module")
def servo():
    with serving() as (server, address):
        yield address
        server.terminate()
        server.wait()


def test_it_passes_gymnasiums_checker_and_keeps_the_contract(servo):
    with connect(servo) as env:
        check_env(env)
        check_contract(env)


def test_it_has_the_real_time_methods_and_errors(servo):
    with connect(servo) as env:
        assert env.reset(seed=1, blocking=False) is None
        assert env.sense_wait()[0] in env.observation_space
        assert not env.resetting
        env.act(np.float32([0.25]))
        assert env.sense()[0] in env.observation_space
        assert env.sense_wait()[4]["applied_action"] == [0.25]
        env.pause()
        with pytest.raises(ValueError, match="finite"):
            env.step([np.nan])


ENDLESS_RESET = """
import pathlib, rtrl_ros
from rtrl_ros.robots.dynamixel.task import Reacher

class Endless(Reacher):
    def reset(self, sensors, rng, options):
        mark = pathlib.Path(options["mark"])
        mark.touch()
        try:
            while True:
                yield {"servo": [0.0]}
        finally:
            mark.unlink()
"""


def test_a_reset_stops_driving_when_its_client_dies_or_gives_up(tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS_RESET)
    driving = tmp_path / "driving"
    agent = "import sys, rtrl_ros; rtrl_ros.connect(sys.argv[1]).reset(options={'mark': sys.argv[2]})"
    with serving("--set", "task=endless:Endless", "--set", "reset={timeout: 300}", cwd=tmp_path) as (
        server,
        address,
    ):
        with python(agent, address, driving):
            wait_for(driving.exists, 60)
        wait_for(lambda: not driving.exists())
        with connect(address, reset_timeout_s=0.5) as env:
            with pytest.raises(TimeoutError, match="was stopped"):
                env.reset(options={"mark": str(driving)})
            assert not env.resetting
        with connect(address) as env, ThreadPoolExecutor() as pool:
            reset = pool.submit(env.reset, options={"mark": str(driving)})
            wait_for(driving.exists)
            env.interrupt()
            assert isinstance(reset.exception(), RobotFault)
            wait_for(lambda: not driving.exists())
        server.terminate()
        assert server.wait() == 0


def test_signals_end_it_quietly_with_a_whole_bag(tmp_path):
    with serving("--record", tmp_path / "bag") as (server, address):
        with connect(address) as env:
            env.reset()
            env.step([0])
            # Frozen meanwhile, or it might be all but gone before the second comes.
            for number in signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT:
                server.send_signal(number)
            assert "Traceback" not in server.communicate()[1]
            with impatient(env), pytest.raises(OSError, match=address):
                env.step([0])
        assert server.returncode == 0
    assert (tmp_path / "bag/metadata.yaml").exists()


def test_it_will_not_listen_beyond_loopback_without_keys():
    result = subprocess.run([*SERVE, "dxl_reacher", "--address", "0.0.0.0:0"], capture_output=True, text=True)
    assert (result.returncode, "rtrl keys" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
