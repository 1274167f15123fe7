"""Bags as files: a kept one of format 1, and others that are cut, damaged, empty or foreign."""

import contextlib
import json
import shutil
import sqlite3
import struct
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import zstandard
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.records import Attachment, Channel, Header, Message, Metadata
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from record_support import files_in, read_with_rosbags, rtrl, write_with_rosbags
from ruamel.yaml import YAML
from xxhash import xxh3_64_intdigest

from rtrl_ros.core.step_spaces import from_numbers, numbers, space_as_plain, space_from_plain
from rtrl_ros.record import BagError, episodes
from rtrl_ros.record.bag.definitions import definition
from rtrl_ros.record.bag.message_index import Horizon, MessageIndex
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.recorder.frames import HeldFrames

KEPT = Path(__file__).parents[1] / "data/format_1"
LIVE = json.loads((KEPT.parent / "format_1.json").read_text("utf-8"))
COMMANDS = ("replay", "report", "export")
OLD_SPACES = json.loads((KEPT.parent / "tasks_0.1.0/spaces.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")


def rewritten(folder, **options):
    """The kept bag as one MCAP file with no metadata, written with other options."""
    folder.mkdir(exist_ok=True)
    writer, channels = Writer(str(file := folder / "bag_0.mcap"), **options), {}
    writer.start("ros2")
    for topic, kind, time_ns, payload in read_with_rosbags(KEPT):
        if topic not in channels:
            channels[topic] = writer.register_channel(
                topic, "cdr", writer.register_schema(kind, *definition(kind))
            )
        writer.add_message(channels[topic], time_ns, payload, time_ns)
    writer.finish()
    return file


def rewards(bag):
    return [episode.rewards.tolist() for episode in episodes(bag)]


def test_a_bag_of_format_1_gives_what_its_live_run_gave(capsys, tmp_path):
    for episode, live in zip(episodes(KEPT), LIVE, strict=True):
        assert episode.rewards.tolist() == live["rewards"]
        assert episode.actions.tolist() == live["actions"]
        assert episode.observations["state"].tolist() == live["state"]
        assert episode.observations["camera"].tolist() == live["camera"]
    assert "identical" in rtrl(capsys, "replay", KEPT)[1]
    assert rtrl(capsys, "report", KEPT, "-o", tmp_path / "page.html")[0] == 0


@pytest.mark.parametrize("name", OLD_SPACES)
def test_a_task_file_of_the_first_release_gives_its_spaces(name):
    with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=KEPT.parent / f"tasks_0.1.0/{name}.yaml") as env:
        assert [env.observation_space, env.action_space] == list(map(space_from_plain, OLD_SPACES[name]))


@pytest.mark.parametrize(
    "options",
    [
        {"use_chunking": False},
        {"compression": CompressionType.LZ4, "chunk_size": 500},
        {"compression": CompressionType.ZSTD, "enable_crcs": False},
        {"use_statistics": False, "repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_every_kind_of_mcap_file_is_read(tmp_path, options):
    file = rewritten(tmp_path, **options)
    assert rewards(file) == rewards(tmp_path) == [live["rewards"] for live in LIVE]
    assert not Bag(file).flaws


@pytest.mark.parametrize("options", [{"use_chunking": False}, {"chunk_size": 2000}])
def test_a_file_cut_anywhere_gives_a_true_beginning_or_says_that_it_is_cut(tmp_path, options):
    file = rewritten(tmp_path, **options)
    content, whole, most = file.read_bytes(), [reward for live in LIVE for reward in live["rewards"]], 0
    for size in [0, 3, *range(8, len(content), len(content) // 25), len(content) - 9]:
        file.write_bytes(content[:size])
        try:
            found = [reward for episode in rewards(tmp_path) for reward in episode]
        except BagError as error:
            assert not most and "cut short" in str(error)
        else:
            assert found == whole[: len(found)] and len(found) >= most
            most = len(found)
        assert Bag(file).flaws == [f"{file} is cut short"]
    assert most == len(whole)


def test_a_damaged_chunk_is_passed_over_and_repair_keeps_the_original(tmp_path, capsys, caplog):
    file = rewritten(tmp_path, chunk_size=1000, compression=CompressionType.NONE)
    content = bytearray(file.read_bytes())
    content[
        content.index(list(Bag(file).messages([t for t in Bag(file).topics if "step" in t]))[-4][3]) + 9
    ] ^= 1
    file.write_bytes(content)
    saved = rewards(tmp_path)
    assert saved[0] == LIVE[0]["rewards"] and saved[1] != LIVE[1]["rewards"]
    assert "bag_0.mcap is damaged" in caplog.text
    assert rtrl(capsys, "repair", tmp_path)[0] == 0
    assert (tmp_path / "bag_0.mcap.damaged").read_bytes() == content
    assert rewards(tmp_path) == saved
    assert read_with_rosbags(tmp_path)


@pytest.mark.parametrize("harm", ["a hole", "a length", "the summary"])
def test_repair_never_discards_what_may_lie_beyond_damage(tmp_path, capsys, harm):
    file = rewritten(tmp_path, chunk_size=1000)
    with file.open("rb") as stream:
        start = make_reader(stream).get_summary().chunk_indexes[-3].chunk_start_offset
    content = bytearray(file.read_bytes())
    if harm == "the summary":
        content[-50] ^= 1
    else:
        content[start : start + 9] = bytes(9) if harm == "a hole" else b"\6" + b"\xff" * 8
        del content[-50:]
    file.write_bytes(content)
    assert "is damaged" in rtrl(capsys, "repair", tmp_path)[1]
    assert (tmp_path / "bag_0.mcap.damaged").read_bytes() == content


def test_a_last_file_of_zeros_does_not_hide_the_others(tmp_path, capsys):
    bag = shutil.copytree(KEPT, tmp_path / "format_1")
    (bag / "format_1_1.mcap").write_bytes(bytes(5000))  # as after a power cut
    assert rewards(bag) == [live["rewards"] for live in LIVE]
    assert "format_1_1.mcap is cut short" in rtrl(capsys, "repair", bag)[1]
    assert read_with_rosbags(bag) == read_with_rosbags(KEPT)


def assert_has_the_kept_metadata(bag):
    yaml = YAML(typ="safe")
    new, old = (yaml.load(folder / "metadata.yaml")["rosbag2_bagfile_information"] for folder in (bag, KEPT))
    for entry in new["topics_with_message_count"]:  # version 8, which Humble reads, has the QoS as text
        topic = entry["topic_metadata"]
        topic["offered_qos_profiles"] = yaml.load(topic["offered_qos_profiles"])
    assert new == old | {"version": 8}


def test_repair_writes_the_metadata_that_the_recorder_did(tmp_path, capsys):
    bag = shutil.copytree(KEPT, tmp_path / "format_1")
    (bag / "metadata.yaml").unlink()
    (file,) = bag.iterdir()
    file.write_bytes(file.read_bytes()[:-100] + bytes(4096))
    assert rtrl(capsys, "repair", bag)[0] == 0
    assert_has_the_kept_metadata(bag)
    assert read_with_rosbags(bag) == read_with_rosbags(KEPT)


@pytest.mark.parametrize("options", [{"use_chunking": False}, {"compression": CompressionType.NONE}])
def test_repair_loses_nothing(tmp_path, capsys, options):
    def kept_records():
        kinds = (Header, Channel, Message, Attachment, Metadata)
        with file.open("rb") as stream:
            return {repr(record) for record in StreamReader(stream).records if isinstance(record, kinds)}

    (bag := tmp_path / "bag").mkdir()
    with (file := bag / "bag_0.mcap").open("wb") as stream:
        writer = Writer(stream, **options)
        writer.start("ros2", "another recorder")
        notes = writer.register_channel("/notes", "json", 0, {"by": "hand"})
        writer.register_channel("/silent", "cdr", writer.register_schema("a/msg/B", "ros2msg", b"bool c"))
        writer.add_message(notes, 5, b"{}", 4, sequence=9)
        writer.add_attachment(1, 2, "calibration.yaml", "text/yaml", b"fx: 600")
        writer.add_metadata("operator", {"shift": "night"})
        writer.flush()
        stream.write(private := struct.pack("<BQ", 0x80, 7) + b"private")
        writer.add_message(notes, 7, b"[]", 6)
        writer.finish()
    before = kept_records()
    file.write_bytes(file.read_bytes()[:-40])
    (bag / "metadata.yaml").write_text("rosbag2_bagfile_information: {custom_data: {robot: left}}")
    assert "2 messages were saved" in rtrl(capsys, "repair", bag)[1]
    assert kept_records() == before and private in file.read_bytes()
    assert Bag(bag).information["custom_data"]["robot"] == "left"


def test_the_whole_messages_of_a_cut_chunk_are_saved(tmp_path, capsys):
    file = rewritten(tmp_path, compression=CompressionType.NONE)
    content, messages = file.read_bytes(), read_with_rosbags(KEPT)
    last = max(place for place, message in enumerate(messages) if message[0].endswith("rtrl/step"))
    file.write_bytes(content[: content.index(messages[last][3]) + 40] + bytes(200))
    assert rtrl(capsys, "repair", tmp_path)[0] == 0
    assert read_with_rosbags(tmp_path) == messages[:last]


ALIASES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("- " * 100_000, "nests deeper"),
        ("#" * (5 << 20), "bytes"),
    ],
    ids=["nested aliases", "a cycle", "deep", "large"],
)
def test_metadata_beyond_the_limits_is_refused(tmp_path, capsys, text, cause):
    bag = shutil.copytree(KEPT, tmp_path / "format_1")
    (bag / "metadata.yaml").write_text(text)
    for command in (*COMMANDS, "episodes", "repair"):
        status, said = rtrl(capsys, command, bag)
        assert status == 2 and cause in said and "metadata.yaml" in said


@pytest.mark.parametrize("kind", ["mcap", "sqlite3", "a closed log", "a killed recorder's log", "packed"])
def test_reading_writes_nothing(tmp_path, capsys, kind):
    without(storage="mcap" if kind in ("mcap", "packed") else "sqlite3")(bag := tmp_path / "bag")
    (file,) = bag.glob("bag.*")
    if "log" in kind:
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.executescript(
                "CREATE TABLE old AS SELECT * FROM messages; DELETE FROM messages; PRAGMA journal_mode = WAL;"
                "INSERT INTO messages SELECT * FROM old"
            )
            bag = shutil.copytree(bag, tmp_path / "killed") if "killed" in kind else bag
    if kind == "packed":
        Path(f"{file}.zstd").write_bytes(zstandard.compress(file.read_bytes()))
        file.unlink()
    before = files_in(bag), bag.stat().st_mtime_ns
    assert rewards(bag) == [live["rewards"] for live in LIVE]
    for command in (*COMMANDS, "episodes"):
        assert rtrl(capsys, command, bag)[0] == 0
    assert (files_in(bag), bag.stat().st_mtime_ns) == before


def test_an_index_that_points_beyond_the_file_is_not_believed(tmp_path):
    file = rewritten(tmp_path, enable_crcs=False)
    with file.open("rb") as stream:
        (index,) = make_reader(stream).get_summary().chunk_indexes
    place = struct.pack("<QQ", index.chunk_start_offset, index.chunk_length)
    file.write_bytes(file.read_bytes().replace(place, struct.pack("<QQ", 1 << 60, index.chunk_length)))
    assert rewards(file) == [live["rewards"] for live in LIVE]


def test_a_missing_file_is_named_and_repair_unlists_it(tmp_path, capsys, caplog):
    bag = shutil.copytree(KEPT, tmp_path / "format_1")
    listing = (bag / "metadata.yaml").read_text("utf-8")
    (bag / "metadata.yaml").write_text(listing.replace("  files:", "  - format_1_1.mcap\n  files:"), "utf-8")
    assert len(rewards(bag)) == 2
    assert "format_1_1.mcap is missing" in caplog.text
    assert rtrl(capsys, "repair", bag)[0] == 0
    assert_has_the_kept_metadata(bag)


def without(*endings, storage="mcap"):
    def make(path):
        kept = [message for message in read_with_rosbags(KEPT) if not message[0].endswith(endings)]
        write_with_rosbags(path, kept, storage)

    return make


def holding(name, content):
    return lambda path: (path.mkdir(), (path / name).write_bytes(content))


def database_after(script):
    def make(path):
        without(storage="sqlite3")(path)
        with contextlib.closing(sqlite3.connect(next(path.glob("*.db3")))) as database:
            database.executescript(script)

    return make


ENDLESS = """DROP TABLE topics; CREATE VIEW topics(id, name, type) AS
    WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT n, n, n FROM t WHERE n = 0"""


def observing(dtype):
    def make(path):
        old, new = b'"dtype": "float32"', f'"dtype": "{dtype}"'.encode().ljust(18)
        write_with_rosbags(
            path, [(*it[:3], bytes(it[3]).replace(old, new)) for it in read_with_rosbags(KEPT)]
        )

    return make


def half_a_database(path):
    without(storage="sqlite3")(path)
    (file,) = path.glob("*.db3")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (Path.mkdir, "is empty"),
        (without(""), "is empty"),
        (holding("bag_0.mcap", b""), "empty, or truncated"),
        (holding("notes.txt", b"x"), "no ROS 2 bag"),
        (holding("bag_0.mcap", b"#ROSBAG V2.0"), "no MCAP file"),
        (holding("bag_0.db3", b"x" * 200), "no rosbag2 file"),
        (holding("bag_0.mcap.zstd", b"no zstd"), "is damaged"),
        (half_a_database, "cut short"),
        (database_after("UPDATE messages SET data = 0.5"), "wrong type"),
        (database_after("UPDATE messages SET timestamp = 'noon'"), "wrong type"),
        (database_after(ENDLESS), "lacks the table"),
        (observing(","), "',' is no type of number"),
        (without("rtrl/task", "rtrl/step"), "no run of rtrl_ros"),
        (without("rtrl/task", storage="sqlite3"), "record the topic rtrl/task too"),
        (without("rtrl/step"), "has no steps"),
    ],
)
def test_a_bag_of_no_use_gets_a_message_that_names_the_cause(tmp_path, capsys, make, cause):
    make(tmp_path / "bag")
    for command in COMMANDS:
        status, said = rtrl(capsys, command, tmp_path / "bag")
        assert status == 2 and cause in said
    assert not list(tmp_path.glob("minari/**/data"))


def test_a_missing_sensor_topic_is_named(tmp_path, capsys):
    without("joint_states")(tmp_path / "bag")
    assert "joint_states, the topic of sensor 'arm'" in rtrl(capsys, "replay", tmp_path / "bag")[1]


def test_an_index_finds_messages_after_time_went_back_and_keeps_few(monkeypatch):
    monkeypatch.setattr("rtrl_ros.record.bag.message_index._KEPT_MESSAGES", 50)
    times_ns = [n % 500 * 10**8 for n in range(1000)]
    messages = MessageIndex(("/t", n, at, n.to_bytes(4, "big")) for n, at in enumerate(times_ns))
    for n in range(0, 1000, 90):
        horizon = Horizon(n + 1, times_ns[n])
        # The search for a lost message must not pass over those that follow it.
        assert messages.find(12345, None, times_ns[n], horizon) is None
        assert messages.find(xxh3_64_intdigest(n.to_bytes(4, "big")), None, times_ns[n], horizon).number == n
        assert messages.end - messages.start <= 50


def test_an_observed_frame_that_was_let_go_is_counted(monkeypatch):
    monkeypatch.setattr("rtrl_ros.record.recorder.frames._HELD_BYTES", 3)
    held = HeldFrames()
    for number in range(6):
        held.add(number, bytes([number]))
    held.trim()
    named = {xxh3_64_intdigest(bytes([number])) for number in (0, 2, 4)}
    frames, missed = held.observed(named)
    assert ([frame.time_ns for frame in frames], missed) == ([4], 2)
    assert held.observed(named) == ([], 0)


BOXES = [
    spaces.Box(-np.inf, np.array([1, 2.5], np.float32)),
    spaces.Box(-3, 3, (2, 3), np.int16),
    spaces.Box(0.1, 0.7, (), np.float64),
]
SPACES = st.recursive(
    st.sampled_from(
        [*BOXES, spaces.Discrete(4, start=-2), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)]
    ),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.lists(parts, min_size=2, max_size=2).map(
            lambda two: spaces.Dict(list(zip("za", two, strict=True)))
        )
    ),
    max_leaves=6,
)


@given(SPACES)
def test_a_space_and_its_values_survive_a_bag(space):
    space.seed(0)
    value, rebuilt = (
        space.sample(),
        space_from_plain(json.loads(json.dumps(space_as_plain(space), allow_nan=False))),
    )
    assert rebuilt == space
    again = from_numbers(rebuilt, np.frombuffer(numbers(space, value)))
    np.testing.assert_array_equal(spaces.flatten(space, again), spaces.flatten(space, value), strict=True)
