"""A task file's terms over ROS topics, in every run mode, and again from the bag."""

import numpy as np
import pytest

from rtrl_ros import Signal
from rtrl_ros.config import load_config
from rtrl_ros.record import BagError, episodes

PICK = load_config("arm_pick").as_plain()
TERMS = {
    "signals": PICK["signals"]
    | {
        "goal": {"random": {"low": [0.4, -0.1, 0], "high": [0.6, 0.1, 0.1]}},
        "seen": {"of": "goal", "in": "tool"},
        "distance": {"norm": "seen"},
        "apart": {"norm": "gap"},
    },
    "observation": ["tool.position", {"value": "seen", "scale": 10}, "last_action"],
    "reward": {"nearer": {"progress": "distance"}},
    "ends": {
        "touched": {"value": "apart", "below": 0.001},
        "low": {"value": "tool.position.z", "below": 0.125, "for": 0.15, "success": True, "reward": 1},
    },
}
DOWN = [0, 0, -1, -1]


class Twice(Signal):
    def compute(self, value):
        return 2 * value


@pytest.mark.parametrize(
    "mode",
    [{"lockstep": True}, *({"run_mode": it} for it in ("singlethread", "multithread", "multiprocess"))],
    ids=str,
)
def test_a_run_and_its_replay_agree(mode, make, tmp_path):
    env = make(PICK | TERMS, record=tmp_path / "bag", **mode)
    observations, rewards = [env.reset(seed=3)[0]], []
    env.pause()
    info = {"cause": ""}
    while not info["cause"]:
        observation, reward, _, _, info = env.step(DOWN)
        observations.append(observation)
        rewards.append(reward)
    env.close()
    assert (info["cause"], info["is_success"]) == ("low", True) and observation[-4:].tolist() == DOWN
    assert observation[:2] == pytest.approx(observations[0][:2], abs=2e-3)
    distances = np.linalg.norm(np.array(observations)[:, 3:6], axis=1) / 10
    assert sum(rewards) == pytest.approx(1 + distances[0] - distances[-1], abs=1e-5)

    (replayed,) = episodes(tmp_path / "bag", task=PICK | TERMS)
    assert np.array_equal(replayed.observations, observations) and replayed.rewards.tolist() == rewards
    assert replayed.success


def test_a_bags_own_signal_is_never_imported(make, tmp_path):
    task = PICK | {
        "signals": PICK["signals"] | {"twice": {"class": Twice, "inputs": "hand"}},
        "episode_steps": 1,
    }
    env = make(task, lockstep=True, record=tmp_path / "bag")
    env.reset(seed=0)
    env.step(DOWN)
    env.close()
    with pytest.raises(BagError, match=r"Twice.*never imported"):
        list(episodes(tmp_path / "bag", task=Twice.__module__ + ":Other"))
    assert len(list(episodes(tmp_path / "bag", task=task))) == 1
