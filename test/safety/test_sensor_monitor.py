"""When a sensor's samples may be trusted, handed the time and the bytes."""

import math

import pytest
from builtin_interfaces.msg import Time
from hypothesis import given, settings
from hypothesis import strategies as st
from sensor_msgs.msg import JointState, LaserScan
from std_msgs.msg import Header

from rtrl_ros import ConfigError
from rtrl_ros.config import load_config
from rtrl_ros.core.clock import ns
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.ros.codec import make_decoder, serialize
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.safety.stamps import Stamps

BASE = {"topic": "cmd_vel", "type": "geometry_msgs/Twist", "fields": ["linear.x"], "low": -1, "high": 1}
NO_JOINTS = {"joints": [], "shape": 1}
EPOCH_S = 1000
"""Our ROS time when the step clock shows 0."""


class Sensor(SensorMonitor):
    def __init__(self, latched=False, use_sim_time=False, **keys):
        spec = {"topic": "s", "type": "sensor_msgs/JointState", "joints": ["a"]} | keys
        config = load_config(
            {"dt": 0.02, "use_sim_time": use_sim_time, "sensors": {"it": spec}, "actuators": {"base": BASE}}
        )
        decoder = make_decoder(config, "it")
        super().__init__(config, "it", decoder, make_buffer(config, "it", decoder.layout))
        self.name_publisher = bytes.decode
        self.subscribed(latched)

    def hear(self, at_s, stamp_s=0, by="/driver", message=None, **positions):
        positions = positions or {"a": 0.0}
        header = Header(stamp=Time(sec=ns(stamp_s) // 10**9, nanosec=ns(stamp_s) % 10**9))
        message = message or JointState(header=header, name=list(positions), position=positions.values())
        self.receive(serialize(message), ns(at_s), ns(EPOCH_S + at_s), by.encode())
        self.update_rates()

    def stream(self, start_s, end_s, stamp=lambda at_s: 0, **keys):
        """At 50 Hz. Returns when it first counted as silent, if it did."""
        silent_at_s = None
        for step in range(round(start_s * 50), round(end_s * 50)):
            self.hear(step / 50, stamp(step / 50), **keys)
            if silent_at_s is None and self.silence(ns(step / 50)):
                silent_at_s = step / 50
        return silent_at_s

    def age(self, at_s):
        return at_s - self.latest_ns / 1e9


def on_time(at_s):
    return EPOCH_S + at_s


@pytest.mark.parametrize("keys", [{}, NO_JOINTS])
def test_a_latched_stream_is_watched_however_it_began(keys):
    sensor = Sensor(latched=True, **keys)
    sensor.stream(1, 1.1)
    sensor.stream(3, 4)
    assert not sensor.silence(ns(4.2))
    assert "silent for 0.32 s" in sensor.silence(ns(4.3))


@pytest.mark.parametrize("history", [1, 10])
def test_what_a_dead_driver_has_latched_is_no_proof_of_life(history):
    sensor = Sensor(latched=True, **NO_JOINTS)
    sensor.require_fresh(ns(0.9))
    for index in range(history):
        sensor.hear(1 + index / 1000, 5 + index / 50)
    assert "state: true" in sensor.why_not_fresh(ns(9))


@pytest.mark.parametrize("keys", [{}, NO_JOINTS])
def test_a_state_holds_until_it_changes_unless_the_change_is_malformed(keys):
    sensor = Sensor(latched=True, state=True, **keys)
    assert "has sent nothing" in sensor.why_not_fresh(ns(0.5))
    for at_s, value in enumerate([1.0, math.nan, 2.0], 1):
        sensor.hear(at_s, 7, by=f"/node{at_s}", a=value)
        sensor.require_fresh(ns(at_s + 0.5))
        problem = sensor.why_not_fresh(ns(at_s + 0.5))
        assert "malformed" in problem if math.isnan(value) else not problem
    assert not sensor.silence(ns(100))


@pytest.mark.parametrize("keys", [{"timeout": 1}, {"window": 2}])
def test_a_state_has_no_timeout_and_no_window(keys):
    with pytest.raises(ConfigError, match="a state"):
        Sensor(state=True, **keys)


@pytest.mark.parametrize(
    ("stamp", "silent_at_s"),
    [
        (lambda t: on_time(2), 2.26),
        (lambda t: on_time(2) + 1e-6 * (round(t * 50) % 3), 2.26),
        (lambda t: on_time(2 + (t - 2) / 2), 2.52),
        (lambda t: on_time(2 + (t - 2) * 0.9), 4.56),
        (lambda t: on_time(2 - (t - 2)), 2.26),
        (lambda t: on_time(2 + (t - 2) % 0.2), 2.62),
    ],
    ids=["still", "trembling", "half speed", "a little slow", "backwards", "a loop"],
)
def test_samples_are_as_old_as_their_stamps_show(stamp, silent_at_s):
    sensor = Sensor()
    assert sensor.stream(1, 2, on_time) is None
    assert sensor.stream(2, 5, stamp) == pytest.approx(silent_at_s, abs=0.05)
    assert sensor.age(5) > 0.25 and sensor.is_old(ns(5))
    assert "stamps stand still or have fallen behind" in sensor.silence(ns(5))


def test_the_age_is_that_of_the_measurement():
    sensor = Sensor()
    sensor.stream(1, 2, on_time)
    sensor.hear(2.2, on_time(2))
    assert sensor.age(2.21) == pytest.approx(0.21, abs=0.001)
    sensor.hear(2.22, on_time(2.22))
    assert sensor.age(2.23) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("stamp", "offset_s"),
    [
        (lambda t: 0, None),
        (lambda t: on_time(t) - 5, -5),
        (lambda t: on_time(t) + 5, 5),
        (lambda t: on_time(t * 0.999), -0.004),
        (lambda t: on_time(t) - 60 * (t > 2), -60),
        (lambda t: on_time(t) + 60 * (t > 2), 60),
        (lambda t: on_time(t) + 60 * (t == 2), 0),
    ],
    ids=["no stamps", "behind", "ahead", "drifting", "set back", "set forward", "one glitch"],
)
def test_clocks_need_not_agree(stamp, offset_s):
    sensor = Sensor()
    assert sensor.stream(1, 4, stamp) is None
    assert sensor.age(4) == pytest.approx(0.02) and not sensor.is_old(ns(4))
    assert sensor.clock_offset_ns == (offset_s and pytest.approx(ns(offset_s), abs=ns(0.001)))


def test_a_late_clock_topic_leaves_no_lag():
    sensor = Sensor(use_sim_time=True)
    for step in range(50, 100):
        sensor.hear(1, on_time(step / 50))
    assert sensor.stream(2, 3, on_time) is None


@pytest.mark.parametrize("keys", [{}, {"timeout": 10}])
def test_no_episode_begins_on_stamps_that_stand_still_unless_the_file_disowns_them(keys):
    for stamps in (True, False):
        sensor = Sensor(stamps=stamps, **keys)
        sensor.stream(1, 2, lambda _: 5)
        problem = sensor.why_not_fresh(ns(2))
        assert "stamps: false" in problem if stamps else not problem


def test_a_reset_does_not_forgive_a_delay_that_has_stayed():
    sensor = Sensor()
    sensor.stream(1, 2, on_time)
    sensor.forget_rates()
    sensor.require_fresh(ns(3))
    for start_s in (3, 4, 5):
        sensor.stream(start_s, start_s + 0.1, lambda t: on_time(t - 1))
        assert sensor.why_not_fresh(ns(start_s + 0.1))
        sensor.stream(start_s + 0.1, start_s + 1, lambda t: on_time(t - 1))
    assert "fallen behind, by 0.99 s" in sensor.why_not_fresh(ns(6))
    sensor.hear(6, on_time(6))
    assert not sensor.why_not_fresh(ns(6))


@pytest.mark.parametrize(
    ("stamp", "ready_at_s"), [(lambda t: t - 1, 5), (lambda t: 2, None), (lambda t: 1 + t / 3, None)]
)
def test_a_reset_accepts_a_clock_of_the_sensors_own_that_has_paused_and_runs_again(stamp, ready_at_s):
    sensor = Sensor()
    sensor.stream(1, 2, lambda t: t)
    sensor.require_fresh(ns(3))
    for at_s in (step / 50 for step in range(151, 500)):
        sensor.hear(at_s, stamp(at_s))
        if not sensor.why_not_fresh(ns(at_s)):
            assert at_s == pytest.approx(ready_at_s, abs=0.1) and sensor.age(at_s) < 0.01
            return
    assert ready_at_s is None


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.integers(0, ns(1)), min_size=1), st.integers(1, ns(1e6)))
def test_a_lag_is_never_more_than_the_true_delay_whatever_the_clock(delays_ns, epoch_ns):
    stamps, arrival_ns, quickest_ns = Stamps(), 0, math.inf
    for index, delay_ns in enumerate(delays_ns):
        sent_ns = index * ns(0.02)
        arrival_ns = max(arrival_ns, sent_ns + delay_ns)
        quickest_ns = min(quickest_ns, arrival_ns - sent_ns)
        extra_ns = arrival_ns - sent_ns - quickest_ns
        assert extra_ns - sent_ns // 500 <= stamps.lag_ns(epoch_ns + sent_ns, arrival_ns) <= extra_ns


def test_a_fresh_gripper_does_not_hide_an_arm_whose_stamps_stand_still():
    sensor = Sensor(joints=["a", "grip"])
    for step in range(50, 120):
        sensor.hear(step / 50, on_time(min(step / 50, 2)), a=0.0)
        sensor.hear(step / 50, 7 + step / 50, by="/gripper", grip=0.0)
        assert step == 50 or sensor.is_old(ns(step / 50)) == (step > 103) or step == 103
    assert sensor.silence(ns(2.4)).startswith("a of sensor 'it'") and not sensor.problem


@pytest.mark.parametrize(
    ("keys", "first", "second", "what"),
    [
        ({"joints": ["a", "b"]}, {"a": 1, "b": 1}, {"a": 9, "b": 9}, "a, b"),
        ({"joints": ["a", "b"]}, {"a": 1, "b": 1}, {"b": 9, "c": 9}, "b"),
        (NO_JOINTS, {"a": 1}, {"a": 9}, "it"),
    ],
)
def test_a_second_publisher_is_named_with_the_first_and_never_observed(keys, first, second, what):
    sensor = Sensor(**keys)
    sensor.stream(1, 2, **first)
    sensor.hear(1.99, by="/impostor", **second)
    assert f"/driver and /impostor both send {what}." in sensor.problem
    assert sensor.buffer.read()[0].max() == 1 and sensor.is_old(ns(1.99))
    sensor.require_fresh(ns(2))
    sensor.stream(2, 2.2, **first)
    assert "two publishers" in sensor.why_not_fresh(ns(2.2))
    sensor.stream(2.2, 3, **first)
    assert not sensor.why_not_fresh(ns(3))


@pytest.mark.parametrize(("name", "by_s"), [("/late", 2.12), ("", 2.44)])
def test_the_fault_waits_a_moment_for_a_new_publishers_name(name, by_s):
    sensor, names = Sensor(), {b"/driver": "/driver", b"new": ""}
    sensor.name_publisher = names.get
    sensor.stream(1, 2)
    sensor.hear(1.99, by="new", a=9.0)
    sensor.stream(2, 2.1)
    assert not sensor.problem and sensor.buffer.read(20)[0].max() == 0
    names[b"new"] = name
    sensor.stream(2.1, by_s)
    assert f"/driver and {name or 'a node of unknown name'}" in sensor.problem


def test_a_driver_that_has_restarted_takes_over_and_is_watched_from_its_first_message():
    sensor = Sensor()
    sensor.stream(1, 2, on_time)
    sensor.hear(3, 0.5, by="/successor")
    assert not sensor.problem and sensor.age(3) == 0
    assert sensor.silence(ns(4))


def test_a_missing_joint_is_named_beside_those_that_arrive():
    sensor = Sensor(joints=["elbow", "wrist"])
    sensor.stream(1, 1.1, elbow=0.0, wrist_joint=0.0)
    sensor.stream(1.1, 1.2, by="/base", wheel=0.0)
    assert sensor.why_not_fresh(ns(1.2)).endswith(
        "lack the joints wrist. They have: elbow, wrist_joint, wheel"
    )


def test_a_scan_of_zeros_gives_no_sample_and_the_silence_says_why():
    def scan(distance):
        return LaserScan(angle_max=1.0, angle_increment=1.0, range_max=12.0, ranges=[distance] * 2)

    sensor = Sensor(type="sensor_msgs/LaserScan", **NO_JOINTS)
    sensor.stream(1, 2, message=scan(3.0))
    assert sensor.stream(2, 3, message=scan(0.0)) == 2.24
    assert sensor.buffer.read()[0].tolist() == [[3]]
    sensor.require_fresh(ns(3))
    assert "is blind" in sensor.silence(ns(3)) and "is blind" in sensor.why_not_fresh(ns(3))
