"""Bags with only a robot's own topics. Here each sample and each command holds its own time."""

import numpy as np
import pytest
from record_support import rtrl, write_with_rosbags
from ruamel.yaml import YAML
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64, Float64MultiArray

import rtrl_ros
from rtrl_ros.record import BagError, Catalog, episodes
from rtrl_ros.ros.codec import serialize

START_NS = 1_700_000_000 * 10**9
TASK = {
    "dt": 0.1,
    "sensors": {"arm": {"topic": "joint_states", "type": "sensor_msgs/msg/JointState", "joints": ["a"]}},
    "actuators": {
        "arm": {
            "topic": "commands",
            "type": "std_msgs/msg/Float64MultiArray",
            "low": [0],
            "high": [100],
            "stop": "zero",
        }
    },
}
HAND = {"topic": "hand", "type": "std_msgs/msg/Float64", "low": [0], "high": [100], "stop": "keep"}


def stream(topic, make, *spans_ms, period_ms):
    for start_ms, end_ms in spans_ms:
        for time_ms in range(start_ms, end_ms, period_ms):
            message = make(time_ms / 1000)
            kind = "/".join([*type(message).__module__.split(".")[:2], type(message).__name__])
            yield topic, kind, START_NS + time_ms * 10**6, serialize(message)


def joints(*spans_ms, topic="/robot/joint_states"):
    return stream(topic, lambda s: JointState(name=["b", "a"], position=[0, s]), *spans_ms, period_ms=10)


def commands(*spans_ms, period_ms=100):
    return stream("/robot/commands", lambda s: Float64MultiArray(data=[s]), *spans_ms, period_ms=period_ms)


@pytest.fixture
def write(tmp_path):
    def write(*streams, storage="mcap"):
        messages = sorted((message for messages in streams for message in messages), key=lambda m: m[2])
        return write_with_rosbags(tmp_path / "bag", messages, storage)

    return write


def spans(found):
    return [(round(episode.times[0] - START_NS / 1e9, 3), len(episode), episode.cause) for episode in found]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_observations_precede_their_actions_and_a_gap_splits(write, storage):
    bag = write(joints((3, 9000)), commands((1000, 3000), (6050, 7000)), storage=storage)
    found = list(episodes(bag, TASK))
    assert spans(found) == [(1.0, 20, "cut off"), (6.05, 10, "cut off")]
    for episode in found:
        times_s = episode.times - START_NS / 1e9
        np.testing.assert_allclose(np.diff(times_s), 0.1, atol=1e-6)
        np.testing.assert_allclose(episode.observations[:, 0], times_s - 0.007, atol=1e-5)
        np.testing.assert_allclose(episode.actions[:, 0], times_s[:-1], atol=1e-5)
    np.testing.assert_array_equal(next(episodes(bag, TASK, numbers=[2])).observations, found[1].observations)


def test_jitter_loses_no_command(write):
    jitter_ns = np.random.default_rng(0).integers(-15, 15, 50) * 10**6
    sent = [
        (t, k, at + int(off), data)
        for (t, k, at, data), off in zip(commands((1000, 6000)), jitter_ns, strict=True)
    ]
    (episode,) = episodes(write(joints((0, 7000)), sent), TASK)
    np.testing.assert_allclose(episode.actions[:, 0], np.arange(1, 6, 0.1), atol=1e-5)


@pytest.mark.parametrize(("period_ms", "expected"), [(20, [1.08, 1.18, 1.28]), (250, [1, 1, 1.25])])
def test_the_action_is_the_last_command_of_its_step(write, period_ms, expected):
    (episode,) = episodes(write(joints((0, 4000)), commands((1000, 3000), period_ms=period_ms)), TASK)
    np.testing.assert_allclose(episode.actions[:3, 0], expected)


def test_a_silent_sensor_splits_and_is_named(write, caplog):
    found = list(episodes(write(joints((0, 2000), (3000, 5000)), commands((1000, 4000))), TASK))
    assert spans(found) == [(1.0, 12, "cut off"), (3.0, 10, "cut off")]
    assert "/robot/joint_states was silent" in caplog.text


def test_a_step_limit_loses_nothing_and_an_end_is_waited_out(write):
    saw = stream("/joint_states", lambda s: JointState(name=["a"], position=[s % 2]), (0, 7000), period_ms=10)
    bag = write(saw, commands((0, 6000)))
    assert spans(episodes(bag, TASK | {"episode_steps": 25})) == [
        (0, 25, "step limit"),
        (2.5, 25, "step limit"),
        (5, 10, "cut off"),
    ]
    ends = {"high": {"value": "arm.position", "above": 1.25, "for": 0.2, "success": True, "reward": 1}}
    found = list(episodes(bag, TASK | {"ends": ends}))
    assert spans(found) == [(0, 15, "high"), (2, 15, "high"), (4, 15, "high")]
    assert [(episode.success, episode.rewards.sum()) for episode in found] == [(True, 1)] * 3


def test_a_gripper_is_unknown_until_its_first_command_and_then_kept(write):
    hand = stream("/robot/hand", lambda s: Float64(data=s), (1250, 1251), period_ms=1)
    bag = write(joints((0, 5000)), commands((1000, 1500), (4000, 4200)), hand)
    first, second = episodes(bag, TASK | {"actuators": TASK["actuators"] | {"hand": HAND}})
    assert first.action_known.tolist() == [False, False, True, True, True]
    assert first.actions[2:, 1].tolist() + second.actions[:, 1].tolist() == [1.25] * 5


def test_labels_outlast_another_dt_and_every_command_takes_the_bag(write, tmp_path, capsys):
    def image(seconds):
        return Image(height=4, width=6, encoding="rgb8", step=18, data=bytes([round(seconds * 20)] * 72))

    bag = write(
        joints((0, 9000)),
        commands((1000, 3000), (6000, 7000)),
        stream("/eye", image, (0, 9000), period_ms=50),
    )
    eye = {"topic": "eye", "type": "sensor_msgs/msg/Image", "shape": [4, 6, 3]}
    task = TASK | {"sensors": TASK["sensors"] | {"eye": eye}}
    YAML().dump(task, file := tmp_path / "task.yaml")
    assert "Give its task file" in rtrl(capsys, "episodes", bag)[1]
    assert rtrl(capsys, "episodes", bag, "--task", file, "--drop", "1", "--success", "2")[0] == 0
    (episode,) = episodes(bag, task | {"dt": 0.05})
    assert (episode.number, episode.success) == (2, True)
    assert episode.observations["eye"][:3, 0, 0, 0].tolist() == [120, 121, 122]
    for command in (
        ["replay"],
        ["report"],
        ["export"],
        ["export", "--format", "lerobot", "--out", "dataset"],
    ):
        status, said = rtrl(capsys, *command, bag, "--task", file)
        assert status == 0, said
    page = (tmp_path / "bag.html").read_text("utf-8")
    assert "Signals of episode 2" in page and page.count("data:image/png") == 8


class NoWayBack(rtrl_ros.Task):
    def actuate(self, action, sensors):
        self.position = sensors["arm"].position
        return {"arm": self.position + action}


class WayBack(NoWayBack):
    def applied_action(self, action, applied):
        return applied - self.position


def test_a_tasks_own_way_back_is_used(write):
    (episode,) = episodes(write(joints((3, 3000)), commands((1000, 2000))), TASK | {"task": WayBack})
    np.testing.assert_allclose(episode.actions, 0.007, atol=1e-6)


@pytest.mark.parametrize(
    ("streams", "change", "message"),
    [
        (
            lambda: [commands((0, 900))],
            {},
            "no sensor_msgs/msg/JointState on joint_states, the topic of sensor 'arm'",
        ),
        (
            lambda: [joints((0, 900))],
            {},
            "on commands, the topic of actuator 'arm'. It has /robot/joint_states",
        ),
        (
            lambda: [joints((0, 900)), joints((0, 900), topic="/other/joint_states"), commands((0, 900))],
            {},
            "give the task a namespace",
        ),
        (lambda: [joints((2000, 3000)), commands((0, 900))], {}, "lacks samples of /robot/joint_states"),
        (lambda: [joints((0, 900)), commands((0, 900))], {"task": NoWayBack}, "no `applied_action`"),
        (
            lambda: [
                joints((0, 900)),
                stream("/commands", lambda s: Float64MultiArray(data=[s, s]), (0, 900), period_ms=100),
            ],
            {},
            "do not fit actuator 'arm'",
        ),
    ],
)
def test_a_bag_that_does_not_fit_says_why(write, streams, change, message):
    with pytest.raises(ValueError, match=message):
        Catalog(write(*streams()), TASK | change)


def test_a_class_alone_is_not_enough(write):
    with pytest.raises(BagError, match="no task file of its own"):
        Catalog(write(joints((0, 900))), WayBack)


def test_a_cartesian_action_comes_back_from_an_arms_own_topics(picks, write):
    recorded = list(episodes(picks.bag))

    def is_kept(topic, kind, time_ns, payload):
        in_episode = any(
            episode.times[0] - 1e-6 <= time_ns / 1e9 < episode.times[-1] - 1e-6 for episode in recorded
        )
        return "/rtrl/" not in topic and (in_episode or "controller/" not in topic)

    found = episodes(write(message for message in picks.messages if is_kept(*message)), "arm_pick")
    for episode, expected in zip(found, recorded, strict=True):
        assert (episode.success, len(episode)) == (expected.success, len(expected))
        np.testing.assert_allclose(episode.actions, expected.actions, atol=1e-3)
        np.testing.assert_allclose(episode.observations[:, :4], expected.observations[:, :4], atol=1e-4)
