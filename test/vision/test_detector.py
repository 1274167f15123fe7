"""The success detector. A grey hand rises in the picture; it has succeeded if it takes an orange part up."""

import json
import shutil

import numpy as np
import pytest
from record_support import rtrl, write_with_rosbags
from sensor_msgs.msg import Image
from std_msgs.msg import Float64

from rtrl_ros import ConfigError
from rtrl_ros.cli import main
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.recorded import foreign_segments
from rtrl_ros.record import Catalog, episodes
from rtrl_ros.record.replay.matching import build_task, whole_config
from rtrl_ros.ros.codec import serialize
from rtrl_ros.vision.encoder import load_encoder
from rtrl_ros.vision.training import Example, train

STEPS = 15
CAMERA = {"topic": "image", "type": "sensor_msgs/msg/Image", "shape": [48, 48, 3], "timeout": 10}
HAND = {"topic": "hand", "type": "std_msgs/msg/Float64", "low": [0], "high": [1], "stop": "zero"}
TASK = {"dt": 0.1, "sensors": {"front": CAMERA}, "actuators": {"hand": HAND}}
ENDS = {"detected": {"value": "done", "above": 0.5, "success": True, "reward": 1}}
KINDS = "lifts", "lifts nothing", "lifts", "stays low"


def image(kind, progress, column):
    pixels = np.full((48, 48, 3), 200, np.uint8)
    row = 40 - round(progress * (12 if kind == "stays low" else 32))
    pixels[row - 6 : row, column : column + 6] = 40
    pixels[40 if kind == "lifts nothing" else row :, column:][:6, :6] = 250, 140, 20
    return Image(height=48, width=48, encoding="rgb8", step=144, data=pixels.tobytes())


def write_bag(path, tries, extra_steps=0):
    """Only the robot's own topics. A pause in the commands parts the episodes."""
    messages = []
    for number, (kind, column) in enumerate(tries):
        for step in range(STEPS + extra_steps + 1):
            at_ns = (1_700_000_000 + 6 * number) * 10**9 + step * 10**8
            frame = image(kind, min(step / (STEPS - 2), 1), column)
            messages.append(("/image", CAMERA["type"], at_ns - 1, serialize(frame)))
            if step < STEPS + extra_steps:
                messages.append(("/hand", HAND["type"], at_ns, serialize(Float64(data=0.5))))
    return write_with_rosbags(path, messages)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    """With `task.yaml`, a labelled `bag` whose last episode has no label, and a `detector` made of it."""
    folder = tmp_path_factory.mktemp("detector")
    (folder / "task.yaml").write_text(json.dumps(TASK))
    catalog = Catalog(write_bag(folder / "bag", zip(KINDS * 5, range(4, 38, 2), strict=False)), TASK)
    catalog.label(range(1, 17, 2), True)
    catalog.label(range(2, 17, 2), False)
    options = ["--task", folder / "task.yaml", "--encoder", model, "--out", folder / "detector"]
    assert main(["detector", *map(str, [folder / "bag", *options])]) == 0
    return folder


def with_detector(folder, **keys):
    return TASK | {"signals": {"done": {"detector": str(folder)}}, "ends": ENDS} | keys


def test_it_reports_on_the_labelled_episodes(folder):
    report = json.loads((folder / "detector/detector.json").read_text())["report"]
    assert (report["failures"], report["successes"], report["passed"], report["early"]) == (8, 8, [], [])
    assert report["pass_rate_bound"] == pytest.approx(1 - 0.05 ** (1 / 8))


def test_it_ends_and_rewards_the_episodes_of_an_old_bag_and_no_near_miss(folder, tmp_path):
    bag = write_bag(tmp_path / "bag", zip(KINDS, (13, 17, 23, 27), strict=True), extra_steps=3)
    shutil.copytree(folder / "detector", tmp_path / "beside")
    (task := tmp_path / "task.yaml").write_text(json.dumps(with_detector("beside")))
    assert [summary.success for summary in Catalog(bag, task).summaries] == [True, None, True, None]
    found = list(episodes(bag, task))
    assert [(it.cause, it.rewards.sum()) for it in found] == [("detected", 1), ("cut off", 0)] * 2
    assert min(map(len, found)) >= STEPS - 3


def test_the_detector_and_the_learner_encode_a_frame_once(folder, model, tmp_path, encoded):
    task = build_task(whole_config(with_detector(folder / "detector")))
    interface = Interface(task.observation_space, task.action_space, encoder=load_encoder(model))
    list(foreign_segments(write_bag(tmp_path / "bag", [("lifts nothing", 11)]), task, interface))
    assert len(encoded) == len(set(encoded)) == STEPS - 1


def test_it_ends_a_live_episode(folder, arm, make):
    shown = [image("lifts nothing", 1, 21)]
    arm.stream("image", Image, lambda _: shown[-1], hz=30)
    signals = with_detector(folder / "detector")["signals"]
    env = make(arm.task(sensors={"front": CAMERA}, signals=signals, ends=ENDS, episode_steps=1500))
    env.reset()
    assert [env.step([0, 0])[1:3] for _ in range(5)] == [(0, False)] * 5
    shown.append(image("lifts", 1, 21))
    while not (result := env.step([0, 0]))[4]["cause"]:
        pass
    assert result[1:3] == (1, True) and result[4]["is_success"]


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ({"frond": CAMERA}, "needs the camera 'front'. Did you mean 'frond'"),
        ({"front": CAMERA | {"crop": [0, 0, 9, 9]}}, r"no crop, but here it has .* crop \[0, 0, 9, 9\]"),
        ({"front": CAMERA | {"shape": [48, 48], "depth": True}}, r"here it has shape \[48, 48, 1\], depth"),
    ],
)
def test_another_camera_is_refused(folder, sensors, message):
    with pytest.raises(ConfigError, match=f"signals.done.detector: .*{message}"):
        build_task(whole_config(with_detector(folder / "detector", sensors=sensors)))


@pytest.mark.parametrize("name", ["detector.json", "detector.safetensors", "encoder.safetensors"])
def test_a_damaged_or_missing_file_is_named(folder, tmp_path, name):
    file = shutil.copytree(folder / "detector", tmp_path / "copy") / name
    for damage in lambda: file.write_bytes(file.read_bytes()[:99]), file.unlink:
        damage()
        with pytest.raises(ConfigError, match=f"{name}|train one with"):
            build_task(whole_config(with_detector(file.parent)))


def test_the_command_explains_what_it_cannot_do(folder, model, tmp_path, capsys):
    def said(bag, *options, out=tmp_path / "new"):
        options = "--task", folder / "task.yaml", "--encoder", model, "--out", out, *options
        status, text = rtrl(capsys, "detector", bag, *options)
        assert status == 2 and not (tmp_path / "new").exists()
        return text

    assert "is not empty" in said(folder / "bag", out=folder / "detector")
    assert "Did you mean 'front'" in said(folder / "bag", "--camera", "frond")
    assert "there are 0 and 0" in said(write_bag(tmp_path / "bag", [("lifts", 9)]))


def rising(name, success, top, rng, rest=0):
    """Its first feature rises to `top`, and rests there."""
    heights = np.concatenate([np.linspace(0, top, 20), np.full(rest, top)])
    features = np.column_stack([heights, heights * 0]) + rng.normal(0, 0.005, (len(heights), 2))
    return Example(name, success, features.astype("f4"), 0.1)


def test_a_failure_that_looks_like_a_success_is_reported_and_then_kept_out():
    rng = np.random.default_rng(0)
    examples = [rising(str(n), n % 2 == 0, rng.uniform(0.9, 1) / (1 + n % 2), rng) for n in range(20)]
    odd = rising("odd", False, 1.1, rng)
    classifier, report = train([*examples, odd, *examples])
    assert (report["passed"], report["failures"]) == (["odd"], 11)
    assert classifier.scores(odd.features).max() < 0


def test_a_person_may_end_an_episode_long_after_its_success():
    rng = np.random.default_rng(0)
    classifier, report = train([rising(str(n), n % 2 == 0, 1 / (1 + n % 2), rng, rest=60) for n in range(40)])
    assert not report["passed"] and not report["early"] and len(report["missed"]) <= 4
    assert classifier.scores(np.float32([[0.9, 0], [1.01, 0]])).round().clip(-1, 0).tolist() == [-1, 0]


def test_a_scene_unlike_any_in_training_is_no_success():
    rng = np.random.default_rng(0)
    classifier, _ = train(
        [rising(str(n), n % 2 == 0, rng.uniform(0.9, 1) / (1 + n % 2), rng) for n in range(20)]
    )
    assert (classifier.scores(np.float32([[1, 0], [5, 0], [1, 1], [1, -1]])) > 0).tolist() == [1, 0, 0, 0]
