"""What a task file's sensors make of joints, plain fields, devices and scans."""

import struct

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Transform, Vector3
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from rclpy.serialization import serialize_message
from rosidl_parser.definition import NamespacedType, UnboundedSequence
from sensor_msgs.msg import (
    BatteryState,
    Imu,
    JointState,
    Joy,
    LaserScan,
    MultiDOFJointState,
    NavSatFix,
    NavSatStatus,
    Range,
)
from std_msgs.msg import Bool, Float32MultiArray, Float64MultiArray, Header, String

from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.core.layout import Layout
from rtrl_ros.errors import ConfigError, NoReading
from rtrl_ros.ros.codec import Malformed, decoders, make_decoder, make_requirement, sensor_types, serialize
from rtrl_ros.ros.codec.fields import JointDecoder
from rtrl_ros.ros.codec.paths import element_names, resolve_numbers
from rtrl_ros.ros.codec.readers import JointReader

BASE = {"topic": "cmd_vel", "type": "geometry_msgs/Twist", "fields": ["linear.x"], "low": -1, "high": 1}


def decoder(type, **sensor):
    sensors = {"it": ({"topic": "topic", "type": type} if type else {}) | sensor}
    return make_decoder(TaskConfig(dt=0.1, sensors=sensors, actuators={"base": BASE}), "it")


def joint_decoder(*joints):
    return decoder("sensor_msgs/JointState", joints=list(joints), fields=["position", "velocity"])


def state(**positions):
    values = list(positions.values())
    return serialize_message(JointState(name=list(positions), position=values, velocity=[-v for v in values]))


@given(st.lists(st.tuples(st.permutations(["a", "b", "other", "c_joint"]), st.text("xy", max_size=9))))
def test_joints_are_picked_by_name_whatever_their_order(arrangements):
    arm, positions = joint_decoder("c_joint", "a", "b"), {"a": 1, "b": 2, "c_joint": 3, "other": nan}
    for names, frame in arrangements:
        values = np.array([positions[name] for name in names])
        message = JointState(header=Header(frame_id=frame), name=names, position=values, velocity=-values)
        assert arm.decode(serialize_message(message)) == (3, 1, 2, -3, -1, -2)
        assert arm.part == ("c_joint", "a", "b")
    assert arm.layout.columns == {"position": slice(0, 3), "velocity": slice(3, 6)}


def test_an_arm_and_a_gripper_are_merged_by_name():
    robot = joint_decoder("a", "grip", "b")
    assert (robot.decode(state(b=2, a=1)), robot.part) == (None, ("a", "b"))
    assert (robot.decode(state(grip=9)), robot.part) == ((1, 9, 2, -1, -9, -2), ("grip",))
    assert (robot.decode(serialize(JointState(name=["wheel"]))), robot.part) == (None, ())
    assert robot.decode(state(a=5, b=6, grip=7)) == (5, 7, 6, -5, -7, -6)
    assert robot.decode(state(b=4, a=3)) == (3, 7, 4, -3, -7, -4)
    robot.forget()
    assert robot.decode(state(b=2, a=1)) is None


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (JointState(name=["a", "b"], position=[1, 2]), "'velocity' is empty"),
        (JointState(name=["a", "b"], position=[1], velocity=[1, 2]), "'position' has 1 values"),
        (JointState(name=["b", "a"], position=[1, 2], velocity=[nan, 2]), "'velocity' of joint 'b' is nan"),
        (JointState(name=["b"], position=[inf], velocity=[0]), "'position' of joint 'b' is inf"),
        (JointState(name=["a", "a"], position=[1, 2], velocity=[1, 2]), "'a' twice"),
    ],
)
def test_a_bad_joint_state_names_the_field_and_leaves_nothing_behind(message, complaint):
    arm = joint_decoder("a", "b")
    with pytest.raises(Malformed, match=complaint):
        arm.decode(serialize(message))
    assert arm.decode(state(a=1)) is None


def test_joints_work_for_any_type_with_parallel_arrays():
    moves = [Transform(translation=Vector3(x=x, z=-x)) for x in (1.0, 2.0)]
    payload = serialize(MultiDOFJointState(joint_names=["a", "b"], transforms=moves))
    bodies = decoder("sensor_msgs/MultiDOFJointState", joints=["b", "a"], fields=["transforms.translation"])
    assert bodies.decode(payload) == (2, 0, -2, 1, 0, -1)


def test_named_elements_are_picked_and_merged_as_joints_are():
    def report(**levels):
        status = [DiagnosticStatus(name=name, level=bytes([level])) for name, level in levels.items()]
        return serialize(DiagnosticArray(status=status))

    health = decoder("diagnostic_msgs/DiagnosticArray", joints=["arm", "base"], fields=["status.level"])
    assert health.decode(report(lidar=3, base=1)) is None
    assert health.decode(report(arm=2)) == (2, 1)
    assert health.decode(report(lidar=0)) is None
    assert health.decode(report(base=0, arm=1)) == (1, 0)


def test_values_that_are_picked_by_place_must_keep_their_names():
    both = decoder("sensor_msgs/JointState", shape=2)
    first = decoder("sensor_msgs/JointState", fields=["position[0]"])
    assert both.decode(state(a=1, b=2)) == (1, 2)
    assert first.decode(state(a=1, b=2)) == first.decode(state(a=1, c=2, d=3)) == (1,)
    for arm in (both, first):
        with pytest.raises(Malformed, match=r"those of \['b'.* were those of \['a'.*`joints`"):
            arm.decode(state(b=2, a=1))

    level = decoder("diagnostic_msgs/DiagnosticArray", fields=["status[0].level"])
    assert level.decode(serialize(DiagnosticArray(status=[DiagnosticStatus(name="arm")]))) == (0,)
    with pytest.raises(Malformed, match="lidar"):
        level.decode(serialize(DiagnosticArray(status=[DiagnosticStatus(name="lidar")])))


def test_fields_have_defaults():
    assert decoder("sensor_msgs/JointState", joints=["a"]).decode(state(a=4)) == (4,)
    assert decoder("std_msgs/Bool").decode(serialize(Bool(data=True))) == (1,)


def test_a_shape_is_shared_out_among_arrays_of_no_fixed_length():
    joy = decoder("sensor_msgs/Joy", fields=["axes", "buttons[1]"], shape=[3])
    assert joy.layout.columns == {"axes": slice(0, 2), "buttons[1]": slice(2, 3)}
    assert joy.decode(serialize(Joy(axes=[0.5, 1], buttons=[0, 7, 0]))) == (0.5, 1, 7)
    with pytest.raises(Malformed, match="'axes' has 3 values, but should have 2"):
        joy.decode(serialize(Joy(axes=[0, 0, 0], buttons=[0, 0])))


@pytest.mark.parametrize("cls", [Float32MultiArray, Float64MultiArray])
def test_a_long_row_is_a_validated_array_of_its_own(cls):
    skin, data = decoder(f"std_msgs/{cls.__name__}", shape=[10, 100]), np.arange(1000.0)
    payload = bytearray(serialize(cls(data=data)))
    row = skin.decode(memoryview(payload))
    payload[:] = bytes(len(payload))
    assert (skin.layout.shape, row.dtype, row.tolist()) == ((1000,), np.float64, data.tolist())
    data[700] = nan
    with pytest.raises(Malformed, match="'data' is nan at index 700"):
        skin.decode(serialize(cls(data=data)))


def test_the_fields_of_a_device_split_its_row():
    servo = decoder(None, communicator="servo:Servo", shape=[4], fields=["position", "load"])
    assert servo.layout.columns == {"position": slice(0, 2), "load": slice(2, 4)}
    assert servo.decode(serialize(Float64MultiArray(data=[1, 2, 3, 4]))) == (1, 2, 3, 4)


def sectors(count, ranges, first=-1.0, last=1.0, increment=None, **limits):
    increment = (last - first) / (len(ranges) - 1) if increment is None else increment
    limits = {"range_min": 0.25, "range_max": 8.0} | limits
    scan = LaserScan(angle_min=first, angle_max=last, angle_increment=increment, ranges=ranges, **limits)
    return decoder("sensor_msgs/LaserScan", shape=[count]).decode(serialize(scan)).tolist()


def test_a_task_can_look_less_far_than_its_scanner():
    ranges = [0.5, 3.0, inf, nan]
    scan = LaserScan(angle_max=3.0, angle_increment=1.0, range_min=0.25, range_max=8.0, ranges=ranges)
    for range_max, expected in (2, [0.5, 2, 2, 2]), (20, [0.5, 3, 8, 8]):
        lidar = decoder("sensor_msgs/LaserScan", shape=[4], range_max=range_max)
        assert lidar.decode(serialize(scan)).tolist() == expected


def test_a_sector_is_its_nearest_return():
    pairs = [(3, 2), (inf, inf), (4, -inf), (nan, 5), (0, 6), (nan, 0), (99, 99), (-1, 0.125), (0.125, 7)]
    assert sectors(9, np.ravel(pairs)) == [2, 8, 0.25, 5, 6, 8, 8, 0.25, 7]
    assert sectors(1, [0, 3], range_min=0.0) == [3]


@pytest.mark.parametrize("turn", [1, -1])
def test_an_obstacle_stays_in_its_sector_whatever_the_number_and_direction_of_beams(turn):
    for beams in range(240, 261):
        angles = np.linspace(-np.pi, np.pi, beams)[::turn]
        row = sectors(36, np.where(abs(angles - np.radians(45)) < 0.05, 1, inf), angles[0], angles[-1])
        assert row == [8] * 22 + [1] + [8] * 13


@pytest.mark.parametrize("last_degree", [359, 360])
def test_whole_beams_fall_evenly_whichever_way_angle_max_is_meant(last_degree):
    ranges = 1 + np.arange(360) / 64
    assert sectors(36, ranges, 0.0, np.radians(last_degree), np.radians(1)) == ranges[::10].tolist()
    assert sectors(360, ranges, 0.0, np.radians(last_degree), np.radians(1)) == ranges.tolist()


def test_a_wall_has_no_holes_where_sectors_are_finer_than_beams():
    assert sectors(4, [1, 2]) == [1, 1, 2, 2]
    assert sectors(4, [1, 2], first=1.0, last=-1.0) == [2, 2, 1, 1]
    assert sectors(360, [3] * 240) == [3] * 360


def test_a_sector_that_the_beams_do_not_reach_is_range_max():
    assert sectors(2, [1, 2], increment=0.25) == [1, 8]


@pytest.mark.parametrize("ranges", [[0, 0], [nan, nan], [0.125, 0]])
@pytest.mark.parametrize("nearest", [0.25, 0.125001])
def test_a_scan_with_no_reading_is_blind_and_an_empty_room_is_not(ranges, nearest):
    with pytest.raises(NoReading, match="every beam"):
        sectors(2, ranges, range_min=nearest)
    assert sectors(2, [inf, inf]) == [8, 8]


def test_what_an_imu_does_not_measure_is_not_observed():
    payload = serialize(Imu(orientation_covariance=[-1.0] + [0.0] * 8, angular_velocity=Vector3(z=2.0)))
    assert decoder("sensor_msgs/Imu", fields=["angular_velocity.z"]).decode(payload) == (2,)
    with pytest.raises(Malformed, match="does not measure 'orientation'"):
        decoder("sensor_msgs/Imu", fields=["orientation.w"]).decode(payload)


def test_a_position_with_no_fix_is_no_reading_unless_the_status_is_observed_too():
    lost, found = (serialize(NavSatFix(status=NavSatStatus(status=s), latitude=50.0)) for s in (-1, 0))
    receiver = decoder("sensor_msgs/NavSatFix", fields=["latitude"])
    assert receiver.decode(found) == (50,)
    with pytest.raises(NoReading):
        receiver.decode(lost)
    assert decoder("sensor_msgs/NavSatFix", fields=["latitude", "status.status"]).decode(lost) == (50, -1)


def test_the_stamp_is_that_of_the_header():
    def header(seconds):
        return Header(stamp=Time(sec=seconds, nanosec=5), frame_id="x" * seconds)

    def stamp(it, message):
        it.decode(payload := serialize(message))
        return it.stamp_ns(payload)

    arm = decoder("sensor_msgs/JointState", joints=["a"])
    assert stamp(arm, JointState(header=header(3), name=["a"], position=[1])) == 3_000_000_005
    assert stamp(decoder("sensor_msgs/Imu", fields="orientation"), Imu(header=header(2))) == 2_000_000_005
    assert stamp(decoder("std_msgs/Float64MultiArray", shape=2), Float64MultiArray(data=[1, 2])) == 0


class TFMessage:
    """The definition of tf2_msgs, which the wheels lack."""

    SLOT_TYPES = (UnboundedSequence(NamespacedType(["geometry_msgs", "msg"], "TransformStamped")),)

    @staticmethod
    def get_fields_and_field_types():
        return {"transforms": "sequence<geometry_msgs/TransformStamped>"}


def test_a_transform_has_a_stamp_of_its_own():
    payload = struct.pack("<I", 2)
    for seconds, name in ((1, b"a"), (7, b"b")):
        payload += struct.pack("<iII4sI2s", seconds, 5, 4, b"map", 2, name)
        payload += bytes(-len(payload) % 8) + struct.pack("<7d", *[seconds] * 7)
    payload = b"\0\1\0\0" + payload
    paths = resolve_numbers(TFMessage, ["transforms.transform.translation.x"])
    tag = JointDecoder(Layout((1,)), JointReader(TFMessage, element_names(TFMessage, paths), paths, ["b"]))
    assert (tag.decode(payload), tag.stamp_ns(payload)) == ((7,), 7_000_000_005)


def test_a_decoder_is_added_as_one_file(tmp_path, monkeypatch):
    (tmp_path / "word.py").write_text(
        "from rtrl_ros.ros.codec.decoder import Decoder, row_layout\n"
        "TYPES = ('std_msgs/msg/String',)\n"
        "def make(config, name):\n"
        "    return Decoder(row_layout(['letters'], [1]), lambda payload: (payload[4] - 1,))\n"
    )
    monkeypatch.setattr(sensor_types, "__path__", [*sensor_types.__path__, str(tmp_path)])
    monkeypatch.setattr(decoders, "_makers_by_type", decoders._makers_by_type.__wrapped__)
    assert decoder("std_msgs/String").decode(serialize(String(data="four"))) == (4,)


@pytest.mark.parametrize(
    ("scan", "complaint"),
    [
        ({"ranges": [], "increment": 0.1}, "'ranges' has 0 beams"),
        ({"ranges": [1, 2], "range_max": inf}, "range_max"),
        ({"ranges": [1, 2], "increment": nan}, "angle_increment"),
    ],
)
def test_a_scan_that_means_nothing_is_malformed(scan, complaint):
    with pytest.raises(Malformed, match=complaint):
        sectors(2, **scan)


@pytest.mark.parametrize(
    ("reading", "nearest", "distance"),
    [(1.5, 0.25, 1.5), (inf, 0.25, 4), (-inf, 0.25, 0.25), (-inf, 4, 0)],
)
def test_a_rangers_infinities_are_its_limits(reading, nearest, distance):
    sonar = decoder("sensor_msgs/Range", fields=["range"])
    assert sonar.decode(serialize_message(Range(range=reading, min_range=float(nearest), max_range=4.0))) == (
        distance,
    )
    with pytest.raises(Malformed, match="is no range"):
        sonar.decode(serialize_message(Range(range=inf)))
    with pytest.raises(Malformed, match="is nan"):
        sonar.decode(serialize_message(Range(range=nan, max_range=4.0)))


@pytest.mark.parametrize(
    ("type", "sensor", "complaint"),
    [
        ("sensor_msgs/JointStat", {}, "type.*Did you mean"),
        ("sensor_msgs/JointState", {}, "shape.*name the joints"),
        ("sensor_msgs/JointState", {"joints": "a", "fields": "velocty"}, "fields.*Did you mean 'velocity'"),
        ("sensor_msgs/JointState", {"joints": "a", "fields": "position[0]"}, "for each joint"),
        ("sensor_msgs/JointState", {"joints": "a", "shape": 2}, "shape.*the joints have 1"),
        ("sensor_msgs/Imu", {}, "needs fields.*orientation"),
        ("sensor_msgs/Imu", {"fields": "orientation", "joints": "a"}, "joints.*no joint names"),
        ("sensor_msgs/Imu", {"fields": "orientation", "shape": 3}, "gives 3 values.*hold 4"),
        ("sensor_msgs/Joy", {"fields": ["axes", "buttons"], "shape": 3}, "hold 2, 4, 6"),
        ("sensor_msgs/LaserScan", {}, r"shape: \[sectors\]"),
        ("sensor_msgs/Image", {"shape": [8, 8, 2]}, "3 or 1"),
        ("sensor_msgs/Image", {"shape": [8, 8, 3], "depth": True}, "one channel"),
        ("sensor_msgs/Image", {"shape": [8, 8], "crop": [0, 0, 0, 4]}, "leaves no pixel"),
        ("std_msgs/Float64MultiArray", {"shape": 10**9}, "the limit is"),
        ("sensor_msgs/Image", {"shape": [84, 84, 3], "window": 100_000}, "window.*the limit is"),
        ("sensor_msgs/PointCloud2", {"shape": 12}, "bytes, not metres"),
        ("sensor_msgs/PointCloud2", {"fields": ["width", "data[0]"]}, "bytes, not metres"),
        ("sensor_msgs/Image", {"fields": ["width", "data"], "shape": 9}, "a sensor of its own"),
        ("std_msgs/Bool", {"crop": [0, 0, 1, 1]}, "crop.*image only"),
        ("sensor_msgs/LaserScan", {"fields": "scan_time", "range_max": 1}, "range_max.*sectors"),
        ("std_msgs/Bool", {"event": {"initial": [0, 0]}}, "initial.*a sample has 1"),
        (None, {"communicator": "a:B", "shape": 3, "fields": ["a", "b"]}, "split evenly"),
    ],
)
def test_a_sensor_that_does_not_fit_its_type_is_refused_with_no_robot(type, sensor, complaint):
    with pytest.raises(ConfigError, match=complaint):
        decoder(type, **sensor)


def test_a_mistake_is_blamed_on_its_line(tmp_path):
    lines = ["dt: 0.1", "sensors:", "  imu:", "    topic: imu", "    type: sensor_msgs/Imu"]
    (file := tmp_path / "task.yaml").write_text(
        "\n".join([*lines, "    fields: [x]", f"actuators: {{b: {BASE}}}"])
    )
    with pytest.raises(ConfigError, match=r"task\.yaml, line 6"):
        make_decoder(load_config(file), "imu")


def requirement(type, field, equals):
    require = {"topic": "mode", "type": type, "field": field, "equals": equals}
    sensors = {"it": {"topic": "topic", "type": "std_msgs/Bool"}}
    return make_requirement(
        TaskConfig(dt=0.1, sensors=sensors, actuators={"base": BASE}, require=[require]), 0
    )


def test_a_requirement_reads_a_truth_value_a_number_or_a_string():
    assert requirement("std_msgs/Bool", "data", True)(serialize(Bool(data=True))) is True
    health = requirement("sensor_msgs/BatteryState", "power_supply_health", 1)
    assert health(serialize(BatteryState(voltage=nan, power_supply_health=2))) == 2
    mode = requirement("std_msgs/String", "data", "on")
    assert [mode(serialize(String(data=word))) for word in ("on", "no", "", "läuft")] == [
        "on",
        "no",
        "",
        "läuft",
    ]


def test_a_requirement_on_a_float32_can_be_met():
    assert (
        requirement("sensor_msgs/BatteryState", "voltage", 0.1)(serialize(BatteryState(voltage=0.1))) == 0.1
    )


@pytest.mark.parametrize(
    ("type", "field", "equals"),
    [
        ("std_msgs/Bool", "data", "yes"),
        ("std_msgs/Bool", "data", 2),
        ("std_msgs/UInt8", "data", 0.5),
        ("std_msgs/String", "data", 1),
        ("sensor_msgs/Joy", "axes", 1),
        ("sensor_msgs/Joy", "header", 1),
    ],
)
def test_a_requirement_that_can_never_hold_is_refused(type, field, equals):
    with pytest.raises(ConfigError, match="require"):
        requirement(type, field, equals)
