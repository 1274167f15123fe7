"""Limits, bounds, health and the watchdog, handed the time and the bytes."""

import math

import pytest
from hand_robot import BOUNDS, HOLD, TAKEOVER, robot, task
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from rtrl_ros import ConfigError, RobotFault
from rtrl_ros.core.clock import ns
from rtrl_ros.ros.codec import command_encoders
from rtrl_ros.safety.latch import Latches, covers


def reach(sample):
    return sample.position.sum()


@given(st.lists(st.tuples(st.floats(), st.floats(), st.floats(0, 0.1)), max_size=30))
def test_nothing_outside_the_limits_is_ever_sent(commands):
    r, now_s = robot(actuator={"max_rate": [5, 10]}), 1.0
    for a, b, pause_s in commands:
        now_s += pause_s
        before = list(r.actuator.sent)
        r.supervisor.command([a, b], ns(now_s))
        x, y = r.actuator.sent
        if math.isfinite(a) and math.isfinite(b):
            assert abs(x) <= 1 and abs(y) <= 2
            assert abs(x - before[0]) <= 0.1 + 1e-12 and abs(y - before[1]) <= 0.2 + 1e-12
        else:
            assert (x, y) == (0, 0)


def test_max_rate_is_whole_despite_jitter_and_holds_against_rapid_commands():
    r = robot(actuator={"max_rate": 1.0})
    for at_s in (1, 1.022, 1.038, 1.061, 1.079):
        r.supervisor.command([1, 1], ns(at_s))
    assert [values[0] for values in r.sent] == pytest.approx([0.02, 0.04, 0.06, 0.08, 0.1])
    for index in range(100):
        r.supervisor.command([1, 1], ns(1.08 + index * 0.001))
    assert r.sent[-1][0] == pytest.approx(0.2, abs=0.011)
    r.supervisor.stop_agent(ns(2))
    assert r.sent[-1] == [0, 0]


def test_hold_stops_where_the_robot_is_and_starts_from_there():
    r = robot(actuator=HOLD)
    r.sense(1, a=0.5, b=-0.5)
    r.supervisor.command([1, 1], ns(1))
    r.sense(1.01, a=0.51, b=-0.49)
    r.supervisor.stop_agent(ns(1.01))
    r.sense(5, a=0.0, b=0.0)
    r.supervisor.command([1, -1], ns(5))
    assert r.sent == [pytest.approx(values) for values in ([0.52, -0.48], [0.51, -0.49], [0.02, -0.02])]


@pytest.mark.parametrize("still_talking", [{}, {"b": 0.0}])
def test_hold_keeps_the_last_command_if_the_measurement_is_old(still_talking):
    r = robot(actuator=HOLD)
    for at_s in (0.99, 1):
        r.sense(at_s, a=0.0)
        r.sense(at_s, b=0.0)
    for at_s in (1 + step * 0.02 for step in range(15)):
        r.sense(at_s, **still_talking)
        r.supervisor.command([1, 1], ns(at_s))
    r.supervisor.stop_all(ns(1.3))
    assert r.sent[-1] == pytest.approx([0.3, 0.3])


def test_hold_needs_as_many_values_as_the_actuator():
    with pytest.raises(ConfigError, match=r"arm\.position has 1 values, but low has 2"):
        robot({"joints": ["a"]}, HOLD)


def test_discrete_values_take_the_nearest():
    r = robot(actuator={"values": [-1, 0.25, 1]})
    r.supervisor.command([-0.1, 7], 0)
    assert r.sent == [[0.25, 1]]


def test_the_first_action_arms_the_watchdog_and_rest_disarms_it():
    r = robot()
    r.supervisor.check_deadlines(ns(100))
    r.supervisor.command([1, 1], ns(100))
    r.supervisor.check_deadlines(ns(100.099))
    assert (r.sent, r.supervisor.stalled) == ([[1, 1]], False)
    r.supervisor.check_deadlines(ns(100.1))
    assert (r.sent, r.supervisor.stalled) == ([[1, 1], [0, 0]], True)
    r.supervisor.end_step()
    r.supervisor.command([1, 1], ns(101))
    r.supervisor.stop_agent(ns(101))
    assert r.supervisor.stalled  # the step after a pause is marked
    r.supervisor.end_step()
    r.supervisor.check_deadlines(ns(200))
    assert not r.supervisor.stalled


def test_a_gripper_that_has_no_stop_does_not_shorten_the_arms_timeout():
    gripper = {"topic": "g", "type": "std_msgs/Bool", "values": [0, 1], "stop": "keep"}
    r = robot(actuator={"timeout": 2}, gripper=gripper)
    r.supervisor.command([1, 1, 1], 0)
    assert r.supervisor.next_deadline_ns == ns(2)


def test_one_sample_out_of_bounds_stops_and_the_step_keeps_its_action():
    r = robot(BOUNDS)
    r.supervisor.command([1, 1], 0)
    r.sense(1, a=0.0, b=1.01)
    r.sense(1, a=0.0, b=0.0)
    snapshot = r.supervisor.snapshot(0, 0)
    assert (snapshot.breach, snapshot.applied) == ("arm.position[1] is 1.01, outside [-1, 1]", [1, 1])
    r.supervisor.command([1, 1], 0)
    assert r.sent == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("path", "breached"),
    [([1.2, 1.22, 1.1, 1.0, 1.01, 0.9], False), ([1.25], True), ([1.1, 1.0, 1.1], True), ([0.0, -1.1], True)],
)
def test_a_reset_may_drive_back_in_but_not_further_out(path, breached):
    r = robot(BOUNDS)
    r.sense(1, a=1.2, b=0.0)
    assert r.reset(1)
    with pytest.raises(RobotFault, match="after the reset"):
        r.supervisor.begin_episode(ns(1))
    for position in path:
        r.sense(1, a=position, b=0.0)
    assert bool(r.supervisor.breach) == breached


@pytest.mark.parametrize(("other", "breached"), [(1.01, False), (1.05, True)])
def test_a_value_at_the_edge_has_the_margin_too_while_another_comes_back(other, breached):
    r = robot(BOUNDS)
    r.sense(1, a=1.2, b=0.99)
    r.reset(1)
    r.sense(1, a=1.1, b=other)
    assert bool(r.supervisor.breach) == breached


def test_a_bounds_function_that_raises_is_a_fault_that_names_it():
    r = robot({"bounds": {"reach": {"function": "math:sqrt", "high": 1}}})
    r.sense(1, a=0.0, b=0.0)
    assert "the function of arm.reach failed: TypeError" in str(r.supervisor.fault)


def test_a_bound_on_a_function():
    r = robot({"bounds": {"reach": {"function": "test_safety:reach", "high": 1}}})
    r.sense(1, a=0.5, b=0.4)
    assert not r.supervisor.breach
    r.sense(1, a=0.7, b=0.4)
    assert r.supervisor.breach.startswith("arm.reach[0] is 1.1")


@pytest.mark.parametrize(("silent", "talking"), [("a", "b"), ("b", "a")])
def test_each_part_of_a_shared_topic_has_its_own_silence(silent, talking):
    r, periods = robot(), {"a": 8, "b": 400}
    for ms in range(4000):
        for joint in periods if ms < 2001 else [talking]:
            if ms % periods[joint] == 0:
                r.sense(ms / 1e3, **{joint: 0.0})
        r.supervisor.check_silence(ns(ms / 1e3))
        if r.supervisor.suspensions:
            break
    assert r.monitor.silence(ns(ms / 1e3)).startswith(f"{silent} of sensor 'arm' (s): silent")
    assert ms == pytest.approx({"a": 2250, "b": 3200}[silent], abs=2)


@pytest.mark.parametrize(
    ("timeout", "gap_s", "is_fault"), [(None, 0.4, False), (None, 0.8, True), (0.25, 0.4, True)]
)
def test_a_short_silence_stops_the_robot_and_only_a_long_one_is_a_fault(timeout, gap_s, is_fault):
    r = robot({"timeout": timeout}, {"timeout": 60})
    for at_s in (0.99, 1):
        r.sense(at_s, a=0.0, b=0.0)
    for at_s in (1.2, 1.3, 1 + gap_s):
        r.supervisor.check_silence(ns(at_s))
        r.supervisor.command([1, 1], ns(at_s))
    assert r.sent == [[1, 1], [0, 0]]
    r.sense(1 + gap_s, a=0.0, b=0.0)
    r.supervisor.check_silence(ns(1 + gap_s))
    r.supervisor.command([1, 1], ns(1 + gap_s))
    assert (r.supervisor.fault is not None, r.sent[-1] == [0, 0]) == (is_fault, is_fault)
    assert is_fault or r.supervisor.stalled


def test_a_person_wins_under_the_same_limits_until_they_fall_silent():
    r = robot(actuator={"takeover": {"topic": "joy", "timeout": 0.25}})
    r.supervisor.take_over(r.actuator, [5, -5], ns(1))
    r.supervisor.command([0.5, 0.5], ns(1.01))
    r.supervisor.check_deadlines(ns(1.2))  # the agent's watchdog does not stop a person
    assert r.sent == [[1, -2], [1, -2]]
    assert r.supervisor.snapshot(0, 0).takeover
    r.supervisor.check_deadlines(ns(1.25))
    assert r.supervisor.snapshot(0, 0).applied == [0, 0]
    r.supervisor.end_step()
    r.supervisor.command([0.5, 0.5], ns(1.3))
    assert r.sent[2:] == [[0, 0], [0.5, 0.5]]
    assert not r.supervisor.snapshot(0, 0).takeover
    r.supervisor.fail(RobotFault("any"), ns(2))
    r.supervisor.take_over(r.actuator, [1, 1], ns(2))
    assert r.sent[-1] == [0, 0]


def test_a_person_keeps_control_across_a_reset_but_no_command_outlasts_its_stop():
    r = robot(actuator={"takeover": {"topic": "joy", "timeout": 0.25}})
    r.supervisor.take_over(r.actuator, [1, 0], ns(1))
    r.supervisor.disconnect(ns(1.01))
    r.supervisor.take_over(r.actuator, [1, 0], ns(1.2))
    r.supervisor.begin_reset(ns(1.2))
    r.supervisor.check_deadlines(ns(1.4))
    r.supervisor.command([0.5, 0.5], ns(1.4))
    assert r.sent == [[1, 0], [0, 0]] and r.supervisor.snapshot(0, 0).takeover
    r.supervisor.check_deadlines(ns(1.45))
    r.supervisor.command([0.5, 0.5], ns(1.45))
    assert r.sent[2:] == [[0.5, 0.5]]


def test_a_latch_covers_whole_names_below_it():
    assert covers("/", "/a/b") and covers("/a", "/a/b") and covers("/a/b", "/a/b") and covers("/", "Servo {}")
    assert not covers("/a", "/ab/c") and not covers("/a/b", "/a")


def test_a_ramp_from_a_stop_outside_the_limits_stays_inside_them():
    r = robot(actuator={"low": [-2.7, -1], "high": [-0.8, 1], "max_rate": 2, "stop": [0, 0]})
    r.supervisor.command([-2, 1], ns(1))
    assert r.sent == [[-0.8, 0.04]]


@pytest.mark.parametrize(
    ("actuator", "message"),
    [
        ({"type": "trajectory_msgs/JointTrajectory", "joints": ["a", "b"], "fields": ["positions"]}, "throw"),
        ({"type": "sensor_msgs/JointState", "joints": ["a", "b"], "fields": ["position"]}, "throw"),
        ({"topic": "forward_position_controller/commands"}, "throw"),
        (
            {
                "type": "sensor_msgs/JointState",
                "joints": ["a", "b"],
                "fields": ["effort"],
                "constants": {"velocity": [0, 1]},
            },
            "this velocity too",
        ),
        ({"low": [-1, 0.5]}, r"zero is outside \[0.5, 2\]"),
    ],
)
def test_a_stop_of_zero_that_would_move_the_robot_is_refused_unless_it_is_spelt_out(actuator, message):
    with pytest.raises(ConfigError, match=message):
        robot(actuator=actuator)
    assert robot(actuator=actuator | {"stop": [0, 0]}).actuator.neutral == [0, 0]


def test_a_device_that_streams_zeros_takes_nothing_over_but_a_zero_after_a_command_counts():
    r = robot(actuator=TAKEOVER)
    for step in range(50):
        r.supervisor.take_over(r.actuator, [0.7, 0] if step == 10 else [0, 0], ns(step / 50))
        r.supervisor.check_deadlines(ns(step / 50))
        r.supervisor.command([1, 1], ns(step / 50))
        expected = [0.7, 0] if step == 10 else [0, 0] if 10 < step < 24 else [1, 1]
        assert (r.sent[-1], r.supervisor.snapshot(0, 0).takeover) == (expected, expected != [1, 1])
        r.supervisor.end_step()


@pytest.mark.parametrize("with_reset", [False, True])
def test_a_person_can_drive_back_in_but_not_further_out(with_reset):
    r, position = robot(BOUNDS, TAKEOVER), 0.9
    for step in range(300):
        at_s = 1 + step / 50
        if with_reset and step == 100:
            r.reset(at_s)
        r.supervisor.take_over(r.actuator, [1, 0] if step < 200 else [-0.2, 0], ns(at_s))
        position += r.sent[-1][0] / 50
        r.sense(at_s, a=position, b=0.0)
        assert position < 1.03
    assert position < 0.7


def test_the_way_out_of_an_earlier_episode_does_not_bar_the_way_back_in():
    r = robot(BOUNDS, TAKEOVER)
    for at_s, side in ((1, 1.0), (2, -1.0)):
        r.sense(at_s, a=0.0, b=0.0)
        r.reset(at_s)
        r.supervisor.begin_episode(ns(at_s))
        r.supervisor.command([side, 0], ns(at_s))
        r.sense(at_s, a=1.1 * side, b=0.0)
    r.supervisor.take_over(r.actuator, [0.5, 0], ns(3))
    assert r.sent[-1] == [0.5, 0]


def test_a_release_frees_one_robot_from_a_wide_stop_until_it_is_pressed_again(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    latches = Latches(0)
    latches.engage(["/", "/left/c"])
    latches.release_only(["/left/c"], ["/left/c", "/left"])
    assert (latches.covering(["/left/c", "/left"]), latches.covering(["/right/c"])) == ([], ["/"])
    latches.engage(["/"])
    assert latches.covering(["/left/c"]) == ["/"]


def test_a_robot_that_falls_is_kept_up_until_the_first_action_and_needs_a_reset_after_any_stop():
    r = robot(actuator={"falls": {"keep_for": 1}})

    def stand_up_and_wait(at_s, seconds):
        r.reset(at_s)
        r.supervisor.command([0.5, 0.5], ns(at_s))
        r.supervisor.end_reset(ns(at_s))
        r.supervisor.begin_episode(ns(at_s))
        r.sent.clear()
        while r.supervisor.next_deadline_ns <= ns(at_s + seconds):
            r.supervisor.check_deadlines(r.supervisor.next_deadline_ns)

    stand_up_and_wait(1, 0.9)
    r.supervisor.command([1, 1], ns(1.9))
    assert r.sent == [[0.5, 0.5]] * 45 + [[1, 1]] and not r.supervisor.stalled
    r.supervisor.check_deadlines(ns(2.1))
    r.supervisor.command([1, 1], ns(2.2))
    assert r.sent[-1] == [0, 0] and "call reset()" in str(r.supervisor.fault)

    stand_up_and_wait(3, 5)
    r.supervisor.command([1, 1], ns(8))
    assert r.sent == [[0.5, 0.5]] * 49 + [[0, 0]] and r.supervisor.fault


@pytest.mark.parametrize("keys", [{"max_rate": [5, 10]}, {"max_rate": [5, 10], **HOLD}, {}])
def test_warming_an_actuator_up_changes_nothing_that_is_sent(keys):
    warmed, cold = robot(actuator=keys), robot(actuator=keys)
    for step in range(1, 4):
        warmed.actuator.warm_up()
        for r in warmed, cold:
            r.sense(0.02 * step, a=0.01 * step, b=0.0)
            r.supervisor.command([1, -2], ns(0.02 * step))
    assert warmed.sent == cold.sent and len(cold.sent) == 3


def checksum(message):
    message.header.frame_id = f"{sum(message.position) + sum(message.effort):g}"


def test_a_stop_may_have_other_gains_and_a_function_finishes_each_message():
    legs = {"type": "sensor_msgs/JointState", "joints": ["a", "b"], "fields": ["position"], **HOLD}
    legs |= {"constants": {"effort": [40, 40]}, "falls": {"stop_constants": {"effort": [2, 2]}}}
    encoders = command_encoders(task(actuator=legs | {"finish": "test_safety:checksum"}), "arm")
    command, stop = (deserialize_message(encode([0.5, 1], 0), JointState) for encode in encoders)
    assert (list(command.effort), command.header.frame_id) == ([40, 40], "81.5")
    assert (list(stop.position), list(stop.effort), stop.header.frame_id) == ([0.5, 1], [2, 2], "5.5")
    with pytest.raises(ConfigError, match="failed on a stop: TypeError"):
        robot(actuator=legs | {"finish": "math:sqrt"})
