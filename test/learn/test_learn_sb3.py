"""Stable-Baselines3 with none of our training code."""

import subprocess
import sys
from pathlib import Path

import pytest
from learn_support import task_file
from stable_baselines3 import PPO, SAC
from waiting import wait_for

from rtrl_ros.config import load_config

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("example", "algorithm", "steps"), [("sb3_sac", SAC, 104), ("sb3_ppo", PPO, 64), ("sb3_subproc", PPO, 64)]
)
def test_the_example_trains(tmp_path, example, algorithm, steps):
    servo = load_config("dxl_reacher", dt=0.02, connect_timeout=60).as_plain()
    servo["sensors"]["servo"]["timeout"] = 30
    command = [sys.executable, EXAMPLES / f"{example}.py", str(steps), task_file(tmp_path, servo)]
    subprocess.run(command, cwd=tmp_path, check=True)
    model = algorithm.load(*tmp_path.glob("*.zip"))
    assert model.num_timesteps == steps and model._n_updates > 0


def test_the_robot_is_stopped_during_a_long_update_with_no_callback(arm, make):
    stops = []

    class SlowPPO(PPO):
        def train(self):
            wait_for(lambda: len(arm.moves()) == self.num_timesteps)
            stops.append(arm.wait_until_stopped())
            super().train()

    model = SlowPPO("MlpPolicy", make(arm.task(actuator={"timeout": 0.3})), n_steps=8, batch_size=8)
    model.learn(16)
    assert len(stops) == 2 and len(arm.moves()) == 16
