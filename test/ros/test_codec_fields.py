"""Field paths against rclpy's own serialization, over every installed message type."""

import importlib
import struct

import numpy as np
import pytest
from geometry_msgs.msg import Point32, Pose, PoseArray, PoseStamped, TwistStamped
from hypothesis import given, settings
from hypothesis import strategies as st
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from rosbags.typesys import Stores, get_typestore
from rosidl_parser import definition as idl
from sensor_msgs.msg import Image, JointState, PointCloud
from std_msgs.msg import Float64MultiArray, Header, MultiArrayDimension

from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec import FieldReader, Malformed, Template, interface_class, serialize
from rtrl_ros.ros.codec.cdr import MAX_FIELDS
from rtrl_ros.ros.middleware.release import IS_HUMBLE

PACKAGES = ["diagnostic_msgs", "geometry_msgs", "nav_msgs", "rcl_interfaces", "sensor_msgs", "std_msgs"]
PACKAGES += ["test_msgs", "trajectory_msgs", *([] if IS_HUMBLE else ["type_description_interfaces"])]
TYPES = [
    f"{package}/msg/{name}"
    for package in PACKAGES
    for name in dir(importlib.import_module(f"{package}.msg"))
    if name[0].isupper()
]
ROSBAGS = get_typestore(Stores.ROS2_JAZZY)


def random_message(cls, rng):
    slots = zip(cls.get_fields_and_field_types(), cls.SLOT_TYPES, strict=True)
    return cls(**{name: random_value(slot, rng) for name, slot in slots})


def random_value(slot, rng):
    if isinstance(slot, idl.AbstractNestedType):
        length = getattr(slot, "size", None) or rng.integers(min(getattr(slot, "maximum_size", 4), 4) + 1)
        return [random_value(slot.value_type, rng) for _ in range(length)]
    if isinstance(slot, idl.NamespacedType):
        return random_message(interface_class("/".join(slot.namespaced_name())), rng)
    if isinstance(slot, idl.AbstractGenericString):
        return "näme_of_it"[: rng.integers(10)]
    if slot.typename in ("float", "double"):
        return float(np.float32(rng.normal()))
    if slot.typename in ("boolean", "octet"):
        return rng.bytes(1) if slot.typename == "octet" else bool(rng.integers(2))
    limits = np.iinfo(slot.typename)
    return int(rng.integers(limits.min, limits.max, dtype=slot.typename, endpoint=True))


def numbers(value):
    """What a path to `value` should give, read from rclpy's object."""
    if hasattr(value, "SLOT_TYPES"):
        return numbers([getattr(value, name) for name in value.get_fields_and_field_types()])
    if isinstance(value, str | bytes):
        return [] if isinstance(value, str) else list(value)
    if isinstance(value, int | float | np.number):
        return [np.asarray(value).item()]
    return [number for element in value for number in numbers(element)]


def paths_into(value, path=""):
    """Every path into a message that gives numbers, with those numbers."""
    found = {path: numbers(value)} if path else {}
    if hasattr(value, "SLOT_TYPES"):
        for name in value.get_fields_and_field_types():
            found |= paths_into(getattr(value, name), f"{path}.{name}".lstrip("."))
    elif not isinstance(value, str | bytes | int | float | np.number):
        for index, element in enumerate(value[:4]):
            found |= paths_into(element, f"{path}[{index}]")
    return {path: values for path, values in found.items() if values}


def some_paths(message, rng):
    found = paths_into(message)
    return {path: found[path] for path in rng.permutation(list(found))[:3].tolist()}


@pytest.mark.parametrize("package", PACKAGES)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_every_type_reads_and_serializes_as_rclpy_does(package, seed):
    rng = np.random.default_rng(seed)
    for name in (name for name in TYPES if name.startswith(package)):
        cls = interface_class(name)
        message = random_message(cls, rng)
        payload = serialize(message)
        assert deserialize_message(payload, cls) == message, name
        if wanted := some_paths(message, rng):
            reader = FieldReader(name, list(wanted))
            expected = tuple(number for values in wanted.values() for number in values)
            assert reader.read(serialize_message(message)) == expected, (name, list(wanted))
            assert reader.read(memoryview(payload + b"\xa5" * 7)) == expected


@given(seed=st.integers(0, 2**32), name=st.sampled_from([name for name in TYPES if name in ROSBAGS.types]))
def test_bytes_equal_another_serializer_and_big_endian_reads_the_same(seed, name):
    rng = np.random.default_rng(seed)
    message = random_message(interface_class(name), rng)
    theirs = ROSBAGS.deserialize_cdr(serialize(message), name)
    assert serialize(message) == bytes(ROSBAGS.serialize_cdr(theirs, name))
    for path, values in some_paths(message, rng).items():
        big_endian = bytes(ROSBAGS.serialize_cdr(theirs, name, little_endian=False))
        assert FieldReader(name, [path]).read(big_endian) == tuple(values)


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("test_msgs/msg/UnboundedSequences", ["alignment_check", "float64_values", "int16_values"]),
        ("test_msgs/msg/BoundedSequences", ["basic_types_values", "alignment_check"]),
        ("sensor_msgs/msg/JointState", ["effort", "position"]),
        ("nav_msgs/msg/Path", ["poses"]),
    ],
)
def test_one_reader_follows_messages_whose_lengths_keep_changing(name, paths):
    rng, reader = np.random.default_rng(0), FieldReader(name, paths)
    messages = [random_message(interface_class(name), rng) for _ in range(50)]
    for message in [*messages, *reversed(messages)]:
        assert deserialize_message(serialize(message), type(message)) == message
        assert reader.read(serialize_message(message)) == tuple(numbers([getattr(message, p) for p in paths]))


def test_wide_strings_and_empty_messages_are_measured_to_the_byte():
    for name in "test_msgs/msg/WStrings", "test_msgs/msg/Empty":
        message = random_message(interface_class(name), np.random.default_rng(1))
        payload = serialize(message)
        assert deserialize_message(payload, type(message)) == message
        with pytest.raises(Exception, match="deserialize"):
            deserialize_message(payload[:-1], type(message))


def test_garbage_in_the_padding_does_not_cost_a_new_plan(monkeypatch):
    message = TwistStamped(header=Header(frame_id="ab"))
    message.twist.linear.x = 0.5
    reader, payload = FieldReader("geometry_msgs/msg/TwistStamped", ["linear.x"]), serialize(message)
    assert reader.read(payload) == (0.5,)
    monkeypatch.setattr("rtrl_ros.ros.codec.readers.MessageMap", None)
    assert reader.read(payload[:19] + b"\xff" + payload[20:]) == (0.5,)


def test_paths_go_through_arrays_of_messages():
    payload = serialize(PointCloud(points=[Point32(x=1.0, y=2.0), Point32(x=3.0, y=4.0)]))
    reader = FieldReader("sensor_msgs/msg/PointCloud", ["points.y", "points.1.x", "points[0]"])
    assert reader.read(payload) == (2, 4, 3, 1, 2, 0)
    with pytest.raises(Malformed, match=r"'points' has 2 elements, so \[2\] is missing"):
        FieldReader("sensor_msgs/msg/PointCloud", ["points[2].x"]).read(payload)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_only_the_chosen_values_are_validated(bad):
    message = Odometry()
    message.twist.twist.angular.y = bad
    assert FieldReader("nav_msgs/msg/Odometry", ["twist.twist.linear"]).read(serialize(message)) == (0, 0, 0)
    with pytest.raises(Malformed, match=r"'twist.twist.angular' is .* at index 1"):
        FieldReader("nav_msgs/msg/Odometry", ["pose", "twist.twist.angular"]).read(serialize(message))


def test_large_values_that_fit_are_read():
    payload = serialize(Float64MultiArray(data=[3e38, 3e38]))
    assert FieldReader("std_msgs/msg/Float64MultiArray", ["data"]).read(payload) == (3e38, 3e38)


def test_a_cut_message_is_malformed_wherever_it_is_cut():
    payload = serialize(JointState(name=["a", "b"], position=[1, 2], effort=[3, 4]))
    reader = FieldReader("sensor_msgs/msg/JointState", ["position", "effort"])
    assert reader.read(payload) == (1, 2, 3, 4)
    for size in range(len(payload)):
        with pytest.raises(Malformed):
            reader.read(payload[:size])


def test_huge_claims_and_other_encodings_are_malformed():
    reader = FieldReader("sensor_msgs/msg/JointState", ["position"])
    start = serialize(JointState())[:20]
    with pytest.raises(Malformed, match="'name' claims 4294967295 elements"):
        reader.read(start + b"\xff" * 64)
    with pytest.raises(Malformed, match=f"limit of {MAX_FIELDS} fields"):
        reader.read(start + struct.pack("<I", MAX_FIELDS) + bytes(8 * MAX_FIELDS))
    with pytest.raises(Malformed, match="not plain CDR"):
        reader.read(b"\0\7" + serialize(JointState())[2:])
    with pytest.raises(Malformed, match="the limit is"):
        FieldReader("sensor_msgs/msg/Image", ["data"]).read(serialize(Image(data=bytes(2_000_000))))


def test_a_long_array_of_fixed_messages_is_stepped_over():
    points = struct.pack("<I", MAX_FIELDS) + bytes(12 * MAX_FIELDS)
    channel = struct.pack("<II4sIf", 1, 2, b"c", 1, 7.0)
    payload = serialize(PointCloud())[:20] + points + channel
    assert FieldReader("sensor_msgs/msg/PointCloud", ["channels[0].values"]).read(payload) == (7,)


@given(seed=st.integers(0, 2**32), name=st.sampled_from(TYPES))
def test_a_template_writes_its_paths_and_nothing_else(seed, name):
    rng, cls = np.random.default_rng(seed), interface_class(name)
    message = random_message(cls, rng)
    for path, values in some_paths(message, rng).items():
        template = Template(message, [path], stamped=False)
        assert template.encode(values, 5) == serialize(message)
        changed = paths_into(deserialize_message(template.encode([1] * len(values), 5), cls))
        assert changed[path] == [1] * len(values)


def test_a_template_stamps_the_header_and_refuses_a_wrong_count():
    template = Template(PoseArray(poses=[Pose(), Pose()]), ["poses.position.z", "poses[0].position.x"])
    message = deserialize_message(template.encode(np.array([1.0, 2.0, 3.0]), 7_000_000_009), PoseArray)
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == (7, 9)
    assert [(pose.position.x, pose.position.z) for pose in message.poses] == [(3, 1), (0, 2)]
    with pytest.raises(ValueError, match="takes 3 values, not 2"):
        template.encode([1, 2], 0)
    with pytest.raises(ConfigError, match="overlap"):
        Template(PoseStamped(), ["pose.position", "position.x"])


def test_a_template_may_have_nothing_to_fill():
    message = MultiArrayDimension(label="rows")
    assert Template(message, []).encode([], 0) == serialize(message)


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("twist.twist.linaer.x", "Did you mean 'twist.twist.linear.x'"),
        ("twist.linear.x", "Did you mean 'twist.twist.linear.x'"),
        ("child_frame_id", "holds no numbers"),
        ("pose.covariance[36]", "at most 36 elements"),
        ("pose[0]", "no array"),
        ("pose.covariance[0][0]", "no array"),
        ("pose.covariance.x", "has no fields"),
        ("pose..pose", "no field path"),
        ("pose.covariance[-1]", "no field path"),
    ],
)
def test_a_wrong_path_says_what_is_wrong(path, complaint):
    with pytest.raises(ConfigError, match=complaint):
        FieldReader("nav_msgs/msg/Odometry", [path])


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("sensor_msgs/msg/JointStates", "Did you mean 'sensor_msgs/msg/JointState'"),
        ("sensors_msgs/msg/JointState", "not installed.* Did you mean 'sensor_msgs'"),
        ("sensor_msgs/action/Move", "has no action 'Move'"),
        ("std_srvs/srv/SetBool_Request", "has no srv"),
        ("sys/msg/Path", "not installed"),
        ("JointState", "no type name"),
    ],
)
def test_an_unknown_type_says_what_is_near(name, complaint):
    with pytest.raises(ConfigError, match=complaint):
        interface_class(name)


def test_a_type_name_cannot_run_a_package_that_is_no_interface(tmp_path, monkeypatch):
    (tmp_path / "impostor" / "msg").mkdir(parents=True)
    (tmp_path / "impostor" / "__init__.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ConfigError, match="not installed"):
        interface_class("impostor/msg/Thing")
