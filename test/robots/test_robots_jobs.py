"""The bundled tasks that have no Task, and the scripted demonstrator."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rtrl_ros import ConfigError, RealTimeEnv
from rtrl_ros.config import load_config
from rtrl_ros.policies.agents import load_agent
from rtrl_ros.policies.demonstrator import Demonstrator
from rtrl_ros.robots.create.simulator import CreateWithLidar
from rtrl_ros.robots.ur5e.controller import insert
from rtrl_ros.robots.ur5e.simulator import InsertCell, PickCell

JOBS = ["arm_pick", "arm_pick_camera", "arm_insert", "base_navigate"]


def play(env, agent, seed):
    """The rewards, the last observation and the last info."""
    observation, info = env.reset(seed=seed)
    rewards = []
    while not info["cause"]:
        observation, reward, *_, info = env.step(agent(observation))
        rewards.append(reward)
    return rewards, observation, info


def always(*action):
    return lambda _: np.array(action, np.float32)


@pytest.mark.parametrize("name", JOBS)
def test_the_controller_and_the_slower_demonstrator_succeed(name):
    with RealTimeEnv(name, lockstep=True) as env:
        quick, _, info = play(env, load_agent(env.config.agent, env), seed=1)
        assert info["is_success"] and not env.config.task
        slow, _, info = play(env, Demonstrator(env, seed=0), seed=1)
        assert info["is_success"] and 10 < len(quick) < len(slow)
        if name.startswith("arm"):
            assert quick[-1] == 1 and not any(quick[:-1])


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["ArmPickCamera-v0", "BaseNavigate-v0"])
def test_it_passes_check_env(name):
    with gymnasium.make(f"rtrl_ros/{name}", lockstep=True) as env:
        check_env(env.unwrapped)


@pytest.mark.parametrize(("name", "spread"), [("arm_pick_camera", 1e-4), ("arm_insert", 0.15)])
def test_no_number_of_the_observation_tells_where_the_part_is(name, spread):
    with RealTimeEnv(name, lockstep=True) as env:
        first = [env.reset(seed=seed)[0] for seed in range(4)]
        if name == "arm_pick_camera":
            assert (first[0]["front"] != first[1]["front"]).any()
            first = [observation["state"] for observation in first]
        assert np.ptp(first, axis=0).max() < spread  # the force sensor's noise


def test_pushing_straight_down_finds_only_a_hole_that_is_near():
    with RealTimeEnv("arm_insert", lockstep=True) as env:
        ends = [play(env, always(0, 0, -0.5), seed)[2] for seed in range(10)]
    jammed = [info["cause"] for info in ends if not info["is_success"]]
    assert 4 <= len(jammed) <= 9 and all("contact" in cause for cause in jammed)


def continuing(cell):
    """A simulator that no reset puts back, like a live one."""

    class Continuing(cell):
        def place(self):
            if not self.time_ns:
                super().place()

    return Continuing


def test_the_reset_pulls_a_jammed_peg_straight_out():
    def jam(observation):
        """Deep in the hole, lean on its wall."""
        return (
            insert(observation) if observation[2] > -2 else np.array([*-0.3 * np.sign(observation[:2]), -1])
        )

    with RealTimeEnv("arm_insert", lockstep=True, simulator=continuing(InsertCell)) as env:
        for seed in range(5):  # with no back_off, the fourth reset breaks the force limit
            assert play(env, jam, seed)[2]["is_success"]
        assert env.reset()[0][:6] == pytest.approx([0, 0, 2.5, 0, 0, 0], abs=0.1)


@pytest.mark.parametrize(("name", "cell"), [("arm_pick", PickCell), ("arm_insert", InsertCell)])
def test_episodes_follow_each_other_as_they_do_live(name, cell):
    """The reset has to drive home from where the last episode ended, and the part must wait for that."""

    with RealTimeEnv(name, lockstep=True, simulator=continuing(cell)) as env:
        home, _ = env.reset(seed=0)
        for seed in range(3):
            play(env, always(*[0.3, 0.3, -1, 1][: env.action_space.shape[0]]), seed)
            assert play(env, load_agent(env.config.agent, env), seed)[2]["is_success"]
            assert env.reset(seed=seed)[0][:4] == pytest.approx(
                home[:4], abs=0.1 if name == "arm_insert" else 0.003
            )


class AtAWall(CreateWithLidar):
    def place(self):
        super().place()
        self.data.qpos[:] = 1.831, 0.5, 0


def test_the_reset_backs_off_only_while_the_bumper_is_pressed():
    with RealTimeEnv("base_navigate", lockstep=True, simulator=AtAWall) as env:
        observation, _ = env.reset(seed=0)
        assert observation[4:].min() == pytest.approx(0.17 + 0.15, abs=0.03)
        rewards, _, info = play(env, always(0.5, 0), seed=0)
        assert info["cause"] == "bumped" and len(rewards) > 2 and rewards[-1] < -1.9
    with RealTimeEnv("base_navigate", lockstep=True) as env:
        assert env.reset(seed=0)[0][2] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": "bumpr"}, "back_off.value.*Did you mean 'bumper'"),
        ({"above": [1, 1, 1]}, "back_off.above.*3"),
        ({"above": None}, "back_off.*above"),
        ({"action": [-1, 0]}, "outside the action's limits"),
        ({"action": [0, 0, 0]}, "back_off.action.*3 numbers"),
        ({"for": 40}, "less than reset.timeout"),
    ],
)
def test_a_wrong_back_off_is_named(change, message):
    back_off = {"value": "bumper", "above": 0.5, "action": [-0.1, 0], "for": 1} | change
    with pytest.raises(ConfigError, match=message):
        RealTimeEnv("base_navigate", reset={"back_off": back_off})


def test_the_demonstrator_is_late_noisy_and_pauses_but_presses_a_button_cleanly():
    with RealTimeEnv("arm_pick") as env:
        person = Demonstrator(env, lambda step: [1, 0, 0, 1 if step >= 10 else -1], seed=0)
        actions = np.array([person(step) for step in range(2000)])
    assert all(action in env.action_space for action in actions)
    assert actions[:, 3].tolist() == [-1] * 12 + [1] * 1988
    is_still = (actions[:, :3] == 0).all(axis=1)
    assert is_still[:2].all() and 0.08 < is_still.mean() < 0.2
    moving = actions[~is_still]
    assert 0.55 < moving[:, 0].mean() < 0.9 and moving[:, 1].std() == pytest.approx(0.15, rel=0.2)
    assert np.corrcoef(moving[1:, 1], moving[:-1, 1])[0, 1] > 0.5


@pytest.mark.parametrize(("page", "name"), [("arm.md", "arm_pick"), ("navigation.md", "base_navigate")])
def test_the_steps_of_a_guide_make_a_task_that_the_bundled_controller_solves(page, name, tmp_path):
    steps = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8").partition("## 6.")[0]
    (tmp_path / "task.yaml").write_text("".join(re.findall(r"```yaml\n(.*?)```", steps, re.DOTALL)))
    bundled = load_config(name)
    (tmp_path / "arm.urdf").write_text(bundled.urdf or "")
    with RealTimeEnv(tmp_path / "task.yaml", simulator=bundled.simulator, lockstep=True) as env:
        assert play(env, load_agent(bundled.agent, env), seed=1)[2]["is_success"]


def test_last_action_shows_a_gripper_at_one_of_its_positions():
    with RealTimeEnv("arm_pick", lockstep=True, observation="last_action") as env:
        env.reset(seed=0)
        for grip, position in (-0.3, -1), (0.1, 1), (7, 1), (-1, -1):
            action = np.float32([0.5, 0, 3, grip])
            assert env.step(action)[0].tolist() == [0.5, 0, 1, position]
            assert action[3] == np.float32(grip)
