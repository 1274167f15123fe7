from types import SimpleNamespace

import gymnasium
import pytest
from record_support import play, read_with_rosbags

from rtrl_ros.config import load_config
from rtrl_ros.policies.agents import load_agent


@pytest.fixture(autouse=True)
def outputs_stay_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


@pytest.fixture(scope="session")
def picks(tmp_path_factory):
    """In lock-step, a script lifts the cube three times. The fourth episode is cut off after five steps."""
    bag = tmp_path_factory.mktemp("picks") / "picks"
    with gymnasium.make("rtrl_ros:rtrl_ros/ArmPick-v0", lockstep=True, record=bag) as env:
        agent = load_agent(load_config("arm_pick").agent, env)
        for seed in range(3):
            observation, ended = env.reset(seed=seed)[0], False
            while not ended:
                observation, _, *ends, _ = env.step(agent(observation))
                ended = any(ends)
        play(env, [[0.5, 0, 0, -1]] * 5, seed=3)
    return SimpleNamespace(bag=bag, messages=read_with_rosbags(bag))
