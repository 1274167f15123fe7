"""One live run is recorded twice, by us and by a plain recorder. Then the bags are used, and abused."""

import contextlib
import copy
import json
import re
import shutil
import sys
import time
from types import SimpleNamespace

import gymnasium
import minari
import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from record_support import (
    EndsEarly,
    Everything,
    PlainRecorder,
    assert_same,
    play,
    read_with_rosbags,
    rtrl,
    steps_of,
    write_with_rosbags,
)
from rig import Arm, wait_for
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Bool, Float64, String

from rtrl_ros.record import BagError, episodes
from rtrl_ros.ros.codec import serialize

STEPS = 12
STREAMS = ("joint_states", "image", "level", "unused")
TYPES = {
    "joint_states": "sensor_msgs/msg/JointState",
    "image": "sensor_msgs/msg/Image",
    "bump": "std_msgs/msg/Bool",
    "level": "std_msgs/msg/Float64",
    "unused": "std_msgs/msg/Float64",
    "commands": "std_msgs/msg/Float64MultiArray",
    "rtrl/step": "rtrl_ros/msg/Step",
    "rtrl/task": "std_msgs/msg/String",
}


def frame(number):
    """Its first pixel is its number, and the rest is noise."""
    pixels = np.random.default_rng(number).integers(0, 256, (36, 48, 3), np.uint8)
    pixels[0, 0] = list(number.to_bytes(3, "big"))
    return Image(height=36, width=48, encoding="rgb8", step=144, data=pixels.tobytes())


def frame_numbers(pixels):
    return pixels[:, 0, 0].reshape(len(pixels), -1, 3) @ [1 << 16, 1 << 8, 1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A gripper shares the arm's topic, `level` repeats itself, and the bumper speaks once."""
    folder = tmp_path_factory.mktemp("run")
    with contextlib.closing(Arm()) as arm:
        arm.stream("joint_states", JointState, lambda n: JointState(name=["c"], effort=[n]), 15)
        arm.stream("image", Image, frame, 80)
        arm.stream("level", Float64, lambda n: Float64(data=float(n // 7 % 2)))
        arm.stream("unused", Float64, lambda n: Float64(data=float(n)))
        bump = arm.publisher("bump", Bool)
        sensors = {
            "all": {
                "topic": "joint_states",
                "joints": ["a", "c"],
                "fields": ["effort"],
                "window": 2,
                "timeout": 10,
            },
            "camera": {"topic": "image", "shape": [36, 48, 3], "timeout": 10},
            "bumper": {"topic": "bump", "fields": ["data"], "event": {"initial": [0]}},
            "level": {"topic": "level", "fields": ["data"], "window": 3, "timeout": 10},
        }
        task = arm.task(
            sensors={name: {**spec, "type": TYPES[spec["topic"]]} for name, spec in sensors.items()},
            reward={"near": {"distance": "arm.position", "weight": -1}, "calm": {"effort": "arm"}},
            episode_steps=STEPS,
            dt=0.03,
        )
        plain = PlainRecorder({f"{arm.namespace}/{topic}": kind for topic, kind in TYPES.items()})
        env = gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=task, record=folder / "own").unwrapped
        with contextlib.closing(plain), env:
            wait_for(lambda: plain.count("unused") > 20 and all(map(plain.count, STREAMS)))
            env.reset()  # episode 0, which has no step
            step_topic = f"{arm.namespace}/rtrl/step"
            wait_for(lambda: bump.get_subscription_count() == 2 and plain.count("rtrl/task"))
            wait_for(lambda: env.reset() and plain.count(step_topic))
            actions = np.random.default_rng(0).uniform(-1.5, 1.5, (3, STEPS, 2))
            live = [play(env, actions[0], seed=7)]
            bump.publish(Bool(data=True))
            wait_for(lambda: env.sense()[0]["state"][6] and plain.count("bump"))
            live += [play(env, actions[1]), play(env, actions[2][:5])]
            env.close()
            own = read_with_rosbags(folder / "own")
            last = [message[3] for message in own if message[0] == step_topic][-1]
            wait_for(lambda: any(data[: len(last)] == last for *_, data in list(plain.messages)))
            closed_ns = time.time_ns()
            wait_for(lambda: all(plain.has_passed(f"{arm.namespace}/{name}", closed_ns) for name in STREAMS))
            wait_for(lambda: len(arm.commands) >= len(places(own, "commands")))
    logged = sorted(plain.messages, key=lambda message: message[2])
    return SimpleNamespace(
        bag=folder / "own", task=task, live=live, own=own, plain=logged, commands=arm.commands
    )


def changed(run, sensor=None, **keys):
    task = copy.deepcopy(run.task)
    (task["sensors"][sensor] if sensor else task).update(keys)
    return task


def only(run, **sensors):
    return changed(run, sensors=sensors, reward={})


def assert_as_live(found, run):
    found = list(found)
    assert [episode.cause for episode in found] == ["step limit", "step limit", "cut off"]
    for episode, live in zip(found, run.live, strict=True):
        assert_same(episode, live)


def places(messages, ending):
    return [place for place, message in enumerate(messages) if message[0].endswith(ending)]


def payloads(messages, ending):
    return [messages[place][3] for place in places(messages, ending)]


def arm_payloads(messages):
    """Without the gripper's."""
    return [
        data
        for data in payloads(messages, "joint_states")
        if "b" in deserialize_message(data, JointState).name
    ]


def test_rosbags_opens_the_bag_unaided(run):
    with AnyReader([run.bag]) as reader:
        counts = {connection.topic: connection.msgcount for connection in reader.connections}
        messages = [(c.topic, reader.deserialize(data, c.msgtype)) for c, _, data in reader.messages()]
        (task,) = (c for c in reader.connections if c.topic.endswith("rtrl/task"))
        assert task.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
        assert all(c.digest == reader.typestore.hash_rihs01(c.msgtype) for c in reader.connections)
    assert counts == {topic: sum(name == topic for name, _ in messages) for topic in counts}
    assert [m.data.tolist() for topic, m in messages if topic.endswith("commands")] == run.commands
    description = json.loads(next(m.data for topic, m in messages if topic.endswith("rtrl/task")))
    assert (description["format"], description["task"]["dt"]) == (1, 0.03)
    steps = [m for topic, m in messages if topic.endswith("rtrl/step")]
    assert (steps[0].episode, steps[0].index) == (0, 0)
    assert [step.index for step in steps[-32:]] == [*range(13), *range(13), *range(6)]
    assert len(steps[-1].observation) == len(run.live[0]["observations"][0]["state"])  # and no image


def test_sensor_messages_are_kept_byte_for_byte_with_none_missing(run):
    own, plain = arm_payloads(run.own), arm_payloads(run.plain)
    start = plain.index(own[0])
    assert len(own) > 29
    assert own == plain[start : start + len(own)]
    assert set(payloads(run.own, "image")) <= set(payloads(run.plain, "image"))


def test_replay_is_bit_for_bit(run, capsys):
    for task in (None, run.task):
        assert_as_live(episodes(run.bag, task), run)
    assert next(episodes(run.bag)).seed == 7
    assert run.live[0]["observations"][-1]["state"][6] == 0 != run.live[2]["observations"][0]["state"][6]
    status, said = rtrl(capsys, "replay", run.bag)
    assert status == 0
    assert "29 steps: observations, rewards and ends are identical" in said
    rows = json.loads(rtrl(capsys, "replay", run.bag, "--json")[1].splitlines()[0])
    expected = [(len(live["rewards"]), pytest.approx(sum(live["rewards"]))) for live in run.live]
    assert [(row["steps"], row["return"]) for row in rows] == expected


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_plain_recording_is_enough(run, tmp_path, storage):
    bag = write_with_rosbags(tmp_path / "bag", run.plain, storage)
    for task in (None, run.task):
        assert_as_live(episodes(bag, task), run)


@pytest.mark.parametrize("late", ["rtrl/step", "joint_states"])
@pytest.mark.parametrize("clock_ns", [0, 3600 * 10**9])
def test_neither_the_order_of_topics_nor_the_recorders_clock_matters(run, tmp_path, late, clock_ns):
    moved = [(t, k, at + clock_ns + 4 * 10**8 * t.endswith(late), data) for t, k, at, data in run.own]
    bag = write_with_rosbags(tmp_path / "bag", sorted(moved, key=lambda message: message[2]), "sqlite3")
    for task in (None, run.task):
        assert_as_live(episodes(bag, task), run)


def assert_pieces_are_true(found, run):
    """Returns how many steps they have."""
    first_index = steps_of(run.own)[-1].episode - 2
    for piece in found:
        start, live = piece.first_step, run.live[piece.index - first_index]
        part = {
            name: values[start : start + len(piece) + (name == "observations")]
            for name, values in live.items()
        }
        assert_same(piece, part)
    return sum(map(len, found))


@pytest.mark.parametrize("topic", ["rtrl/step", "joint_states"])
def test_a_lost_message_costs_a_few_steps_and_invents_none(run, tmp_path, caplog, topic):
    middle = places(run.own, "rtrl/step")[-13]
    lost = max(place for place in places(run.own, topic) if place <= middle)
    bag = write_with_rosbags(tmp_path / "bag", run.own[:lost] + run.own[lost + 1 :])
    found = list(episodes(bag, run.task))
    assert 20 <= assert_pieces_are_true(found, run) < 29
    assert "left out: the bag lacks" in caplog.text


def test_without_a_task_only_lost_frames_cost_steps(run, tmp_path, caplog):
    middle = places(run.own, "rtrl/step")[-13]
    lost = {
        *places(run.own, "joint_states"),
        *(place for place in places(run.own, "image") if place > middle),
    }
    bag = write_with_rosbags(tmp_path / "bag", [m for place, m in enumerate(run.own) if place not in lost])
    assert STEPS <= assert_pieces_are_true(list(episodes(bag)), run) < 29
    assert "lacks frames of" in caplog.text


def test_a_bag_whose_task_would_now_be_refused_opens_whole(run, tmp_path, capsys):
    def as_once_allowed(description):
        del description["names"]
        cloud = {"type": "sensor_msgs/msg/PointCloud2", "fields": ["data"], "shape": [1]}
        description["task"]["sensors"]["level"] |= cloud
        description["task"]["actuators"]["arm"] |= {"low": [0.5, 0.5], "stop": "zero"}

    bag = with_description(run, tmp_path, as_once_allowed)
    assert rtrl(capsys, "replay", bag)[0] == 2
    assert_as_live(episodes(bag), run)
    for command in (
        ["episodes"],
        ["report"],
        ["export"],
        ["export", "--format", "lerobot", "--out", "dataset"],
    ):
        assert rtrl(capsys, *command, bag)[0] == 0


def test_a_recorder_that_starts_in_an_episode_gives_the_rest_of_it(run, tmp_path, capsys):
    start = places(run.own, "rtrl/step")[-30]
    late = [message for place, message in enumerate(run.own) if place > start or "rtrl/task" in message[0]]
    found = list(episodes(bag := write_with_rosbags(tmp_path / "bag", late), run.task))
    assert 17 < assert_pieces_are_true(found, run) < 29
    assert found[0].first_step > 2
    assert found[0].cause == "step limit"
    assert rtrl(capsys, "replay", bag)[0] == 0


def test_a_changed_reward_is_computed_over_the_old_samples(run):
    found = episodes(run.bag, changed(run, reward={"far": {"value": "arm.position", "weight": 2}}))
    for episode, live in zip(found, run.live, strict=True):
        positions = np.array([observation["state"][:2] for observation in live["observations"][1:]])
        np.testing.assert_allclose(episode.rewards, 2 * positions.sum(axis=1), atol=1e-6)


def test_a_longer_window_and_other_fields_reach_samples_that_no_step_named(run):
    arm = run.task["sensors"]["arm"] | {"fields": ["position", "effort"], "window": 5}
    camera = run.task["sensors"]["camera"] | {"window": 4}
    found = list(episodes(run.bag, only(run, renamed=arm, camera=camera)))[1:]  # the first may lack a history
    for episode, live in zip(found, run.live[1:], strict=True):
        windows = episode.observations["state"].reshape(-1, 5, 4)
        np.testing.assert_array_equal(windows[:, -1, :2], [o["state"][:2] for o in live["observations"]])
        assert np.all(np.diff(windows[:, :, 2]) == 1)
        numbers = frame_numbers(episode.observations["camera"])
        live_numbers = frame_numbers(np.array([o["camera"] for o in live["observations"]]))
        np.testing.assert_array_equal(numbers, live_numbers + np.arange(-3, 1))


def test_a_window_is_never_padded(run, caplog):
    arm = run.task["sensors"]["arm"] | {"fields": ["effort"]}
    joints = arm_payloads(run.own[: places(run.own, "rtrl/step")[-13]])
    found = list(episodes(run.bag, only(run, arm=arm | {"window": len(joints)})))
    assert 0 < sum(map(len, found)) < 29
    for episode in found:
        assert np.all(np.diff(episode.observations[:, ::2]) == 1)
    with pytest.raises(BagError, match=r"lacks samples of .*joint_states"):
        list(episodes(run.bag, only(run, arm=arm | {"window": 50_000})))


def test_other_joints_and_a_topic_that_the_task_never_read(run, tmp_path):
    gripper = run.task["sensors"]["all"] | {"joints": ["c"], "window": 1}
    unused = {"topic": "unused", "type": TYPES["unused"], "fields": ["data"], "window": 2}
    bag = write_with_rosbags(tmp_path / "bag", run.plain)
    found = list(episodes(bag, only(run, all=gripper, unused=unused)))
    for episode, live in zip(found, run.live, strict=True):
        gripped, older, newer = episode.observations.T
        np.testing.assert_allclose(gripped, [o["state"][5] for o in live["observations"]], atol=1)
        assert np.all(newer - older == 1)
    assert any(np.ptp(episode.observations[:, 2]) for episode in found)
    with pytest.raises(ValueError, match=r"sensors\.unused: the bag has no such sensor"):
        list(episodes(run.bag, only(run, unused=unused)))


def test_episodes_may_end_earlier_or_later(run):
    def ends(task):
        return [(len(e), e.cause, e.terminations.sum(), e.truncations.sum()) for e in episodes(run.bag, task)]

    assert ends(changed(run, task=EndsEarly)) == [(4, "task", 1, 0)] * 3
    assert ends(changed(run, episode_steps=100)) == [(n, "cut off", 0, 0) for n in (STEPS, STEPS, 5)]
    efforts = [observation["state"][4] for observation in run.live[0]["observations"]]
    steps, cause, *flags = ends(changed(run, "all", bounds={"effort": {"high": float(efforts[3])}}))[0]
    assert (steps, flags) == (next(n for n, effort in enumerate(efforts) if effort > efforts[3]), [0, 1])
    assert cause.startswith("bounds: all.effort[0]")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": Everything}, "actions are of Discrete"),
        ({"sensor": "all", "fields": ["velocity"]}, "do not fit sensor 'all'"),
    ],
)
def test_a_task_that_does_not_fit_says_why(run, change, message):
    with pytest.raises(ValueError, match=message):
        list(episodes(run.bag, changed(run, **change)))


def test_a_python_file_with_no_class_is_not_taken_for_a_task_file(run):
    with pytest.raises(ValueError, match=r"needs the form module:Name or file\.py:Name"):
        list(episodes(run.bag, __file__))


def test_a_task_that_sees_everything_replays_in_every_detail(arm, make, tmp_path, capsys, monkeypatch):
    task = arm.task({"window": 3}, task="record_support:Everything")
    env = make(task, record=tmp_path / "bag", run_mode="multithread")
    options = {"goal": np.float32([[0.1, 5]]), "scale": np.int8(3)}  # as a list, it would give other bits
    live = [play(env, [0, 1, 1, 0, 2], seed=3, options=options), play(env, [1, 0, 1])]
    env.close()
    for given in (None, task, env.task, Everything, task["task"]):
        for episode, expected in zip(episodes(tmp_path / "bag", given), live, strict=True):
            assert_same(episode, expected)
    for settle in (0, 8):  # a changed reset
        found = episodes(tmp_path / "bag", task | {"params": {"settle": settle}})
        for episode, expected in zip(found, live, strict=True):
            np.testing.assert_array_equal(episode.rewards[:, 1], np.array(expected["rewards"])[:, 1])
    assert rtrl(capsys, "report", tmp_path / "bag", "-o", tmp_path / "page.html")[0] == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert rtrl(capsys, "export", tmp_path / "bag")[0] == 0
    exported = minari.load_dataset("rtrl/bag-v0")[0]
    assert_same(exported, {name: live[0][name] for name in ("observations", "actions", "rewards")})


def with_description(run, tmp_path, edit):
    (place,) = places(run.own, "rtrl/task")
    description = json.loads(run.own[place][3][8:].rstrip(b"\0"))
    edit(description)
    message = (*run.own[place][:3], serialize(String(data=json.dumps(description))))
    return write_with_rosbags(tmp_path / "bag", [*run.own[:place], message, *run.own[place + 1 :]])


def test_code_that_a_bag_names_is_not_imported(run, tmp_path, capsys, monkeypatch):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def name_helpers(description):
        description["task"] |= {"agent": "planted:x", "simulator": "planted:x"}
        description["task"]["sensors"]["arm"]["bounds"] = {"b": {"function": "planted:x", "high": 1}}
        description["task"]["actuators"]["arm"] |= {"communicator": "planted:x", "topic": None, "type": None}

    bag = with_description(run, tmp_path, name_helpers)
    for task in (None, "rtrl_ros:Task"):
        assert_as_live(episodes(bag, task), run)
    for code in ("planted:x", f"{tmp_path}/planted.py:x", "rtrl_ros.robots.task:RenderedTask"):
        shutil.rmtree(tmp_path / "bag")
        bag = with_description(
            run, tmp_path, lambda description, code=code: description["task"].update(task=code)
        )
        for command in ("replay", "export"):
            status, said = rtrl(capsys, command, bag)
            assert (status, "--task" in said) == (2, True)
        assert rtrl(capsys, "report", bag, "-o", tmp_path / "page.html")[0] == 0
        assert_as_live(episodes(bag, run.task), run)
    assert not (tmp_path / "imported").exists()
    assert "planted" not in sys.modules


def test_replay_notices_a_difference(run, tmp_path, capsys):
    bag = with_description(run, tmp_path, lambda description: description["task"]["reward"].pop("calm"))
    status, said = rtrl(capsys, "replay", bag)
    assert (status, "29 rewards differ" in said) == (1, True)


def test_a_newer_format_is_refused(run, tmp_path):
    with pytest.raises(BagError, match="format version 2"):
        episodes(with_description(run, tmp_path, lambda description: description.update(format=2)))


@pytest.mark.parametrize("namespace", ["same", "other"])
def test_interleaved_runs_are_told_apart(run, tmp_path, namespace):
    old, new = steps_of(run.own)[0].run.encode(), b"f" * 32
    here = run.task["namespace"]
    there = here if namespace == "same" else here.replace("rig", "rug")
    twin = [
        (
            topic.replace(here, there),
            kind,
            at + 1,
            data.replace(old, new).replace(here.encode(), there.encode()),
        )
        for topic, kind, at, data in run.own
        if namespace == "other" or "/rtrl/" in topic
    ]
    found = list(episodes(write_with_rosbags(tmp_path / "bag", sorted(run.own + twin, key=lambda m: m[2]))))
    for run_id in (old, new):
        assert_as_live((episode for episode in found if episode.run == run_id.decode()), run)


@pytest.mark.parametrize("piece_bytes", [1 << 30, 20_000])
def test_minari_loads_the_export(run, tmp_path, capsys, monkeypatch, piece_bytes):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr("rtrl_ros.record.export.PIECE_BYTES", piece_bytes)
    assert rtrl(capsys, "export", run.bag)[0] == 0
    dataset = minari.load_dataset("rtrl/own-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (3, 29)
    assert [entry["total_steps"] for entry in dataset.storage.get_episode_metadata(range(3))] == [12, 12, 5]
    for episode, live in zip(dataset.iterate_episodes(), run.live, strict=True):
        count = len(live["rewards"])
        expected = live | {"truncations": [False] * (count - 1) + [True]}
        del expected["asked"]
        assert_same(episode, expected)
        assert episode.infos["takeover"].tolist() == [False] * (count + 1)
    status, said = rtrl(capsys, "export", run.bag)
    assert (status, "exists already" in said) == (1, True)
    assert minari.load_dataset("rtrl/own-v0").total_steps == 29
    assert rtrl(capsys, "export", run.bag, "--id", "../up-v0")[0] == 2


def test_the_report_is_one_page_in_which_text_stays_text(run, tmp_path, capsys):
    event = (f"{run.task['namespace']}/rtrl/events", "std_msgs/msg/String", run.own[-1][2])
    fault = serialize(String(data="fault: <script>alert(1)</script>"))
    bag = write_with_rosbags(tmp_path / "<b>bag", [*run.own, (*event, fault)])
    assert rtrl(capsys, "report", bag, "-o", tmp_path / "page.html", "--episode", "2")[0] == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;script&gt;alert" in page and "<script" not in page and "<b>bag" not in page
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert page.count("data:image/png") == 8
    assert page.count("<circle") == 3
    assert page.count('<rect class="fault"') == 1
    assert "Signals of episode 2" in page and "arm.position.b" in page
    assert f"return {sum(run.live[1]['rewards']):.4g}," in page
    assert "there is no episode 9" in rtrl(capsys, "report", bag, "--episode", "9")[1]
