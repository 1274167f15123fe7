"""The default learner: its buffers, its units, its exploration, and what it makes of demonstrations."""

import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from gymnasium import spaces
from learn_support import idle_learner, segment

from rtrl_ros import RealTimeEnv
from rtrl_ros.cli import main
from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.core.switches import switches_of
from rtrl_ros.learn.algorithms._td3.replay import Replay
from rtrl_ros.learn.checkpoints import Checkpoints
from rtrl_ros.learn.folder import EpisodeRow, RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.learner.trainer import make_algorithm
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.learn.segment import Report
from rtrl_ros.learn.settings import choose_settings
from rtrl_ros.learn.trained import make_policy
from rtrl_ros.learn.training import Training
from rtrl_ros.policies.demonstrator import Demonstrator

LINE = Interface(spaces.Box(-100, 100, (1,)), spaces.Box(-1, 1, (1,)))


def td3(interface=LINE, **hyper):
    return make_algorithm(interface, choose_settings("td3", 0.1, hyper, "sparse"), seed=0, lockstep=True)


def acting(algorithm, interface=LINE, explore=False):
    policy = make_policy(interface, choose_settings("td3", 0.1, {}), explore)
    for name, values in algorithm.weights().items():
        policy.weights[name][...] = values
    return policy


def demonstration(positions, action, is_success):
    steps = segment(positions, rewards=np.zeros(len(positions) - 1))
    steps.actions[:], steps.episode = action, {"is_success": is_success}
    return steps


def rows_of(replay):
    """Each as (state, return, later state, discount), over three steps with a discount of a half."""
    batch = replay.sample(20_000, np.random.default_rng(0), gamma=0.5, return_steps=3)
    columns = batch.states[:, 0], batch.returns, batch.later_states[:, 0], batch.discounts
    return set(zip(*(column.tolist() for column in columns), strict=True))


def train(task, *arguments):
    with mock.patch("rtrl_ros.cli.train.interrupt_on_sigterm"):  # pytest keeps its handlers
        return main(["train", task, "--seed", "0", *map(str, arguments)])


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def picker(tmp_path_factory):
    """A run that has learned from twenty demonstrations, and has never moved the robot."""
    folder = tmp_path_factory.mktemp("picker")
    with RealTimeEnv("arm_pick", lockstep=True, record=str(folder / "demos")) as env:
        person = Demonstrator(env, seed=0)
        for seed in range(20):
            person.reset()
            play(env, person, seed)
    assert train("arm_pick", "--from", folder / "demos", "--steps", 0, "--out", folder / "run") == 0
    return RunFolder(folder / "run")


def play(env, agent, seed):
    observation, info = env.reset(seed=seed)
    grips = []
    while not info["cause"]:
        observation, *_, info = env.step(agent(observation))
        grips.append(info["applied_action"][-1])
    return info["is_success"], np.count_nonzero(np.diff(grips))


def test_demonstrations_lead_to_success_before_the_robot_moves(picker):
    assert not picker.bags()
    with RealTimeEnv("arm_pick", lockstep=True) as env:
        policy = load_policy(picker.path, env)
        successes, gripper_moves = zip(*(play(env, policy, 100 + seed) for seed in range(10)), strict=True)
    assert sum(successes) >= 8
    assert np.median(gripper_moves) == 1


def test_a_policy_acts_without_torch(picker):
    command = [
        "run",
        "arm_pick",
        "--lockstep",
        "--set",
        "episode_steps=3",
        "--policy",
        str(picker.best().path),
    ]
    code = f"import sys; from rtrl_ros.cli import main; sys.exit(main({command}) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_restored_learner_acts_as_before_with_or_without_its_steps():
    first, shown = td3(pretraining=20), demonstration(range(10), 0.5, is_success=True)
    first.add(shown, "demonstration")
    first.pretrain()
    for steps in [shown], [], [demonstration([50, 51], 0.5, is_success=True)]:
        second = td3(pretraining=20)
        second.restore(first.state())
        for piece in steps:
            second.add(piece, "demonstration")
        second.pretrain()
        inputs = {"state": np.float32([2])}
        assert acting(second).draw(inputs) == acting(first).draw(inputs) != 0


def test_a_correction_is_bounded_and_its_base_stays_fixed(picker):
    shutil.copytree(picker.path, "first")
    hyper = "correction=0.1", "learning_starts=10", "learning_rate=0.05", "updates_per_step=1"
    options = [word for pair in hyper for word in ("--hyper", pair)]
    options += ["--set", "reward={near: {distance: gap, weight: -1}}"]
    assert train("arm_pick", "--base", "first", "--steps", 40, "--lockstep", "--out", "run", *options) == 0
    assert train("arm_pick", "--resume", "run", "--base", "first") == 0
    assert train("arm_pick", "--resume", "run", "--base", "run") == 2
    shutil.rmtree("first")
    assert train("arm_pick", "--resume", "run", "--steps", 50, "--lockstep") == 0
    shutil.move(RunFolder("run").kept(0).path, "untrained")
    with RealTimeEnv("arm_pick", lockstep=True) as env:
        observation = env.reset(seed=0)[0]
        base, untrained, corrected = (
            load_policy(it, env)(observation) for it in (picker.path, "untrained", "run")
        )
    assert untrained == pytest.approx(base)
    assert 0 < np.abs(corrected - base).max() <= 0.1 + 1e-6


def test_a_base_that_is_code_is_named_by_the_user_and_never_by_the_folder(tmp_path, capsys):
    (tmp_path / "push.py").write_text("def act(observation): return [0.3]")
    assert train("dxl_reacher", "--base", "push.py:act", "--steps", 1, "--lockstep", "--out", "run") == 0
    assert "push.py:act" in capsys.readouterr().out.splitlines()[-1]
    with pytest.raises(ValueError, match="give --set agent="):
        load_policy("run", RealTimeEnv("dxl_reacher"))
    env = RealTimeEnv("dxl_reacher", agent="push.py:act")
    assert load_policy("run", env)(env.observation_space.sample()) == pytest.approx([0.3])


def test_returns_span_segments_but_no_gap_takeover_or_end():
    learner = td3()
    learner.add(segment([0, 1, 2]), "fresh")
    learner.add(segment([2, 3, 4, 5, 6, 7], stalled=[2], takeover=[4]), "fresh")
    learner.add(segment([10, 11, 12], terminated=True), "fresh")
    learner.add(segment([20, 21, np.nan], takeover=[0], unknown=[0]), "fresh")
    assert rows_of(learner.own) == {
        (0, 1.75, 3, 0.125),
        (1, 1.75, 4, 0.125),
        (2, 1.5, 4, 0.25),
        (3, 1, 4, 0.5),
        (5, 1, 6, 0.5),
        (10, 1.5, 12, 0),
        (11, 1, 12, 0),
    }
    assert rows_of(learner.shown) == {(6, 1, 7, 0.5)}


def test_coming_actions_end_with_their_episode():
    replay = Replay(1, 1)
    for positions in [0, 1, 2, 3, 4], [10, 11]:
        steps = segment(positions)
        steps.actions[:, 0] = 3 * np.array(positions[:-1])
        replay.add(steps, np.ones(len(steps), bool))
    batch = replay.sample(1000, np.random.default_rng(0), gamma=0.5, return_steps=1, lookahead=2)
    coming = dict(zip(batch.states[:, 0].tolist(), batch.coming_actions[:, 0].tolist(), strict=True))
    assert coming == {0: 3, 1: 6, 2: 8, 3: 9, 10: 30}


def test_a_discarded_episode_is_forgotten_among_those_of_other_robots():
    learner, last = td3(), segment([12, 13])
    last.episode = {"cause": "discard"}
    for piece in segment([10, 11, 12], takeover=[1]), segment([0, 1, 2], takeover=[1]), last:
        learner.add(piece, "fresh")
    assert (rows_of(learner.own), rows_of(learner.shown)) == ({(0, 1, 1, 0.5)}, {(1, 1, 2, 0.5)})


def test_a_full_buffer_keeps_the_newest_steps_in_order():
    replay = Replay(1, 1, capacity=5)
    for start in range(0, 12, 3):
        replay.add(segment(range(start, start + 4)), np.ones(3, bool))
    assert rows_of(replay) == {
        (8, 1.75, 11, 0.125),
        (9, 1.75, 12, 0.125),
        (10, 1.5, 12, 0.25),
        (11, 1, 12, 0.5),
    }


def test_a_persons_steps_are_never_overwritten():
    learner = td3(buffer_size=1000)
    learner.add(demonstration([-1, -2], 0, is_success=True), "demonstration")
    learner.add(segment([-3, -4], takeover=[0]), "fresh")
    learner.add(segment(range(3000)), "fresh")
    assert {row[0] for row in rows_of(learner.shown)} == {-1, -3}
    assert min(rows_of(learner.own))[0] == 2000


def test_failed_demonstrations_and_other_runs_are_not_imitated():
    learner = td3(pretraining=200, reinforcement=0)
    learner.add(demonstration(range(10), 0.5, is_success=True), "demonstration")
    first_piece = demonstration(range(5), -1, is_success=None)
    first_piece.episode = None
    learner.add(first_piece, "demonstration")
    learner.add(demonstration(range(4, 10), -1, is_success=False), "demonstration")
    learner.add(demonstration(range(10), -1, is_success=None), "other run")
    learner.pretrain()
    assert acting(learner).draw({"state": np.float32([2])}) == pytest.approx([0.5], abs=0.05)


@pytest.mark.parametrize(
    ("scale", "shift", "reward_scale"), [(1000, 0, 0.001), (0.001, 0, 1000), (1, 1000, 1)]
)
def test_units_do_not_change_what_is_learned(scale, shift, reward_scale):
    def learned_actions(scale, shift, reward_scale):
        learner, rng = td3(updates_per_step=0.5), np.random.default_rng(0)
        for _ in range(200):  # one step, in which the best action is half the position
            position, action = rng.uniform(-1, 1, 2)
            reward = -reward_scale * (action - position / 2) ** 2
            step = segment(np.array([position, -position]) * scale + shift, [reward], terminated=True)
            step.actions[:] = action
            learner.add(step, "fresh")
        while learner.due:
            learner.update()
        return [acting(learner).draw({"state": np.float32([it * scale + shift])})[0] for it in (-0.8, 0.8)]

    usual = learned_actions(1, 0, 1)
    assert usual[0] < -0.1 and usual[1] > 0.1
    assert learned_actions(scale, shift, reward_scale) == pytest.approx(usual, abs=0.03)


def test_a_pause_is_hardly_imitated_but_its_gripper_is():
    interface = Interface(LINE.input_space["state"], spaces.Box(-1, 1, (2,)), switches={1: np.array([-1, 1])})
    learner = td3(interface, pretraining=400, reinforcement=0, switch_lookahead=0)
    for positions, action in ([0, 1], [0.5, -0.5]), ([0, 1], [0, 0.5]), ([2, 3], [0, 0.5]):
        shown = demonstration(positions, 0, is_success=True)
        shown.actions = np.float32([action])
        for _ in range(50):
            learner.add(shown, "demonstration")
    learner.pretrain()
    mixed, always_still = (acting(learner, interface).draw({"state": np.float32([it])}) for it in (0, 2))
    assert mixed == pytest.approx([0.5, 0], abs=0.08)
    assert always_still == pytest.approx([0, 0.5], abs=0.08)


def test_a_small_difference_of_two_numbers_is_made_large_also_for_acting():
    interface = Interface(spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,)))
    hand, gap = np.random.default_rng(0).uniform(-1, 1, (2, 201)) * [[5], [0.1]]
    shown = demonstration(hand, 5 * gap[:-1, None], is_success=True)
    shown.inputs["state"] = np.float32([hand, hand + gap]).T
    errors = []
    for whiten in True, False:
        learner = td3(interface, pretraining=200, reinforcement=0, whiten=whiten)
        learner.add(shown, "demonstration")
        learner.pretrain()
        errors.append(abs(acting(learner, interface).draw({"state": np.float32([2, 2.08])})[0] - 0.4))
    assert errors[0] < 0.1 < errors[1]


def test_exploration_drifts_and_a_gripper_dwells():
    task = RealTimeEnv("arm_pick").task
    interface = Interface(task.observation_space, task.action_space, switches=switches_of(task))
    policy, actions = acting(td3(interface), interface, explore=True), []
    policy.seed(0)
    for _ in range(2000):
        actions.append(policy.draw({"state": np.zeros(interface.state_size, np.float32)}))
        policy.prepare()
    stick, *_, grip = np.array(actions).T
    assert np.diff(stick).std() < stick.std()  # white noise has 1.4 times as much
    assert set(grip) == {-1, 1}
    assert np.diff(np.flatnonzero(np.diff(grip))).min() == 5  # half a second


@pytest.mark.parametrize(("updates", "is_short"), [(16, True), (1800, False)])
def test_a_learner_that_is_short_of_cpu_says_by_how_much(picker, caplog, capsys, updates, is_short):
    run, learner = RunFolder(shutil.copytree(picker.path, "run")), idle_learner()
    learner.finish = lambda: updates
    with Training(run, 1000, learner) as training:
        learner.report = lambda: Report({}, updates, {})
        training.new_weights()
        training.take(segment(range(470)))
    message = "short of CPU: it has made 16 of the 1876 updates that 469 steps call for (1%)"
    for text in caplog.text, capsys.readouterr().out:
        assert message in text if is_short else "short of CPU" not in text


def test_checkpoints_are_kept_and_the_best_is_unaided_and_outlasts_a_resume(picker):
    run, history = RunFolder(shutil.copytree(picker.path, "run")), []
    for episodes in ["failure"] * 10 + ["success"] * 15 + ["failure"] * 6, ["aided"] * 29:
        checkpoints = Checkpoints(run, 600, history)
        for kind in episodes:
            stats = StepStats(10, kind != "failure", kind == "aided", is_success=kind != "failure")
            step = 10 * len(history) + 10
            history.append(
                EpisodeRow(step, 10, stats.total_reward, 0, stats.success, None, stats.takeover_share)
            )
            checkpoints.note_episode(history, {"step": np.array(step)})
    kept = [np.load(file)["step"] for file in sorted(run.path.glob("checkpoints/*/policy.npz"))[1:]]
    assert kept == list(range(60, 601, 60))
    assert np.load(run.best().policy_file)["step"] == 300


@pytest.mark.parametrize(
    ("rewards", "is_shown", "noise"),
    [("dense", False, 0.4), ("sparse", False, 0.4), ("shaped", False, 0.8), ("shaped", True, 0.2)],
)
def test_the_first_noise_is_widest_for_a_shaped_goal_that_nobody_has_shown(rewards, is_shown, noise):
    learner = make_algorithm(LINE, choose_settings("td3", 0.1, {}, rewards), seed=0, lockstep=True)
    if is_shown:
        learner.add(demonstration([0, 1, 2], 0.5, is_success=True), "demonstration")
    assert learner.weights()["noise"] == pytest.approx([noise])
