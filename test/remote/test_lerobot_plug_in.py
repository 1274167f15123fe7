"""lerobot_robot_rtrl. LEROBOT_PYTHON names a Python that has LeRobot, and this package's dependencies."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rtrl_ros
from rtrl_ros.record import episodes
from rtrl_ros.remote.server import serve_in_background

ROOT = Path(__file__).parents[2]
DRIVE = """
import json, sys
from lerobot.robots import make_robot_from_config
from lerobot_robot_rtrl import RtrlConfig

with make_robot_from_config(RtrlConfig(address=sys.argv[1], episodes=2)) as robot:
    for _ in range(100):
        seen = robot.get_observation()
        assert list(seen) == list(robot.observation_features) and seen["front"].shape == (128, 128, 3)
        sent = robot.send_action({"grip": -1, "move.z": 0, "move.y.vel": 0, "move.x": 7})
        print(json.dumps([[value for value in seen.values() if type(value) is float], list(sent.values())]))
"""


def test_a_remote_agent_gets_the_names_of_the_numbers():
    with (
        rtrl_ros.RealTimeEnv("arm_pick", lockstep=True) as env,
        serve_in_background(env, "tcp://127.0.0.1:0") as address,
        rtrl_ros.connect(address) as remote,
    ):
        assert remote.action_names == ["move.x", "move.y", "move.z", "grip"]
        assert remote.observation_names == env.task.observation_names


@pytest.mark.skipif(not os.environ.get("LEROBOT_PYTHON"), reason="LEROBOT_PYTHON names no LeRobot")
def test_lerobot_sees_what_an_export_holds_and_its_actions_pass_the_limits(tmp_path):
    variables = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'lerobot_robot_rtrl'}", "HF_HUB_OFFLINE": "1"}
    with (
        rtrl_ros.RealTimeEnv(
            "arm_pick_camera", lockstep=True, episode_steps=3, record=tmp_path / "bag"
        ) as env,
        serve_in_background(env, "tcp://127.0.0.1:0") as address,
    ):
        command = [os.environ["LEROBOT_PYTHON"], "-c", DRIVE, address]
        result = subprocess.run(command, capture_output=True, text=True, env=variables, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    seen, sent = map(np.array, zip(*map(json.loads, result.stdout.splitlines()), strict=True))
    first, second = episodes(tmp_path / "bag")
    assert len(first) == len(second) == 3
    np.testing.assert_allclose(seen[:3], first.observations["state"][:3], atol=1e-6)
    np.testing.assert_allclose(sent[:3], first.actions, atol=1e-6)
    assert 0.5 < sent[:, 0].min() <= sent[:, 0].max() <= 1.01
