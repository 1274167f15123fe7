"""`rtrl export --format onnx`."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from rtrl_ros import RealTimeEnv
from rtrl_ros.cli import main
from rtrl_ros.config import load_config
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.learn.resolved_task import ResolvedTask
from rtrl_ros.learn.settings import choose_settings
from rtrl_ros.learn.trained import make_policy
from rtrl_ros.learn.weights import save_weights


@pytest.fixture(autouse=True)
def keep_signal_handlers(monkeypatch):
    monkeypatch.setattr("rtrl_ros.cli.export.interrupt_on_sigterm", lambda: None)


def random_run(folder, task, algorithm):
    env, run, rng = RealTimeEnv(task), RunFolder(folder), np.random.default_rng(0)
    interface, settings = (
        Interface(env.observation_space, env.action_space),
        choose_settings(algorithm, env.dt, {}),
    )
    weights = make_policy(interface, settings, explore=False).weights
    for values in weights.values():
        values[:] = rng.normal(size=values.shape) / np.sqrt(max(values.shape[-1], values.size // len(values)))
    if "scale" in weights:
        weights["scale"][:] = 8  # so that some inputs are clipped
    save_weights(run.policy_file, weights)
    resolved = ResolvedTask(config=env.config.as_plain(), overrides={})
    facts = {"task": task, "dt": env.dt, "steps": 1, "seed": 0, "sources": []}
    run.write_manifest(
        Manifest(interface=interface.describe(), settings=settings, resolved=resolved, **facts)
    )
    return env


def export(*arguments):
    return main(["export", "--format=onnx", *map(str, arguments)])


@pytest.mark.parametrize(
    ("task", "algorithm"),
    [("arm_pick", "td3"), ("base_navigate", "sac"), ("dxl_reacher", "ppo"), ("dxl_reacher_camera", "sac")],
)
def test_the_file_acts_as_the_run_does(task, algorithm, tmp_path, caplog):
    env = random_run(tmp_path, task, algorithm)
    assert export(tmp_path) == 0
    ours, exported = load_policy(tmp_path, env), load_policy(tmp_path / "policy.onnx", env)
    with RealTimeEnv(task, lockstep=True) as simulated:
        observations = [simulated.reset(seed=seed)[0] for seed in range(2)]
    actions = np.array([ours(it) for it in observations])
    assert np.array([exported(it) for it in observations]) == pytest.approx(actions, abs=1e-5)
    assert np.ptp(actions, axis=0).max() > 1e-4 and "yourself" not in caplog.text


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    random_run(folder := tmp_path_factory.mktemp("run"), "arm_pick", "td3")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rtrl_ros.cli.export.interrupt_on_sigterm", lambda: None)
        assert export(folder, "--out", folder / "new/pick.onnx") == 0
    return folder / "new/pick.onnx"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda it: it["action"]["move"]["step"].update(x=0.5), "move.x has the scale 0.5"),
        (lambda it: it["observation"][0].update(offset=7), "has the offset 7"),
        (lambda it: it.update(dt=0.05), "dt is 0.05"),
        (lambda it: it["observation"].reverse(), r"observation\[0\] is"),
        (lambda it: it.update(action=dict(reversed(it["action"].items()))), r"action\[0\] is grip"),
    ],
)
def test_its_metadata_refuses_a_planted_mistake(exported, edit, message):
    edit(task := load_config("arm_pick").as_plain())
    with pytest.raises(ValueError, match=message):
        load_policy(exported, RealTimeEnv(task))


def test_other_readers_find_names_and_dt(exported):
    metadata = {it.key: it.value for it in onnx.load(exported).metadata_props}
    assert metadata["dt"] == "0.1" and metadata["action_names"].startswith("move.x,move.y,")


def test_a_run_of_the_first_release(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "data/run_format_1", tmp_path / "run")
    assert export(run) == 0 and (run / "policy.onnx").exists()


def test_code_that_a_run_names_is_not_loaded(tmp_path, capsys):
    random_run(tmp_path, "dxl_reacher", "td3")
    (tmp_path / "theirs.py").write_text("raise SystemExit")
    manifest = json.loads((tmp_path / "run.json").read_text())
    manifest["resolved"]["config"]["task"] = f"{tmp_path}/theirs.py:Task"
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert export(tmp_path) == 2 and "give --task" in capsys.readouterr().err
    assert export(tmp_path, "--task=dxl_reacher") == 0
