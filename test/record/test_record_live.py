"""Recording under faults: killed processes, and slow or full disks."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from record_support import assert_same, children_called, play, read_with_rosbags, rtrl, steps_of
from rig import RELIABLE, wait_for
from rosgraph_msgs.msg import Clock
from ruamel.yaml import YAML
from sensor_msgs.msg import Image
from std_msgs.msg import Float64MultiArray
from waiting import has_ended
from xxhash import xxh3_64_intdigest

from rtrl_ros import RobotFault
from rtrl_ros.record import episodes
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.storage import Topic
from rtrl_ros.record.bag.writer import BagWriter, DiskFull
from rtrl_ros.record.recorder.notices import Notices
from rtrl_ros.ros.middleware import RMW, Cyclone

AGENT = """
import itertools, json, os, sys, gymnasium
env = gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=json.loads(sys.argv[1]))
env.reset()
for step in itertools.count(1):
    env.step([1, 1])
    os.write(1, b"%d\\n" % step)
"""


@pytest.fixture
def agent(arm, tmp_path):
    """It has returned 20 steps."""
    task = json.dumps(arm.task(record=str(tmp_path / "bag")))
    with subprocess.Popen([sys.executable, "-c", AGENT, task], stdout=subprocess.PIPE, text=True) as process:
        try:
            while int(process.stdout.readline()) < 20:
                pass
            yield process
        finally:
            process.kill()


def with_camera(arm, side, hz, qos=RELIABLE, **top):
    def frame(number):
        pixels = number.to_bytes(4, "big") + bytes([number % 256]) * (side**2 - 4)
        return Image(height=side, width=side, encoding="mono8", step=side, data=pixels)

    arm.stream("image", Image, frame, hz, qos)
    camera = {"topic": "image", "type": "sensor_msgs/msg/Image", "shape": [16, 16, 1], "timeout": 60}
    return arm.task(sensors={"camera": camera}, **top)


def drops(bag, why):
    return sum(int(text.split()[0]) for _, _, text in Bag(bag).events() if why in text)


def information(bag):
    return YAML(typ="safe").load(bag / "metadata.yaml")["rosbag2_bagfile_information"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_agent_leaves_a_whole_bag_with_every_step_and_the_stop(agent, arm, tmp_path, number):
    agent.send_signal(number)
    returned = int([20, *agent.stdout][-1])
    wait_for((tmp_path / "bag/metadata.yaml").exists)
    messages = read_with_rosbags(tmp_path / "bag")
    indices = [step.index for step in steps_of(messages)]
    assert indices == list(range(len(indices)))
    assert indices[-1] >= returned
    commands = [data for topic, *_, data in messages if topic.endswith("commands")]
    assert sum(any(data[-16:]) for data in commands) >= returned and not any(commands[-1][-16:])


def test_when_everything_is_killed_the_bag_is_read_and_repaired(agent, tmp_path, capsys, caplog):
    bag = tmp_path / "bag"
    assert "still being recorded" in rtrl(capsys, "repair", bag)[1]
    wait_for(lambda: sum(map(len, episodes(bag))) >= 20)  # with no signal, it reaches the file by itself
    (recorder,) = children_called("recorder", owner := psutil.Process(agent.pid))
    family = [recorder, *set(owner.children()) - {recorder}, owner]
    for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none can answer another's death
        for process in family:
            process.send_signal(number)
    wait_for(lambda: has_ended(recorder))
    assert not (bag / "metadata.yaml").exists()
    (episode,) = episodes(bag)
    assert "bag_0.mcap is cut short" in caplog.text
    assert rtrl(capsys, "replay", bag)[0] == 0

    assert rtrl(capsys, "repair", bag)[0] == 0
    assert len(steps_of(read_with_rosbags(bag))) == len(episode) + 1 > 20
    assert "nothing was changed" in rtrl(capsys, "repair", bag)[1]


def test_the_bag_goes_on_after_a_killed_recorder_a_full_disk_and_a_close(arm, make, tmp_path):
    bag, actions = tmp_path / "new/bag", [[0.5, 2]] * 5
    env = make(arm.task(), record=bag)

    def break_recorder(how, message):
        wait_for(lambda: sum(len(e) for e in episodes(bag) if e.asked[0, 0] == 0.5) == 5 * len(live))
        env.reset()
        env.step([1, 1])
        how(*children_called("recorder"))
        with pytest.raises(RobotFault, match=message):
            for _ in range(2000):
                env.step([1, 1])
        arm.wait_until_stopped()

    live = [play(env, actions)]
    break_recorder(lambda recorder: recorder.kill(), "the recorder was killed")
    live += [play(env, actions)]
    break_recorder(lambda recorder: recorder.rlimit(resource.RLIMIT_FSIZE, (1, 1)), "the disk is full")
    live += [play(env, actions)]
    env.close()
    live += [play(env, actions)]
    env.close()

    assert information(bag)["relative_file_paths"] == [f"bag_{number}.mcap" for number in range(4)]
    assert information(bag)["message_count"] == len(read_with_rosbags(bag))
    for task in (None, arm.task()):
        found = [episode for episode in episodes(bag, task) if episode.asked[0, 0] == 0.5]
        for episode, expected in zip(found, live, strict=True):
            assert_same(episode, expected)


def test_a_full_disk_still_has_room_to_finish_the_file(tmp_path, monkeypatch):
    capacity, usage = 3 << 20, shutil.disk_usage(tmp_path)

    def used():
        return sum(file.stat().st_size for file in tmp_path.iterdir())

    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=capacity - used()))
    writer, written = BagWriter(tmp_path, 0, "none", 1e9), 0
    with pytest.raises(DiskFull):
        while True:
            writer.write(Topic("/noise", "std_msgs/msg/String"), written, os.urandom(500))
            written += 1
    writer.finish()
    assert 0.9 * capacity < used() < capacity - 50_000
    assert (Bag(tmp_path).flaws, sum(1 for _ in Bag(tmp_path).messages(["/noise"]))) == ([], written)


def test_a_stuck_disk_holds_up_no_step_and_its_drops_are_counted(arm, make, tmp_path, capfd, caplog):
    bag = tmp_path / "bag"
    env = make(with_camera(arm, 1024, 50), record={"path": str(bag), "compression": "zstd"})
    env.reset()
    (recorder,) = children_called("recorder")
    recorder.suspend()
    try:
        steps, frames = 0, set()
        while len(frames) < 70:  # more than a queue holds
            frames.add(int(env.step([1, 1])[0]["camera"][8, 8, 0]))
            steps += 1
    finally:
        recorder.resume()
    env.close()
    dropped = int(information(bag)["custom_data"]["rtrl_dropped_messages"])
    assert dropped - drops(bag, "lost in DDS") == drops(bag, "too slow") > 0
    assert f"lacks {drops(bag, 'too slow')} messages" in caplog.text
    assert "the disk is too slow" in capfd.readouterr().err
    assert len(steps_of(read_with_rosbags(bag))) == steps + 1
    assert rtrl(capfd, "report", bag, "-o", tmp_path / "report.html")[0] == 0
    assert f"{dropped} messages were dropped" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.skipif(isinstance(RMW, Cyclone), reason="Cyclone's RMW does not number messages")
def test_frames_that_dds_lost_are_counted(arm, make, tmp_path, capfd):
    task = with_camera(arm, 200, 200, qos=QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))
    task["sensors"]["camera"]["shape"] = [200, 200, 1]
    env, camera = make(task, record=tmp_path / "bag"), arm.streams[-1]
    env.reset()
    (communicators,) = children_called("communicators")
    communicators.suspend()
    try:  # 20 MB, which is more than the socket holds
        camera.hz, before = 5000, camera.count
        wait_for(lambda: camera.count > before + 500)
    finally:
        camera.hz = 200
        communicators.resume()
    after = camera.count
    wait_for(lambda: int.from_bytes(env.step([0, 0])[0]["camera"].tobytes()[:4], "big") > after)
    env.close()
    frames = [data for topic, *_, data in read_with_rosbags(tmp_path / "bag") if topic.endswith("image")]
    numbers = [int.from_bytes(deserialize_message(data, Image).data[:4], "big") for data in frames]
    missing = numbers[-1] - numbers[0] + 1 - len(numbers)
    assert drops(tmp_path / "bag", "image were lost in DDS") == missing > 0
    assert int(information(tmp_path / "bag")["custom_data"]["rtrl_dropped_messages"]) >= missing
    assert "lost in DDS" in capfd.readouterr().err


def test_a_warning_is_not_repeated_at_once_and_hides_no_other(tmp_path, capfd):
    notices = Notices(tmp_path)
    for count, why in enumerate(["were lost", "were dropped", "were lost"], 2):
        notices.warn_of_drops(count, why, "Advice")
    told = [line.rpartition(": ")[2] for line in capfd.readouterr().err.splitlines()]
    assert told == ["2 messages were lost. Advice", "3 messages were dropped. Advice"]


def test_only_observed_frames_are_kept_in_small_files(arm, make, tmp_path, capfd):
    bag = tmp_path / "bag"
    record = {"path": str(bag), "frames": "observed", "split_mb": 0.02}
    task = with_camera(arm, 64, 100, dt=0.05)
    task["sensors"]["clip"] = task["sensors"]["camera"] | {"window": 2}
    env = make(task, record=record, run_mode="multiprocess")
    live = [play(env, [[1, 0]] * 10) for _ in range(2)]
    env.close()
    assert "will last" in capfd.readouterr().err
    messages = read_with_rosbags(bag)
    named = {
        int(digest) for step in steps_of(messages) for part in step.samples[1:] for digest in part.digests
    }
    kept = [xxh3_64_intdigest(data) for topic, *_, data in messages if "image" in topic]
    assert sorted(kept) == sorted(named)
    sizes = [(bag / name).stat().st_size for name in information(bag)["relative_file_paths"]]
    assert len(sizes) > 3 and max(sizes) < 60_000  # with the definitions, twice, and the description
    for episode, expected in zip(episodes(bag), live, strict=True):
        assert_same(episode, expected)
    (bag / "bag_0.mcap").unlink()  # as somebody might who is short of room
    assert_same(list(episodes(bag))[-1], live[-1])


def test_a_takeover_is_flagged_and_its_command_is_the_action(arm, make, tmp_path):
    person = arm.publisher("teleop", Float64MultiArray)
    env = make(arm.task(actuator={"takeover": {"topic": "teleop", "timeout": 60}}), record=tmp_path / "bag")
    env.reset()
    env.step([1, 1])
    wait_for(lambda: person.publish(Float64MultiArray(data=[0.25, -0.5])) or env.step([1, 1])[4]["takeover"])
    env.sense_wait()  # a step with no action
    env.close()
    for task in (None, arm.task()):
        (episode,) = episodes(tmp_path / "bag", task)
        assert episode.takeover[[0, -1]].tolist() == [False, True]
        assert episode.actions[[0, -2, -1]].tolist() == [[1, 1], [0.25, -0.5], [0.25, -0.5]]
        assert episode.asked[-2].tolist() == [1, 1]


def test_a_device_replays_under_a_simulated_clock_that_is_rewound(arm, make, tmp_path, capsys):
    began = [-(10**6)]

    def tick(number):
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod((number - began[0]) * 5 * 10**6, 10**9)
        return clock

    clock = arm.stream("/clock", Clock, tick, 200)
    device = {"communicator": "record_support:Dial", "timeout": 60}
    sensors = {"dial": device | {"shape": [2], "window": 2}}
    actuators = {"dial": device | {"low": [-1], "high": [1], "stop": "zero"}}
    env = make(arm.task(sensors=sensors, actuators=actuators, use_sim_time=True), record=tmp_path / "bag")
    live = [play(env, [[1, 0, 0.5]] * 8)]
    began[0] = clock.count - 1
    live += [play(env, [[0, 1, -0.5]] * 8)]
    env.close()
    messages = Bag(tmp_path / "bag").messages(Bag(tmp_path / "bag").topics)
    assert next(messages)[2] >= 5000 * 10**9  # or `ros2 bag play` would first wait for that long
    assert all(time_ns for _, _, time_ns, _ in messages)
    status, said = rtrl(capsys, "replay", tmp_path / "bag")
    assert (status, "16 steps: observations, rewards and ends are identical" in said) == (0, True)
    for episode, expected in zip(episodes(tmp_path / "bag"), live, strict=True):
        assert_same(episode, expected)


def test_an_existing_folder_is_left_alone_and_an_unused_one_is_not_left(arm, make, tmp_path):
    (tmp_path / "notes").write_text("mine")
    env = make(arm.task(), record=tmp_path)
    for _ in range(2):
        with pytest.raises(OSError, match="exists already"):
            env.reset()
    env.close()
    assert not arm.moves()

    env = make(arm.task(), record=tmp_path / "bag", namespace="/nobody", connect_timeout=0.2)
    with pytest.raises(RobotFault):
        env.reset()
    env.close()
    assert [file.name for file in tmp_path.iterdir()] == ["notes"]


def test_lock_step_waits_for_the_recorder(make, tmp_path, monkeypatch):
    monkeypatch.setattr("rtrl_ros.record.recorder.client._MB", 4096)  # queues that fill within an episode
    env = make("dxl_tracker", lockstep=True, record=tmp_path / "bag")
    actions = np.random.default_rng(0).uniform(-0.6, 0.6, (env.config.episode_steps, 1))
    live = [play(env, actions, seed=seed) for seed in range(3)]
    env.close()
    assert information(tmp_path / "bag")["custom_data"] == {"rtrl_dropped_messages": "0"}
    for task in (None, "dxl_tracker"):
        for episode, expected in zip(episodes(tmp_path / "bag", task), live, strict=True):
            assert_same(episode, expected)
