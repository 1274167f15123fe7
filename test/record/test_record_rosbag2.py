"""rosbag2 itself reads our bags, and we read its. These run where it is installed."""

import shutil

import numpy as np
import pytest
from record_support import files_in, rtrl

from rtrl_ros.record import Catalog, episodes

rosbag2 = pytest.importorskip("rosbag2_py", reason="rosbag2 is not installed")
CDR = rosbag2.ConverterOptions("cdr", "cdr")


def read(bag):
    reader = rosbag2.SequentialReader()
    reader.open(rosbag2.StorageOptions(str(bag)), CDR)
    topics, messages = reader.get_all_topics_and_types(), []
    while reader.has_next():
        messages.append(reader.read_next())
    return topics, messages


def test_rosbag2_reads_a_labelled_bag_and_a_repaired_one(picks, tmp_path, capsys):
    bag = shutil.copytree(picks.bag, tmp_path / "picks")
    Catalog(bag).drop([1])
    expected = sorted((topic, data, time_ns) for topic, _, time_ns, data in picks.messages)
    assert sorted(read(bag)[1]) == expected
    (bag / "metadata.yaml").unlink()
    (file,) = bag.glob("*.mcap")
    file.write_bytes(file.read_bytes()[:-100])
    assert rtrl(capsys, "repair", bag)[0] == 0
    assert sorted(read(bag)[1]) == expected
    assert rosbag2.Info().read_metadata(str(bag), "").message_count == len(expected)


@pytest.mark.parametrize(
    ("storage", "preset", "compression"),
    [
        ("mcap", "", ""),
        ("mcap", "fastwrite", ""),
        ("mcap", "zstd_small", ""),
        ("mcap", "", "FILE"),
        ("sqlite3", "", ""),
        ("sqlite3", "resilient", ""),
        ("sqlite3", "", "FILE"),
        ("sqlite3", "", "MESSAGE"),
    ],
)
def test_we_read_what_rosbag2_writes(picks, tmp_path, storage, preset, compression):
    writer = rosbag2.SequentialWriter()
    if compression:
        mode = getattr(rosbag2.CompressionMode, compression)
        writer = rosbag2.SequentialCompressionWriter(rosbag2.CompressionOptions("zstd", mode, 0, 1))
    options = {"storage_preset_profile": preset, "max_bagfile_duration": 5}
    writer.open(rosbag2.StorageOptions(str(bag := tmp_path / "theirs"), storage, **options), CDR)
    topics, messages = read(picks.bag)
    for topic in topics:
        writer.create_topic(topic)
    for message in messages:
        writer.write(*message)
    del writer
    before = files_in(bag)
    for got, expected in zip(episodes(bag, "arm_pick"), episodes(picks.bag), strict=True):
        np.testing.assert_array_equal(got.observations, expected.observations)
    assert len(before) > 2 and files_in(bag) == before
