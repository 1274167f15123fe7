"""LeRobot's datasets, both ways. With LEROBOT_PYTHON set, LeRobot itself reads ours and writes one for us."""

import dataclasses
import json
import os
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from record_support import rtrl

import rtrl_ros
from rtrl_ros.config import load_config
from rtrl_ros.learn.recorded import foreign_segments
from rtrl_ros.record import BagError, episodes
from rtrl_ros.record.export import Request, lerobot
from rtrl_ros.record.lerobot.reader import read_dataset
from rtrl_ros.record.lerobot.stats import Stats
from rtrl_ros.record.replay.matching import build_task

needs_lerobot = pytest.mark.skipif(
    not os.environ.get("LEROBOT_PYTHON"), reason="LEROBOT_PYTHON names no LeRobot"
)


def arm_pick(**keys):
    return build_task(load_config("arm_pick", **keys))


@pytest.fixture
def dataset(picks, tmp_path, capsys):
    arguments = "--format", "lerobot", "--out", tmp_path / "dataset", "--instruction", "Lift the cube"
    status, said = rtrl(capsys, "export", picks.bag, *arguments)
    assert status == 0, said
    return tmp_path / "dataset"


def edit_info(dataset, edit):
    edit(info := json.loads((dataset / "meta/info.json").read_text()))
    (dataset / "meta/info.json").write_text(json.dumps(info))


def test_a_dataset_teaches_what_its_bag_does(picks, dataset):
    task = arm_pick()
    for got, expected in zip(foreign_segments(dataset, task), foreign_segments(picks.bag, task), strict=True):
        steps = len(expected) - (not expected.terminated)  # a dataset lacks the last observation
        assert (len(got), got.terminated) == (steps, expected.terminated)
        np.testing.assert_array_equal(got.inputs["state"][:steps], expected.inputs["state"][:steps])
        np.testing.assert_array_equal(got.actions, expected.actions[:steps])
        np.testing.assert_array_equal(got.rewards, expected.rewards[:steps])
    table, stats = pq.read_table(dataset / "data"), json.loads((dataset / "meta/stats.json").read_text())
    assert table["index"].to_pylist() == list(range(len(table)))
    assert sum(table["next.success"].to_pylist()) == sum(table["next.done"].to_pylist()) - 1 == 3
    np.testing.assert_allclose(stats["action"]["std"], np.std(table["action"].to_pylist(), axis=0))


def test_a_long_episode_is_read_in_pieces(dataset):
    wholes, pieces = (list(read_dataset(dataset, arm_pick(), max_bytes)) for max_bytes in (np.inf, 100))
    assert len(pieces) > 3 * len(wholes)
    assert [it.cause for it in pieces if it.cause] == [it.cause for it in wholes]
    for column in (
        lambda it: it.observations[:-1],
        lambda it: it.observations[1:],
        lambda it: np.c_[it.actions, it.rewards, it.terminations, it.times[1:]],
    ):
        np.testing.assert_array_equal(*(np.concatenate(list(map(column, it))) for it in (wholes, pieces)))


def test_numbers_are_found_by_name(picks, dataset):
    reordered = arm_pick(observation=["last_action", "tool.position"])
    got, expected = next(read_dataset(dataset, reordered)), next(episodes(picks.bag, reordered))
    np.testing.assert_array_equal(got.observations[:-1], expected.observations[:-1])


def test_without_rewards_only_a_sparse_task_can_learn(dataset):
    edit_info(dataset, lambda info: info["features"].pop("next.reward"))
    assert [episode.rewards.sum() for episode in read_dataset(dataset, arm_pick())] == [1, 1, 1, 0]
    with pytest.raises(BagError, match=r"has no next\.reward"):
        list(read_dataset(dataset, arm_pick(reward={"time": {"constant": -1}})))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda info: info.update(fps=30), "30 frames a second, but the task's dt is 0.1"),
        (lambda info: info.update(codebase_version="v2.1"), "version is 'v2.1'"),
        (lambda info: info.update(data_path="../{file_index}"), "outside its folder"),
        (lambda info: info.update(data_path="gone.parquet"), "damaged"),
        (lambda info: info.update(fps=float("inf")), "damaged"),
        (lambda info: info.pop("features"), "it lacks 'features'"),
        (lambda info: info["features"]["action"]["names"].pop(), "its action lacks grip"),
        (
            lambda info: info["features"]["action"].update(names=None, shape=[7]),
            r"shape \[7\], but the task's has 4",
        ),
    ],
)
def test_a_dataset_that_does_not_fit_says_why(dataset, edit, message):
    edit_info(dataset, edit)
    with pytest.raises(BagError, match=message):
        list(read_dataset(dataset, arm_pick()))


class Cameras(rtrl_ros.Task):
    observation_space = spaces.Dict(
        window=spaces.Box(0, 255, (32, 48, 6), np.uint8),
        odd=spaces.Box(0, 255, (17, 21, 1), np.uint8),
        depth=spaces.Box(0, 10, (16, 20, 1), np.float32),
        state=spaces.Box(-1, 1, (1,), np.float32),
    )

    def observe(self, sensors):
        raise NotImplementedError


@pytest.fixture
def filmed(picks, tmp_path, monkeypatch):
    """Each frame and channel has a grey of its own. The episodes come in pieces, and fill several files."""
    monkeypatch.setattr(lerobot, "_MB", 0)
    monkeypatch.setattr(lerobot, "_ENTRIES_AT_ONCE", 3)
    pieces = []
    for piece in episodes(picks.bag, max_bytes=500):
        greys = (
            20 * piece.number + 4 * (piece.first_step + np.arange(len(piece) + 1)).reshape(-1, 1, 1, 1) % 100
        )
        observations = {
            "window": (greys + np.zeros((32, 48, 1)) + [0, 0, 40, 40, 0, 0]).astype(np.uint8),
            "odd": (greys + np.zeros((17, 21, 1))).astype(np.uint8),
            "depth": (greys / 100 + np.arange(320).reshape(16, 20, 1) / 70).astype(np.float32),
            "state": piece.observations[:, :1],
        }
        changes = {"observation_space": Cameras.observation_space, "observation_names": ["observation"]}
        pieces.append(dataclasses.replace(piece, observations=observations, **changes))
    lerobot.write(iter(pieces), Request("a_film", tmp_path / "filmed"))
    return tmp_path / "filmed", pieces


def test_frames_come_back_in_their_places(filmed):
    folder, pieces = filmed
    found = list(read_dataset(folder, arm_pick(task=Cameras)))
    assert len(pieces) > len(found) == len(list(folder.glob("data/*/*"))) == 4
    for episode in found:
        for key, tolerance in {"window": 3, "odd": 1.5, "depth": 0, "state": 0}.items():
            expected = np.concatenate(
                [p.observations[key][:-1] for p in pieces if p.number == episode.number]
            )
            np.testing.assert_allclose(
                episode.observations[key][: len(expected)], expected * 1.0, 0, tolerance
            )
    assert found[0].instruction == "a film"


def test_a_failed_export_leaves_nothing_and_none_is_replaced(picks, dataset, tmp_path, capsys):
    def interrupted():
        yield next(episodes(picks.bag))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lerobot.write(interrupted(), Request("bag", tmp_path / "other"))
    assert list(tmp_path.iterdir()) == [dataset]
    assert "exists already" in rtrl(capsys, "export", picks.bag, "--format", "lerobot", "--out", dataset)[1]
    assert "give --out" in rtrl(capsys, "export", picks.bag, "--format", "lerobot")[1]


def test_statistics_of_more_rows_than_are_kept():
    rows, stats = np.random.default_rng(0).normal([1e9, 0], [1, 2], (400_000, 2)), Stats(is_image=False)
    rows = rows[np.argsort(rows[:, 1])]
    for part in np.array_split(rows, 37):
        stats.add(part, len(part))
    figures = stats.as_plain()
    np.testing.assert_allclose([figures["mean"], figures["std"]], [rows.mean(axis=0), rows.std(axis=0)], 1e-6)
    np.testing.assert_allclose(figures["q90"], np.quantile(rows, 0.9, axis=0), 0, 0.05)


COPY_WITH_LEROBOT = """
import sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset

ours = LeRobotDataset("local/ours", root=sys.argv[1])
own = ("timestamp", "frame_index", "episode_index", "index", "task_index")
features = {key: {**feature, "info": None} for key, feature in ours.features.items() if key not in own}
for key in ("observation.images.odd", "observation.images.window_1_back"):
    features[key]["dtype"] = "image"
copy = LeRobotDataset.create("local/copy", ours.fps, features, root=sys.argv[2])
for index in range(len(ours)):
    row, frame = ours[index], {}
    for key, feature in features.items():
        value = (row[key] * 255).round().byte().permute(1, 2, 0) if "images" in key else row[key]
        dtype = "uint8" if "images" in key else feature["dtype"]
        frame[key] = value.numpy().astype(dtype).reshape(feature["shape"])
    copy.add_frame(frame | {"task": row["task"]})
    if row["next.done"]:
        copy.save_episode()
copy.finalize()
"""


@needs_lerobot
def test_lerobot_reads_our_dataset_and_we_read_its_copy(filmed, tmp_path):
    command = [os.environ["LEROBOT_PYTHON"], "-c", COPY_WITH_LEROBOT, filmed[0], tmp_path / "copy"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 0, result.stderr
    both = (read_dataset(folder, arm_pick(task=Cameras)) for folder in (filmed[0], tmp_path / "copy"))
    for ours, theirs in zip(*both, strict=True):
        assert (theirs.instruction, bool(theirs.success)) == (ours.instruction, bool(ours.success))
        np.testing.assert_array_equal(theirs.actions, ours.actions)
        for key, tolerance in {"window": 2, "odd": 0, "depth": 0, "state": 0}.items():  # a video is lossy
            assert np.abs(theirs.observations[key] - ours.observations[key] * 1.0).mean() <= tolerance
