"""The frozen encoder, and runs that see through it."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from record_support import rtrl
from safetensors.numpy import load_file, save_file
from torch.nn import functional

from rtrl_ros import RealTimeEnv
from rtrl_ros.learn.actor import gather
from rtrl_ros.learn.algorithms._td3.replay import Replay
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.learn.recorded import foreign_segments, own_segments
from rtrl_ros.learn.segment import Segment
from rtrl_ros.learn.settings import choose_settings
from rtrl_ros.learn.step_file import StepFile
from rtrl_ros.record import Catalog, episodes
from rtrl_ros.vision.encoder import Encoder, load_encoder
from rtrl_ros.vision.stem import Stem

ACTIONS = spaces.Box(-1, 1, (4,))
SCENES = {
    "colour": (np.uint8([90, 90, 110]), [250, 140, 20]),
    "grey": (np.uint8([90]), [200]),
    "depth": (np.float32([0.6]), [0.58]),
}


def scene(kind, x, y):
    """A small thing at x and y from 0 to 1."""
    background, thing = SCENES[kind]
    frame = np.tile(background, (60, 80, 1))
    frame[5 + round(40 * y) :, 5 + round(60 * x) :][:10, :10] = thing
    return frame


@pytest.fixture(scope="module")
def pretrained():
    return load_encoder()


@pytest.mark.parametrize("kind", SCENES)
def test_the_pretrained_features_tell_where_a_thing_is(pretrained, kind):
    places = np.random.default_rng(0).random((60, 2))
    features = np.array([[*pretrained(scene(kind, *place)), 1] for place in places])
    weights = np.linalg.lstsq(features[:40], places[:40], rcond=1e-3)[0]
    assert np.abs(features[40:] @ weights - places[40:]).mean() < 0.02


def test_the_stem_is_a_resnets(model):
    rng = np.random.default_rng(1)
    weights = {
        name: values + rng.random(values.shape, "f4") / 10
        for name, values in load_file(model / "model.safetensors").items()
    }
    picture = rng.integers(256, size=(128, 128, 3), dtype=np.uint8)
    x = torch.tensor((picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    x = functional.conv2d(x.permute(2, 0, 1)[None], torch.tensor(weights["conv1.weight"]), None, 2, 3)
    norm = (torch.tensor(weights[f"bn1.{it}"]) for it in ("running_mean", "running_var", "weight", "bias"))
    expected = functional.max_pool2d(functional.batch_norm(x, *norm).relu(), 3, 2, 1)[0]
    np.testing.assert_allclose(Stem(weights).maps(picture), expected, atol=0.06)  # its means are rounded


def test_depth_keeps_its_distance_and_may_have_holes(model):
    encoder, frame = load_encoder(model), scene("depth", 0.5, 0.5)
    assert np.abs(encoder(frame) - encoder(frame * 1.5)).max() > 0.01
    with_holes = [frame.copy() for _ in range(3)]
    for copy, nothing in zip(with_holes, (0, np.nan, np.inf), strict=True):
        copy[:9] = nothing
        np.testing.assert_array_equal(encoder(copy), encoder(with_holes[0]))
        assert np.isfinite(encoder(copy)).all()


def test_each_frame_of_a_window_is_encoded_once(model, encoded):
    space = spaces.Dict(
        colour=spaces.Box(0, 255, (60, 80, 6), np.uint8),
        depth=spaces.Box(0, 100, (60, 80, 2), np.float32),
        grid=spaces.Box(-1, 1, (16, 16, 1), np.float32),
    )
    interface = Interface(space, ACTIONS, encoder=load_encoder(model))
    for step in range(4):
        observation = space.sample() | {
            kind: np.concatenate([scene(kind, at / 9, 0.1) for at in (step, step + 1)], axis=2)
            for kind in ("colour", "depth")
        }
        inputs = interface.inputs(observation)
    assert inputs in interface.input_space and inputs["state"].shape == (4 * Encoder.size + 256,)
    assert len(encoded) == 2 * 5


def test_a_night_of_two_cameras_fits_in_4_gb(model):
    camera = spaces.Box(0, 255, (480, 640, 3), np.uint8)
    space = spaces.Dict(wrist=camera, front=camera, state=spaces.Box(-1, 1, (30,)))
    size, steps = Interface(space, ACTIONS, encoder=load_encoder(model)).state_size, 100
    replay, never = Replay(size, 4), np.zeros(steps, bool)
    states = {"state": np.ones((steps + 1, size))}
    replay.add(Segment(states, np.ones((steps, 4)), np.ones(steps), never, never, ~never, True), ~never)
    assert replay._rows.nbytes / steps * (12 * 3600 * 30) < 4e9


def test_what_is_no_encoder_is_refused(model, tmp_path):
    with pytest.raises(ValueError, match="there is no encoder at"):
        load_encoder(tmp_path / "missing")
    torch.save({}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match="Other formats are never loaded"):
        load_encoder(tmp_path)
    with pytest.raises(ValueError, match="is not a ResNet"):
        load_encoder(tmp_path / "pytorch_model.bin")
    good = load_file(model / "model.safetensors")
    for wrong, message in [(np.ones(3, "f4"), "has the shape"), (np.full(64, np.nan, "f4"), "not finite")]:
        save_file(good | {"bn1.bias": wrong}, tmp_path / "model.safetensors")
        with pytest.raises(ValueError, match=message):
            load_encoder(tmp_path)


def test_a_run_goes_on_from_its_features_when_its_bag_has_few_frames(model, tmp_path, monkeypatch, encoded):
    monkeypatch.setattr("rtrl_ros.learn.actor._FULLY_KEPT_FRAMES_MB", 0)
    monkeypatch.setattr("rtrl_ros.learn.step_file._READ_BYTES", 2000)
    env = RealTimeEnv("dxl_reacher_camera", lockstep=True, episode_steps=5)
    encoder, plain = load_encoder(model), env.config.as_plain()
    encoder.save(tmp_path)
    weights, settings = (tmp_path / "encoder.safetensors").read_bytes().hex(), choose_settings("td3", 0.1, {})
    interface = Interface(env.observation_space, env.action_space, encoder=encoder)

    def steps_of(segments):
        return [step for segment in segments for step in segment.steps(with_takeovers=True)]

    def train(config):
        job = Job(
            config=config,
            folder=str(tmp_path),
            settings=settings,
            seed=0,
            steps=13,
            retries=0,
            encoder=weights,
        )
        gather(job, SimpleNamespace(take=(taken := []).append, new_weights=lambda: None), pytest.fail)
        return steps_of(taken), RunFolder(tmp_path).bags()[-1]

    live, bag = train(plain)
    assert [episode.number for episode in episodes(bag)] == [1]
    encoder._remembered.clear(), encoded.clear()
    for read in own_segments, foreign_segments:
        np.testing.assert_equal(steps_of(read(bag, env.task, interface=interface)), live)
    assert not encoded

    Catalog(bag).drop([1]), Catalog(bag).label([2], True)
    (file,) = bag.glob("steps-*")
    file.write_bytes(file.read_bytes()[:-9])  # as a kill may leave it
    kept = list(own_segments(bag, env.task, interface=interface))
    assert [step.terminated for step in steps_of(kept)] == [False] * 4 + [True] + [False] * 2
    assert [it.episode["is_success"] for it in kept if it.episode] == [True]

    asked = train(plain | {"record": {"path": "any"}})[1]
    assert list(map(len, episodes(asked))) == [5, 5, 3]
    changed = RealTimeEnv(plain, bounds_penalty=7).task
    assert not StepFile(asked, changed, interface).path.exists()


def test_a_run_keeps_its_encoder(model, pretrained, tmp_path, capsys):
    chosen, run = shutil.copytree(model, tmp_path / "model"), tmp_path / "run"
    train = "train", "dxl_reacher_camera", "--lockstep", "--out", run, "--hyper", "learning_starts=8"
    status, said = rtrl(capsys, *train, "--steps", 10, "--encoder", chosen)
    assert status == 0 and "training TD3" in said
    shutil.rmtree(chosen)
    assert rtrl(capsys, *train, "--steps", 14, "--resume")[0] == 0
    pretrained.save(tmp_path)
    assert "keeps its encoder" in rtrl(capsys, *train, "--resume", "--encoder", tmp_path)[1]
    with RealTimeEnv("dxl_reacher_camera", lockstep=True) as env:
        for folder in run, run / "best":
            policy = load_policy(folder, env)
            assert policy.interface.encoder is load_encoder(model) is not pretrained
            assert env.action_space.contains(policy(env.reset()[0]))
    assert "observes no camera" in rtrl(capsys, "train", "dxl_reacher", "--encoder", model)[1]
