"""What a task file's actuators send, as rclpy reads it."""

import pytest
from geometry_msgs.msg import Twist, Vector3
from numpy import nan
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool
from test_msgs.action import Fibonacci

from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.codec import Malformed, interface_class, make_encoder, serialize

STAMP_NS = 12_000_000_034


def encoder(type, count, kind="topic", **actuator):
    limits = {"low": [0] * count, "high": [1] * count, "stop": [0] * count}
    where = {kind: "target", "type": type} if type else {"communicator": "servo:Servo"}
    sensors = {"it": {"topic": "topic", "type": "std_msgs/Bool"}}
    return make_encoder(
        TaskConfig(dt=0.04, sensors=sensors, actuators={"it": where | limits | actuator}), "it"
    )


def sent(type, values, **actuator):
    """The message that a driver gets. It must have no tail, and read back as the same values."""
    commands = encoder(type, len(values), **actuator)
    payload = commands.encode(values, STAMP_NS)
    message = deserialize_message(payload, interface_class(type.replace("/", "/msg/")))
    assert payload == serialize(message)
    assert commands.message(values, STAMP_NS) == message
    assert commands.decode(payload) == pytest.approx(values, abs=0.5)
    return message


def test_an_array_takes_all_the_values():
    assert sent("std_msgs/Float64MultiArray", [0.1, 0.2]) == Float64MultiArray(data=[0.1, 0.2])
    assert sent("std_msgs/Float64MultiArray", [0.1, 0.2], joints=["a", "b"]).data.tolist() == [0.1, 0.2]
    assert encoder(None, 2, fields=["torque"]).encode([1, 2], 0) == serialize(Float64MultiArray(data=[1, 2]))


def test_twists_take_the_same_fields_and_the_stamped_one_carries_the_time():
    twist, fields = Twist(linear=Vector3(x=0.25), angular=Vector3(z=1.0)), ["angular.z", "linear.x"]
    assert sent("geometry_msgs/Twist", [1, 0.25], fields=fields) == twist
    stamped = sent(
        "geometry_msgs/TwistStamped", [1, 0.25], fields=fields, constants={"header.frame_id": "base"}
    )
    assert (stamped.twist, stamped.header.frame_id) == (twist, "base")
    assert (stamped.header.stamp.sec, stamped.header.stamp.nanosec) == (12, 34)


@pytest.mark.parametrize(
    ("type", "constants"),
    [
        ("geometry_msgs/Twist", {"linear.x": 0.2}),
        ("geometry_msgs/TwistStamped", {"linear.x": 0.2}),
        ("geometry_msgs/TwistStamped", {"twist": {"linear": {"y": -1}}}),
    ],
)
def test_a_constant_velocity_is_refused_since_a_stop_would_carry_it(type, constants):
    with pytest.raises(ConfigError, match="a stop would send this velocity"):
        encoder(type, 1, fields="angular.z", constants=constants)
    assert sent(type, [1], fields="angular.z", constants={"linear.x": 0})


def test_a_constant_stamp_is_kept():
    for constants in {"header.stamp": 1.5}, {"header": {"stamp": {"sec": 1, "nanosec": 500_000_000}}}:
        stamp = sent("geometry_msgs/TwistStamped", [1], fields="linear.x", constants=constants).header.stamp
        assert (stamp.sec, stamp.nanosec) == (1, 500_000_000)


def test_a_joint_state_goes_field_by_field():
    message = sent("sensor_msgs/JointState", [1, 2, 3, 4], joints=["a", "b"], fields=["effort", "position"])
    assert (message.name, list(message.effort), list(message.position)) == (["a", "b"], [1, 2], [3, 4])
    assert (list(message.velocity), message.header.stamp.sec) == ([], 12)


@pytest.mark.parametrize(
    ("given", "due"), [({}, (0, 40_000_000)), ({"time_from_start": 1.25}, (1, 250_000_000))]
)
def test_a_trajectory_is_one_point_that_starts_now(given, due):
    message = sent("trajectory_msgs/JointTrajectory", [1, 2], joints=["a", "b"], **given)
    (point,) = message.points
    assert (message.joint_names, list(point.positions), list(point.velocities)) == (["a", "b"], [1, 2], [])
    assert (point.time_from_start.sec, point.time_from_start.nanosec) == due
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == (0, 0)


def test_whole_fields_are_rounded():
    fields = ["bool_value", "byte_value", "int8_value", "uint64_value", "float32_value"]
    message = sent("test_msgs/BasicTypes", [0.4, 2.6, -1.7, 9.2, 0.5], fields=fields)
    assert [getattr(message, field) for field in fields] == [False, b"\3", -2, 9, 0.5]


def test_arrays_grow_to_hold_paths_and_constants():
    constants = {"layout.dim": [{"label": "rows", "size": 1}], "data": [7, 8], "layout.dim[1].label": "b"}
    message = sent("std_msgs/Int16MultiArray", [1, 2], fields=["data[3]", "data.0"], constants=constants)
    assert (list(message.data), [dim.label for dim in message.layout.dim]) == ([2, 8, 0, 1], ["rows", "b"])
    poses = sent("geometry_msgs/PoseArray", [1, 2, 3], fields="poses.position.y").poses
    assert [(pose.position.y, pose.orientation.w) for pose in poses] == [(1, 1), (2, 1), (3, 1)]


def test_constants_fill_every_kind_of_array():
    constants = {
        "bool_values": [True, 0, 1],
        "byte_values[1]": 5,
        "float64_values[2]": 2,
        "string_values.0": "s",
    }
    message = sent("test_msgs/Arrays", [1, 2, 3], fields="int8_values", constants=constants)
    assert (message.bool_values, message.byte_values[1]) == ([True, False, True], b"\5")
    assert (message.float64_values[2], message.string_values[0]) == (2, "s")


def test_a_service_gets_its_request_and_an_action_its_goal():
    assert encoder("std_srvs/SetBool", 1, "service").message([0.9], 0) == SetBool.Request(data=True)
    assert encoder("test_msgs/Fibonacci", 1, "action", fields="order").message([3], 0) == Fibonacci.Goal(
        order=3
    )


def test_a_persons_command_is_read_by_joint_name_and_validated():
    arm = encoder("sensor_msgs/JointState", 2, joints=["a", "b"], fields="velocity")
    assert arm.decode(serialize(JointState(name=["x", "b", "a"], velocity=[nan, 2, 1]))) == (1, 2)
    with pytest.raises(Malformed, match="lacks the joint 'b'"):
        arm.decode(serialize(JointState(name=["a"], velocity=[1])))
    with pytest.raises(Malformed, match="'velocity' of joint 'a' is nan"):
        arm.decode(serialize(JointState(name=["a", "b"], velocity=[nan, 1])))
    with pytest.raises(Malformed, match="has 3 values, but should have 2"):
        encoder("std_msgs/Float64MultiArray", 2).decode(serialize(Float64MultiArray(data=[1, 2, 3])))


@pytest.mark.parametrize(
    ("type", "count", "actuator", "complaint"),
    [
        ("geometry_msgs/Twist", 2, {}, "needs fields.*linear, angular"),
        ("geometry_msgs/Twist", 2, {"fields": "linear"}, "low.*gives 2 values.*hold 3"),
        ("geometry_msgs/Twist", 4, {"fields": ["linear", "linear.x"]}, "overlap"),
        ("geometry_msgs/Twist", 1, {"fields": "linear.x", "time_from_start": 1}, "goes with a trajectory"),
        ("sensor_msgs/JointState", 2, {"fields": "velocity"}, "needs joints"),
        ("sensor_msgs/JointState", 1, {"joints": "a", "stop": "zero"}, "zero would be a position"),
        ("sensor_msgs/JointState", 1, {"joints": "a", "constants": {"name": ["b"]}}, "already set"),
        ("trajectory_msgs/JointTrajectory", 3, {"joints": ["a", "b"]}, "2 joints hold 2"),
        ("std_msgs/Float64MultiArray", 3, {"joints": ["a", "b"]}, "3 values for 2 joints"),
        ("std_msgs/UInt8", 1, {"high": 256}, "high.*uint8"),
        ("std_msgs/UInt8", 1, {"stop": [-1]}, "stop.*uint8"),
        ("std_msgs/UInt8", 1, {"high": 2.6}, "would be sent as 3"),
        ("std_msgs/Bool", 1, {"low": -1}, "low.*bool"),
        ("std_msgs/Float32", 1, {"high": 1e39}, "float32"),
        ("test_msgs/BoundedSequences", 4, {"fields": "int8_values"}, "at most 3"),
    ],
)
def test_an_actuator_that_does_not_fit_its_type_is_refused(type, count, actuator, complaint):
    with pytest.raises(ConfigError, match=complaint):
        encoder(type, count, **actuator)


@pytest.mark.parametrize(
    "constants",
    [
        {"string_values[0]": 1},
        {"string_values[0]": "\ud800"},
        {"int8_values[0]": "one"},
        {"int8_values[0]": 0.5},
        {"int8_values[0]": 128},
        {"float32_values[0]": 1e39},
        {"int8_values[0]": None},
        {"int8_values": [1, 2]},
        {"int8_values": 1},
        {"basic_types_values.int8_value": 1},
        {"basic_types_values[0]": 1},
        {"basic_types_values[0]": {"int9_value": 1}},
    ],
)
def test_a_constant_of_the_wrong_kind_is_refused_before_rclpy_aborts_on_it(constants):
    with pytest.raises(ConfigError, match="constants"):
        encoder("test_msgs/Arrays", 1, fields="alignment_check", constants=constants)
