"""The learner's side, with no robot or with one in lock-step."""

import csv
import json
import os
import pickle
import resource
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from learn_support import eventually, idle_learner, segment
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rtrl_ros import RealTimeEnv
from rtrl_ros.cli import main
from rtrl_ros.config.load import bundled_tasks, load_config
from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.learn import algorithms
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.halt import call_person
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.learner.trainer import Trainer, make_algorithm
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.learn.recorded import own_segments
from rtrl_ros.learn.settings import choose_settings
from rtrl_ros.learn.tensors import save_tensors
from rtrl_ros.learn.trained import make_policy, warm_up_of
from rtrl_ros.learn.training import Training
from rtrl_ros.learn.weights import load_format_1_weights
from rtrl_ros.record import Catalog
from rtrl_ros.system.files import replacing

LINE = Interface(spaces.Box(-100, 100, (1,)), spaces.Box(-1, 1, (1,)))
CHEAP = "--hyper", "updates_per_step=1", "--hyper", "layers=[64, 64]"


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(*arguments, task="dxl_reacher"):
    with mock.patch("rtrl_ros.cli.train.interrupt_on_sigterm"):  # pytest keeps its handlers
        return main(["train", task, "--lockstep", "--seed", "0", *map(str, arguments)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    assert train("--steps", 1200, "--out", folder, *CHEAP) == 0
    return RunFolder(folder)


@pytest.fixture
def copy(trained, tmp_path):
    return RunFolder(shutil.copytree(trained.path, tmp_path / "copy"))


def mean_return(env, agent, episodes=10):
    total = 0.0
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        while not info["cause"]:
            observation, reward, _, _, info = env.step(agent(observation))
            total += reward
    return total / episodes


def algorithm(name, interface=LINE, **hyper):
    return make_algorithm(interface, choose_settings(name, 0.04, hyper), seed=0, lockstep=True)


def test_learning_improves_the_return(trained):
    with RealTimeEnv("dxl_reacher", lockstep=True) as env:
        env.action_space.seed(0)
        random = mean_return(env, lambda _: env.action_space.sample())
        assert mean_return(env, load_policy(trained.path, env)) > random / 4  # returns are negative


def test_a_run_leaves_its_history_curve_and_tensorboard_log(trained):
    history = trained.read_history()
    assert [(row.step, row.length) for row in history] == [(step, 50) for step in range(50, 1201, 50)]
    logged = EventAccumulator(str(trained.tensorboard)).Reload().Scalars("rollout/return")
    assert [event.value for event in logged] == pytest.approx([row.total_reward for row in history], rel=1e-4)
    with Image.open(trained.curve_file) as picture:
        assert picture.format == "PNG"


def test_a_seed_repeats_a_lockstep_run(trained):
    assert train("--steps", 300, *CHEAP) == 0
    (again,) = os.listdir("runs")
    returns = [
        [row.total_reward for row in run.read_history()[:6]] for run in (trained, RunFolder(f"runs/{again}"))
    ]
    assert returns[0] == returns[1]


def test_resume_goes_on_with_the_weights_and_the_steps(copy, capsys):
    assert train("--resume", copy.path, "--steps", 1400) == 0
    output = capsys.readouterr()
    assert "resumed after 1200 steps: 200 to go" in output.err
    assert "updates   1400" in output.out
    history = copy.read_history()
    assert history[-1].step == 1400
    assert min(row.total_reward for row in history[-4:]) > -12


def test_resume_keeps_the_options_and_a_change_must_be_asked_for(capsys, caplog):
    shutil.copy(bundled_tasks()["dxl_reacher"], "servo.yaml")
    assert (
        train(
            "--steps", 1, "--out", "run", "--namespace", "left", "--set", "episode_steps=3", task="servo.yaml"
        )
        == 0
    )
    assert train("--resume", "run", "--steps", 7, task="servo.yaml") == 0
    assert "--namespace left --set episode_steps=3 --policy" in capsys.readouterr().out
    assert [row.length for row in RunFolder("run").read_history()] == [3, 3]

    assert train("--resume", "run", "--namespace", "right", task="servo.yaml") == 0
    assert 'namespace: was "/left", and is now "/right"' in capsys.readouterr().err

    with open("servo.yaml", "a") as file:
        file.write("\nconnect_timeout: 7\n")
    assert train("--resume", "run", task="servo.yaml") == 2
    assert "connect_timeout: was the default, and is now 7" in capsys.readouterr().err
    assert train("--resume", "run", "--change-task", task="servo.yaml") == 0
    assert RunFolder("run").read_manifest().resolved.config["namespace"] == "/right"

    load_policy("run", RealTimeEnv("servo.yaml", episode_steps=3))
    assert caplog.messages[-1].endswith('on:\n  namespace: was "/right", and is now the default')


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        ({"robots": {"--fleet": ["bench/left"]}}, '--fleet: was ["bench/left"]'),
        ({"robots": {"--ros-args": ["-r", "a:=b"]}}, '--ros-args: was ["-r", "a:=b"]'),
        ({"overrides": {"task": "strangers.py:Task"}, "config": {"task": "strangers.py:Task"}}, "task: was"),
    ],
)
def test_what_a_run_cannot_take_over_unasked_must_be_given_again(copy, capsys, kept, message):
    Path("strangers.py").write_text("open('ran', 'w')")
    edit_manifest(resolved=copy.read_manifest().resolved.model_dump() | kept)(copy)
    assert train("--resume", copy.path) == 2
    assert message in capsys.readouterr().err
    assert not os.path.exists("ran")


def test_steps_from_before_a_change_of_reward_are_judged_anew():
    code = "import rtrl_ros\nclass Mine(rtrl_ros.Task):\n    def evaluate(self, sensors): return {}, False"
    for reward in 1, 20:
        Path(f"reward{reward}.py").write_text(code.format(reward))
        resume = ["--resume"] * (reward > 1)
        task = "--set", f"task=reward{reward}.py:Mine"
        assert train("--algo", "sac", "--out", "run", *resume, "--steps", 3, *task) == 0
    run = RunFolder("run")
    trainer = Trainer(run, run.read_manifest(), RealTimeEnv("dxl_reacher", task="reward20.py:Mine").task)
    assert trainer.algorithm.model.replay_buffer.rewards[:4].ravel().tolist() == [20, 20, 20, 0]


def test_steps_from_before_a_change_of_a_sensor_are_observed_anew():
    sensors = load_config("base_navigate").as_plain()["sensors"]
    for range_max in 9, 0.2:
        sensors["lidar"]["range_max"] = range_max
        options = ["--resume"] * (range_max < 1) + ["--set", f"sensors={json.dumps(sensors)}"]
        assert train("--out", "run", "--steps", 3, *options, task="base_navigate") == 0
    run = RunFolder("run")
    trainer = Trainer(run, run.read_manifest(), RealTimeEnv("base_navigate", sensors=sensors).task)
    states = trainer.algorithm.own.sample(9, np.random.default_rng(0), gamma=1, return_steps=1).states
    assert states[:, -12:] == pytest.approx(0.2)


def test_a_run_of_release_0_1_resumes_on_its_own_robot(capsys):
    run = RunFolder(shutil.copytree(Path(__file__).parents[1] / "data/run_format_1", "run"))
    earlier = run.read_history()
    load_policy("run", RealTimeEnv("dxl_reacher"))
    assert train("--resume", "run", "--steps", 40, "--set", "episode_steps=10") == 0
    output = capsys.readouterr()
    assert "resumed after 20 steps" in output.err
    assert "updates   40" in output.out and "--namespace /left" in output.out
    assert run.read_history()[:2] == earlier
    assert [row["takeover_share"] for row in csv.DictReader(run.history_file.open())] == ["", "", "0", "0"]


def test_a_takeover_is_never_the_policys_success_in_any_report(copy, capsys):
    run, idle = copy, idle_learner()
    run.history_file.unlink()
    shutil.rmtree(run.tensorboard)
    for takeovers in [0], [], []:  # each is a start of its own
        with Training(run, 100, idle) as training:
            steps = segment([0, 1, 2], takeover=takeovers, unknown=takeovers)
            steps.episode = asdict(StepStats(2, 1.0, len(takeovers), len(takeovers), is_success=True))
            training.take(steps)
    assert capsys.readouterr().out.splitlines()[-3:-1] == [
        "success   66.7%: 2 of 3 episodes, with no takeover",
        "takeover  16.7%: 1 of 6 steps; 1 have an unknown action, and are left out of learning",
    ]
    rows = [(row["success"], row["takeover_share"]) for row in csv.DictReader(run.history_file.open())]
    assert rows == [("0", "0.5"), ("1", "0"), ("1", "0")]
    log = EventAccumulator(str(run.tensorboard)).Reload()
    rates, shares = (
        {e.step: e.value for e in log.Scalars(f"rollout/{name}")}
        for name in ("success_rate", "takeover_share")
    )
    assert rates == pytest.approx({2: 0, 4: 1 / 2, 6: 2 / 3})
    assert shares == {2: 0.5, 4: 0, 6: 0}


def test_an_algorithm_is_one_file(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        algorithms, "__path__", [*algorithms.__path__, str(Path(__file__).parent / "plug_in")]
    )
    assert train("--algo", "counting", "--hyper", "gain=0.125", "--steps", 4, "--out", "run") == 0
    assert train("--resume", "run", "--steps", 6) == 0
    assert "updates   6" in capsys.readouterr().out
    env = RealTimeEnv("dxl_reacher")
    assert load_policy("run", env)(env.observation_space.sample()) == pytest.approx(
        0.75 * env.action_space.high
    )


def test_from_learns_from_another_run_without_counting_its_steps(trained, capsys):
    hyper = ("--hyper", "updates_per_step=0.1", "--hyper", "pretraining=120")
    assert train("--from", trained.path, "--steps", 45, "--out", "new", *hyper) == 0
    assert "steps     45, in 0 whole episodes\nupdates   124\n" in capsys.readouterr().out
    assert RunFolder("new").read_manifest().sources == [str(bag) for bag in trained.bags()]


def test_a_bag_is_learned_from_once_however_it_is_named(trained, copy):
    os.symlink(trained.path, "link")
    assert (
        train("--resume", "copy", "--from", "copy/../copy", "link", trained.path, "--hyper", "pretraining=0")
        == 0
    )
    assert copy.read_manifest().sources == [str(bag) for bag in trained.bags()]


def test_the_command_that_a_run_suggests_names_the_same_task(capsys, monkeypatch):
    remapping = ["--ros-args", "-r", "joint_states:=left_states"]
    monkeypatch.setattr("sys.argv", ["rtrl", *remapping])
    task = ["--dt", "0.02", "--namespace", "left", "--sim", "--set", "episode_steps=3"]
    assert train("--steps", 1, "--out", "my run", *task) == 0
    suggested = shlex.split(capsys.readouterr().out.splitlines()[-1].removeprefix("policy"))
    assert suggested == ["rtrl", "run", "dxl_reacher", *task, "--policy", "my run", *remapping]


def test_a_source_that_cannot_be_read_does_not_spoil_the_run(copy, tmp_path):
    (tmp_path / "junk").mkdir()
    assert train("--resume", copy.path, "--from", "junk") != 0
    assert copy.read_manifest().sources == []


@pytest.mark.parametrize("name", ["sac", "ppo"])
def test_the_camera_variant_trains_its_convolutions(name):
    hyper = ["batch_size=8", "learning_starts=8" if name == "sac" else "n_steps=8"]
    options = ["--algo", name, "--out", "run", *(word for pair in hyper for word in ("--hyper", pair))]
    assert train("--steps", 1, *options, task="dxl_reacher_camera") == 0
    before = dict(np.load("run/policy.npz"))
    assert train("--steps", 12, "--resume", *options, task="dxl_reacher_camera") == 0
    after = dict(np.load("run/policy.npz"))
    first_layer = next(key for key in after if "cnn.0.weight" in key)
    assert not np.array_equal(before[first_layer], after[first_layer])
    with RealTimeEnv("dxl_reacher_camera", lockstep=True) as env:
        assert env.action_space.contains(load_policy("run", env)(env.reset()[0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--hyper", "gama=0.9"], "Did you mean 'gamma'?"),
        (["--hyper", "layers=[100000]"], "--hyper layers"),
        (["--algo", "ppo", "--from", "."], "not --from bags: give --algo"),
        (["--from", "nowhere"], "no such bag"),
        (["--resume"], "no run of dxl_reacher"),
        (["--resume", "nowhere"], "has no run.json"),
        (["--out", "copy"], "give --resume"),
        (["--resume", "copy", "--algo", "ppo"], "keeps its algorithm"),
        (["--resume", "copy", "--dt", "0.02"], "dt 0.04, but this task has 0.02"),
        (["--steps", "0"], "give --from DEMOS"),
        (["--steps", "-1"], "--steps lies between"),
        (["--steps", "0", "--algo", "sac", "--from", "copy"], "give --algo td3"),
        (["--base", "nowhere"], "there is no policy"),
        (["--base", "copy", "--algo", "sac"], "cannot correct a --base policy: give --algo td3"),
        (["--base", "copy", "--resume", "copy"], "keeps its base policy"),
        (["--ray-address", "host:1"], "goes with --fleet"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(copy, capsys, arguments, message):
    assert train(*arguments) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["copy"]


def test_a_task_with_no_reward_is_pointed_out(copy, capsys):
    assert train("--steps", 1, "--set", "task=null") == 0
    assert "every reward will be 0" in capsys.readouterr().err
    ends = "ends={far: {value: servo.position, above: 2, reward: 1}}"
    assert train("--steps", 1, "--set", "task=null", "--set", ends) == 0
    assert "every reward will be 0" not in capsys.readouterr().err


def test_two_runs_cannot_share_a_folder(copy, capsys):
    with copy.claimed():
        assert train("--resume", copy.path) == 2
    assert "still writing" in capsys.readouterr().err


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def spoil_weights(run):
    np.savez(run.policy_file, **{key: value * np.nan for key, value in np.load(run.policy_file).items()})


def replace_mean(value):
    return lambda run: np.savez(run.policy_file, **dict(np.load(run.policy_file)) | {"mean": value})


def as_format_1(write):
    return lambda run: (run.policy_file.unlink(), write(run.format_1_policy_file))


def edit_manifest(**changes):
    def edit(run):
        run.manifest_file.write_text(json.dumps(json.loads(run.manifest_file.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (as_format_1(lambda file: torch.save({"mean": Payload()}, file)), "policy.pt is damaged"),
        (as_format_1(lambda file: file.write_bytes(pickle.dumps(Payload()))), "policy.pt is damaged"),
        (as_format_1(lambda file: torch.save({"mean": torch.zeros(3)}, file)), "policy.pt is damaged"),
        (replace_mean(np.array([Payload()])), "policy.npz is damaged"),
        (replace_mean(np.zeros(1)), "policy.npz is damaged"),
        (replace_mean(np.zeros(1 << 16)), "policy.npz is damaged"),
        (lambda run: run.policy_file.write_bytes(pickle.dumps(Payload())), "policy.npz is damaged"),
        (lambda run: os.truncate(run.policy_file, 1000), "policy.npz is damaged"),
        (edit_manifest(base="strangers.py:act"), "run.json is damaged: base"),
        (spoil_weights, "not finite"),
        (lambda run: run.policy_file.unlink(), "policy.npz is missing"),
        (lambda run: run.manifest_file.write_text("[" * 100_000), "run.json is damaged"),
        (edit_manifest(format=3), "has format 3, and this release reads up to 2"),
        (edit_manifest(settings={"algorithm": "os"}), "'os' is no algorithm"),
        (edit_manifest(settings={"algorithm": "sac", "gamma": 0.9, "layers": [10**9]}), "layers"),
        (edit_manifest(interface={"observations": {"state": [5]}}), r"\[5\].* but this task has .*\[4\]"),
    ],
)
def test_a_damaged_or_foreign_policy_is_refused_and_never_run(copy, damage, message):
    damage(copy)
    with pytest.raises(ValueError, match=message):
        load_policy(copy.path, gymnasium.make("rtrl_ros/DxlReacher-v0"))
    assert not os.path.exists("ran")


def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path):
    (path := tmp_path / "checkpoint").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_bytes(b"ne")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    with replacing(path) as draft:
        draft.write_bytes(b"new")
    assert os.listdir(tmp_path) == ["checkpoint"]


def test_a_checkpoint_that_finds_no_room_is_an_os_error_and_leaves_nothing(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save_tensors(tmp_path / "checkpoint", {"weights": torch.zeros(1 << 20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["td3", "sac", "ppo"])
def test_an_observation_that_is_not_finite_is_named(name):
    policy = make_policy(LINE, choose_settings(name, 0.04, {}), explore=True)
    with pytest.raises(ValueError, match=r"\[nan\]\. Task\.observe must give finite"):
        policy.draw(LINE.inputs(np.float32([np.nan])))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match="no CUDA device"):
        algorithm("sac", device="cuda")


def test_sac_leaves_out_stalls_and_unknown_actions_and_bootstraps_on_truncation():
    sac = algorithm("sac")
    sac.add(segment([0, 1, 2, 3], stalled=[1], takeover=[2]), "fresh")
    sac.add(segment([10, 11, 12, 13], rewards=[np.nan, 1, 1], terminated=True), "fresh")
    sac.add(segment([20, np.inf, 22]), "fresh")
    sac.add(segment([30, 31], takeover=[0], unknown=[0]), "fresh")
    sampled = sac.model.replay_buffer.sample(200)
    columns = sampled.observations["state"], sampled.next_observations["state"], sampled.dones
    assert set(map(tuple, torch.cat(columns, 1).tolist())) == {(0, 1, 0), (2, 3, 0), (11, 12, 0), (12, 13, 1)}


def test_ppo_bootstraps_wherever_steps_do_not_follow_on():
    ppo = algorithm("ppo", n_steps=6, batch_size=6, gamma=0.5, gae_lambda=1)
    with torch.no_grad():
        value = ppo.model.policy.predict_values({"state": torch.arange(30.0)[:, None]}).ravel().tolist()
    ppo.add(segment([0, 1]), "fresh")
    ppo.add(segment([1, 2, 3, 4, 5], stalled=[1], takeover=[2]), "fresh")
    ppo.add(segment([10, 11, 12], terminated=True), "fresh")
    assert not ppo.due
    ppo.add(segment([20, 21]), "fresh")
    ppo.update()
    reward = 0.5  # 1, scaled by 1 − γ
    expected = [
        reward + (reward + value[2] / 2) / 2,
        reward + value[2] / 2,
        reward + value[5] / 2,
        reward + reward / 2,
        reward,
        reward + value[21] / 2,
    ]
    assert ppo.model.rollout_buffer.returns.ravel() == pytest.approx(expected, abs=1e-5)


STATE, STICKS, CHOICE = spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=5)
WITH_IMAGE = spaces.Dict(arm=STATE, eye=spaces.Box(0, 255, (36, 40, 3), np.uint8))


def twins(name, observations, actions, explore):
    """SB3's network with random weights, a policy with the same, and inputs for each."""
    interface = Interface(observations, actions)
    learner = algorithm(name, interface, layers=[5, 4], **{"buffer_size": 1} if name == "sac" else {})
    policy = make_policy(interface, choose_settings(name, 0.04, {"layers": [5, 4]}), explore)
    weights, rng = learner.weights(), np.random.default_rng(0)
    for key, values in policy.weights.items():
        values[...] = weights[key][...] = rng.normal(size=values.shape) / np.sqrt(values[0].size + 2)
    observations.seed(0)
    inputs = interface.inputs(observations.sample())
    return learner.model.policy, policy, learner.model.policy.obs_to_tensor(inputs)[0], inputs


@pytest.mark.parametrize("observations", [STATE, WITH_IMAGE])
@pytest.mark.parametrize(("name", "actions"), [("sac", STICKS), ("ppo", STICKS), ("ppo", CHOICE)])
def test_a_policy_acts_as_sb3_would_also_from_a_file_of_torch(name, observations, actions):
    network, policy, batch, inputs = twins(name, observations, actions, explore=False)
    expected = network._predict(batch, deterministic=True).detach().numpy()[0]
    assert policy.draw(inputs) == pytest.approx(expected, abs=1e-5)
    save_tensors(Path("policy.pt"), getattr(network, "actor", network).state_dict())
    for values in policy.weights.values():
        values[...] = 0
    load_format_1_weights(Path("policy.pt"), policy.weights)
    assert policy.draw(inputs) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("name", "actions"), [("sac", STICKS), ("ppo", STICKS), ("ppo", CHOICE)])
def test_the_actor_draws_as_the_learner_would(name, actions):
    network, policy, batch, inputs = twins(name, STATE, actions, explore=True)
    drawn, log_probs = zip(
        *((policy.draw(inputs), policy.log_prob(), policy.prepare())[:2] for _ in range(2000)), strict=True
    )
    batch = {"state": batch["state"].expand(len(drawn), -1)}
    with torch.no_grad():
        theirs = network._predict(batch).numpy()
        assert np.std(drawn, 0) == pytest.approx(theirs.std(0), rel=0.07)
        assert np.mean(drawn, 0) == pytest.approx(theirs.mean(0), abs=0.1 * float(theirs.std()))
        if name == "ppo":
            expected = network.evaluate_actions(batch, torch.tensor(np.array(drawn)))[1].numpy()
            assert log_probs == pytest.approx(expected, abs=1e-4)
    assert actions.contains(Interface(STATE, actions).to_robot(drawn[0]))


@pytest.mark.parametrize(("name", "actions"), [("td3", STICKS), ("sac", STICKS), ("ppo", CHOICE)])
def test_warming_a_policy_up_changes_no_action(name, actions):
    interface, drawn = Interface(STATE, actions, switches={0: np.array([-1, 1])}), []
    for is_warmed in False, True:
        policy, rng = make_policy(interface, choose_settings(name, 0.1, {}), True), np.random.default_rng(0)
        for values in policy.weights.values():
            values[...] = rng.normal(size=values.shape) / np.sqrt(len(values))
        policy.seed(0)
        policy.begin_episode()
        for state in rng.normal(size=(30, 3)):
            if is_warmed:
                warm_up_of(interface, policy)()
            drawn.append(policy.draw(interface.inputs(state)).tolist())
            policy.prepare()
    assert drawn[:30] == drawn[30:] and drawn[:15] != drawn[15:30]


def discarded(positions):
    steps = segment(positions)
    steps.episode = asdict(StepStats(cause="discard"))
    return steps


@pytest.mark.parametrize(("capacity", "kept"), [(100, {10, 11, 20}), (4, {11, 20})])
def test_sac_forgets_a_discarded_episode_among_those_of_other_robots(capacity, kept):
    sac = algorithm("sac", buffer_size=capacity)
    for steps in (
        segment([0, 1, 2]),
        segment([10, 11]),
        segment([2, 3]),
        segment([11, 12]),
        discarded([3, 4, 5]),
    ):
        sac.add(steps, "fresh")
    sac.add(segment([20, 21]), "fresh")
    sampled = sac.model.replay_buffer.sample(200)
    pairs = torch.cat([sampled.observations["state"], sampled.next_observations["state"]], 1)
    assert set(map(tuple, pairs.tolist())) == {(position, position + 1) for position in kept}


def test_ppo_forgets_a_discarded_episode_among_those_of_other_robots():
    ppo = algorithm("ppo", n_steps=4, batch_size=4)
    for steps in segment([0, 1, 2]), segment([10, 11]), discarded([2, 3]), segment([11, 12, 13, 14]):
        assert not ppo.due
        ppo.add(steps, "fresh")
    ppo.update()
    assert sorted(ppo.model.rollout_buffer.observations["state"].ravel()) == [10, 11, 12, 13]


def test_a_discarded_episode_is_learned_from_once_it_is_kept():
    with RealTimeEnv("dxl_reacher", lockstep=True, record="bag") as env:
        env.reset()
        env.give_verdict("discard")
        env.step([0.0])
    Catalog("bag").drop([1], False)
    (kept,) = own_segments(Path("bag"), env.task)
    assert kept.episode and not kept.is_discarded


@pytest.mark.parametrize("name", ["sac", "ppo"])
def test_sb3s_policies_act_without_torch(name):
    run = Path(__file__).parents[1] / "data/run_format_1"
    if name == "ppo":
        run = "run"
        assert train("--algo", name, "--steps", 2, "--out", run) == 0
    command = ["run", "dxl_reacher", "--lockstep", "--set", "episode_steps=3", "--policy", str(run)]
    code = f"import sys; from rtrl_ros.cli import main; sys.exit(main({command}) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_unit_actions_span_the_robots_limits():
    interface = Interface(spaces.Discrete(2), spaces.Box(np.float32([0, -4, 3]), np.float32([10, 2, 3])))
    assert interface.to_robot(np.float32([-1, 0.5, 1])).tolist() == [0, 0.5, 3]
    assert interface.to_robot(np.float32([7, -7, 0])).tolist() == [10, -4, 3]
    assert interface.to_unit([0, 0.5, 3]).tolist() == [-1, 0.5, 0]
    gears = Interface(spaces.Discrete(2), spaces.Box(0, 3, (2,), np.int64))
    assert gears.to_robot(np.float32([0.9, -0.9])).tolist() == [3, 0]
    with pytest.raises(ValueError, match="bounded actions"):
        Interface(spaces.Discrete(2), spaces.Box(-np.inf, np.inf, (1,)))


def test_nested_observations_become_a_state_and_images():
    frame, thumbnail = (spaces.Box(0, 255, shape, np.uint8) for shape in [(40, 50, 3), (1, 2, 1)])
    space = spaces.Dict(arm=spaces.Tuple([spaces.Discrete(2), thumbnail]), head=spaces.Dict(eye=frame))
    picture, interface = frame.sample(), Interface(space, spaces.Discrete(2))
    inputs = interface.inputs({"arm": (1, np.uint8([[[0], [255]]])), "head": {"eye": picture}})
    assert interface.input_space.contains(inputs)
    assert inputs["state"].tolist() == [0, 1, 0, 1]
    assert np.array_equal(inputs["image2"][2], picture[..., 2])


def test_an_observation_that_no_bag_could_give_back_is_refused():
    with pytest.raises(ValueError, match="fixed size"):
        Interface(spaces.Dict(order=spaces.Text(9)), spaces.Discrete(2))


def test_the_halt_message_is_data(tmp_path):
    message = "'; touch ran; '\"$(touch ran)\" `touch ran`"
    call_person('{ cat; printf %s "$RTRL_MESSAGE"; } > part; mv part told', message)
    eventually((tmp_path / "told").exists)
    assert (tmp_path / "told").read_text() == f"{message}\n{message}"
    assert os.listdir() == ["told"]


def test_the_manuals_policy_example_runs(trained, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    Path("example.py").write_text(page.partition("```py\n")[2].partition("```")[0])
    monkeypatch.setattr("sys.argv", ["example.py", str(trained.path)])
    assert runpy.run_path("example.py")["info"]["cause"] == "step limit"
