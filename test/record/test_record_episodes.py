"""Listing, labelling and dropping episodes, and what every reader makes of that."""

import json
import shutil

import minari
import numpy as np
import pytest
from record_support import files_in, rtrl, with_steps_edited, write_with_rosbags

import rtrl_ros
from rtrl_ros.config import load_config
from rtrl_ros.learn.recorded import foreign_segments
from rtrl_ros.record import BagError, Catalog, episodes
from rtrl_ros.record.replay.matching import build_task


@pytest.fixture
def bag(picks, tmp_path):
    return shutil.copytree(picks.bag, tmp_path / "picks")


def listed(capsys, bag, *arguments):
    status, said = rtrl(capsys, "episodes", bag, "--json", *arguments)
    assert status == 0, said
    return json.loads(said)


def test_the_list_agrees_with_the_episodes(bag, capsys):
    rows, found = listed(capsys, bag), list(episodes(bag))
    assert [(row["number"], row["success"], row["cause"]) for row in rows] == [
        *((number, True, "lifted") for number in (1, 2, 3)),
        (4, None, "cut off"),
    ]
    for row, episode in zip(rows, found, strict=True):
        assert (episode.number, episode.success, len(episode)) == (
            row["number"],
            row["success"],
            row["steps"],
        )
        assert episode.rewards.sum() == row["return"]
        np.testing.assert_allclose(episode.times, row["start"] + 0.1 * np.arange(len(episode) + 1))
        assert row["seconds"] == pytest.approx(0.1 * len(episode))
    assert found[0].action_names == ["move.x", "move.y", "move.z", "grip"]


def test_every_reader_honours_labels_and_the_bag_stays_as_it_was(bag, capsys, tmp_path):
    before, lengths = files_in(bag), [len(episode) for episode in episodes(bag)]
    listed(capsys, bag, "--drop", "1", "--failure", "2", "--success", "4")
    assert files_in(bag).items() > before.items()

    for task in (None, "arm_pick"):
        assert [(e.number, e.success) for e in episodes(bag, task)] == [(2, False), (3, True), (4, True)]
    replayed = json.loads(rtrl(capsys, "replay", bag, "--json")[1].splitlines()[0])
    assert [(row["steps"], row["success"]) for row in replayed] == list(
        zip(lengths[1:], [False, True, True], strict=True)
    )
    assert rtrl(capsys, "export", bag)[0] == 0
    dataset = minari.load_dataset("rtrl/picks-v0")
    assert [episode.infos["is_success"].sum() for episode in dataset] == [0, 1, 1]
    assert [entry["number"] for entry in dataset.storage.get_episode_metadata(range(3))] == [2, 3, 4]
    assert rtrl(capsys, "report", bag)[0] == 0
    page = (tmp_path / "picks.html").read_text("utf-8")
    assert "66.7%<small>2 of 3" in page and "and 1 dropped" in page and "episode 1:" not in page
    segments = list(foreign_segments(bag, build_task(load_config("arm_pick"))))
    assert [(len(s), s.rewards.sum(), s.terminated) for s in segments] == [
        (length, reward, True) for length, reward in zip(lengths[1:], [0, 1, 1], strict=True)
    ]

    listed(capsys, bag, "--keep", "1", "--unlabel", "2-4")
    assert [episode.success for episode in episodes(bag)] == [True, True, True, None]


def test_a_number_means_the_same_episode_everywhere(bag, capsys):
    whole = list(episodes(bag))
    Catalog(bag).drop([1, 3])
    for task in (None, "arm_pick"):
        (third,) = episodes(bag, task, numbers=[3])
        np.testing.assert_array_equal(third.observations, whole[2].observations)
    for number in (0, -1, 5):
        with pytest.raises(BagError, match="has episodes 1 to 4"):
            episodes(bag, numbers=[number])
    with pytest.raises(SystemExit):
        rtrl(capsys, "report", bag, "--episode", "0")
    assert "count from 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "mistake", [["--drop", "1", "9"], ["--drop", "1", "--success", "2-3", "--failure", "3"]]
)
def test_a_mistake_changes_no_label(bag, capsys, mistake):
    before = files_in(bag)
    assert rtrl(capsys, "episodes", bag, *mistake)[0] == 2
    assert files_in(bag) == before


def test_two_who_label_keep_each_others_labels_and_a_damaged_file_is_never_ignored(bag):
    one, other = Catalog(bag), Catalog(bag)
    one.drop([1])
    other.label([1, 2], False)
    assert [(s.dropped, s.success) for s in Catalog(bag).summaries[:2]] == [(True, False), (False, False)]
    file = bag / "labels.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert Catalog(bag).summary(1).dropped
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(BagError, match=r"labels\.json cannot be read"):
        episodes(bag)


@pytest.mark.parametrize("task", [None, "arm_pick"])
def test_a_persons_verdicts_are_kept_and_a_discarded_episode_is_dropped(picks, tmp_path, task):
    def judge(step):
        if step.index == 3:
            step.cause, step.terminated = (
                ["success", "discard", "failure", ""][step.episode],
                step.episode < 3,
            )

    messages = list(with_steps_edited(picks.messages, judge))
    catalog = Catalog(write_with_rosbags(tmp_path / "bag", without_steps_after(messages, 3)), task)
    assert [(e.number, e.cause, e.success, len(e)) for e in episodes(catalog)] == [
        (1, "success", True, 3),
        (3, "failure", False, 3),
        (4, "cut off", None, 3),
    ]
    catalog.drop([2], False)
    assert len(list(episodes(catalog))) == 4


def without_steps_after(messages, index):
    late = []
    list(with_steps_edited(messages, lambda step: late.append(step.index > index)))
    is_late = iter(late)
    return [message for message in messages if not (message[0].endswith("rtrl/step") and next(is_late))]


def test_unknown_actions_are_marked_counted_and_left_out(picks, tmp_path, capsys, caplog):
    def take_over(step):
        if step.episode == 0 and 3 <= step.index <= 5:
            step.takeover, step.applied_action = True, np.empty(0)

    bag = write_with_rosbags(tmp_path / "bag", with_steps_edited(picks.messages, take_over))
    Catalog(bag).label([1], True)
    marked = next(episodes(bag))
    assert np.flatnonzero(~marked.action_known).tolist() == [2, 3, 4]
    assert np.array_equal(np.isnan(marked.actions).all(axis=1), ~marked.action_known)
    assert "3 have an unknown action" in rtrl(capsys, "episodes", bag)[1]

    assert rtrl(capsys, "export", bag)[0] == 0
    assert "3 steps of" in caplog.text
    before, after = list(minari.load_dataset("rtrl/bag-v0"))[:2]
    np.testing.assert_array_equal(
        np.concatenate([before.actions, after.actions]), marked.actions[marked.action_known]
    )
    np.testing.assert_array_equal(after.observations, marked.observations[5:])
    assert (before.infos["is_success"].any(), after.infos["is_success"][-1]) == (False, True)

    assert rtrl(capsys, "report", bag, "--episode", "1")[0] == 0
    page = (tmp_path / "bag.html").read_text("utf-8")
    assert "2 of 3; 1 more with a takeover" in page and "3 steps have an unknown action" in page
    assert page.count('<rect class="takeover band"') == page.count("<h3>") > 5
    assert "<h3>move.x</h3>" in page and "<h3>tool.position.z</h3>" in page


def test_the_first_releases_false_labels_are_unknown(picks, tmp_path):
    """Under a Task with no way back, it wrote the agent's action for the person's."""

    def take_over(step):
        step.takeover = step.index in (2, 3)
        if step.takeover:
            step.applied_action = step.action.clip(-1, 1) + 0.25 * (step.index == 3)

    messages = [
        (*head, data.replace(b'"names":', b'"other":').replace(b'"agent":', b'"task": '))
        for *head, data in with_steps_edited(picks.messages, take_over)
    ]
    catalog = Catalog(write_with_rosbags(tmp_path / "bag", messages))
    assert next(episodes(catalog)).action_known[:4].tolist() == [True, False, True, True]
    assert catalog.summary(1).stats.unknown_steps == 1


def test_a_resumed_run_is_read_as_one(picks, tmp_path, capsys, caplog):
    for name in ("20270101T1", "20270102T1"):
        shutil.copytree(picks.bag, tmp_path / "run/bags" / name)
    (tmp_path / "run/bags/20270101T2").mkdir()
    (tmp_path / "run/bags/20270101T2/killed_0.mcap").touch()
    Catalog(tmp_path / "run").drop([6])
    assert "That bag is left out" in caplog.text
    assert [episode.number for episode in episodes(tmp_path / "run", "arm_pick")] == [1, 2, 3, 4, 5, 7, 8]
    assert [episode.number for episode in episodes(tmp_path / "run/bags/20270102T1")] == [1, 3, 4]
    assert rtrl(capsys, "report", tmp_path / "run")[0] == 0
    page = (tmp_path / "run.html").read_text("utf-8")
    assert page.count("<circle") == page.count('rx="2"') == 7


class GoesElsewhere(rtrl_ros.Task):
    def reset(self, sensors, rng, options):
        while sensors["arm"].position[0] < 1000:
            sensors = yield {}


class SetsItsGoalLate(GoesElsewhere):
    def reset(self, sensors, rng, options):
        yield from super().reset(sensors, rng, options)
        self.goal = 1.0

    def evaluate(self, sensors):
        return self.goal, False


class Waits(rtrl_ros.Task):
    def reset(self, sensors, rng, options):
        until = sensors.time + 5
        while sensors.time < until:
            sensors = yield {}
        self.began = sensors.time

    def evaluate(self, sensors):
        return sensors.time - self.began, False


def test_a_changed_reset_costs_no_episode(picks):
    recorded, task = list(episodes(picks.bag)), load_config("arm_pick").as_plain()
    elsewhere = {"to": task["reset"]["to"] | {"arm": [0, -1, 2, -2, -1.5, 0]}}
    for change in ({"reset": elsewhere}, {"reset": {}}, {"task": GoesElsewhere}, {"task": Waits}):
        for episode, expected in zip(episodes(picks.bag, task | change), recorded, strict=True):
            np.testing.assert_array_equal(episode.observations, expected.observations)
            np.testing.assert_allclose(episode.actions, expected.actions, atol=1e-6)
    np.testing.assert_allclose(episode.rewards, [0.1, 0.2, 0.3, 0.4, 0.5])
    with pytest.raises(BagError, match="never set 'goal'"):
        list(episodes(picks.bag, task | {"task": SetsItsGoalLate}))


def test_other_action_terms_take_the_commands_back(picks):
    task = load_config("arm_pick").as_plain()
    task["action"]["move"]["step"] = {"x": 0.02, "y": 0.02, "z": 0.02}
    for episode, recorded in zip(episodes(picks.bag, task), episodes(picks.bag), strict=True):
        np.testing.assert_allclose(episode.actions * [2, 2, 2, 1], recorded.actions, atol=0.02)
        np.testing.assert_array_equal(episode.asked, episode.actions)


def test_a_list_reads_no_sensor(picks, monkeypatch):
    monkeypatch.setattr("rtrl_ros.record.bag.message_index.MessageIndex.__init__", None)
    assert len(Catalog(picks.bag, "arm_pick").summaries) == 4
