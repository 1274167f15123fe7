"""What the agent sees of a robot that is not healthy, and that the robot is stopped first."""

import itertools
import os
import sys
import threading
import time

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import TwistStamped
from rclpy.action import ActionServer
from rig import BEST_EFFORT, LATCHED, RELIABLE, Arm, Rig, wait_for
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Bool, Float64, Float64MultiArray, String
from std_srvs.srv import Trigger
from test_msgs.action import Fibonacci
from test_msgs.srv import BasicTypes

from rtrl_ros import ConfigError, EmergencyStop, RobotFault, Task
from rtrl_ros.safety.latch import Latches

GO = [0.5, 0.25]
TWIST = {"topic": "cmd_vel", "fields": ["linear.x"], "low": [-1], "high": [1], "timeout": 60}


def step_until_fault(env, match, kind=RobotFault, action=GO):
    with pytest.raises(kind, match=match):
        wait_for(lambda: not env.step(action))


def step_until(env, condition, action=GO):
    return wait_for(lambda: condition(*(step := env.step(action))) and step)


@pytest.mark.parametrize("qos", [BEST_EFFORT, RELIABLE, LATCHED], ids=["best-effort", "reliable", "latched"])
def test_any_qos_is_heard_and_silence_is_a_fault_that_a_reset_mends(closing, make, qos):
    arm = closing(Arm(qos=qos))
    env = make(arm.task({"timeout": None}))
    env.reset()
    step_until(env, lambda *_: arm.moves())
    arm.joints.silent = True
    step_until_fault(env, r"sensor 'arm' \(/rig\w+/joint_states\): silent")
    arm.wait_until_stopped()
    with pytest.raises(RobotFault, match="silent"):
        env.step(GO)
    arm.joints.silent = False
    env.reset()
    assert env.sense()[0][0] >= 0


def test_a_step_waits_out_a_short_silence_with_the_robot_stopped(closing, make):
    arm = closing(Arm())
    now_ms = [0]

    def tick(_):
        """The robot's own clock, which gets no further into the silence than 0.4 s however slow we are."""
        is_held = arm.joints.silent and now_ms[0] >= silent_from_ms + 400
        now_ms[0] += 1 if is_held else 5
        return Clock(clock=Time(sec=now_ms[0] // 1000, nanosec=now_ms[0] % 1000 * 10**6))

    def fall_silent():
        wait_for(lambda: not any(arm.velocity))
        arm.joints.silent = False

    arm.stream("/clock", Clock, tick, 50)
    env = make(arm.task({"timeout": None}, use_sim_time=True))
    env.reset()
    step_until(env, lambda *_: arm.velocity == GO)
    silent_from_ms, arm.joints.silent = now_ms[0], True
    threading.Thread(target=fall_silent).start()
    step_until(env, lambda *step: step[4]["stalled"])
    step_until(env, lambda *step: not step[4]["stalled"] and arm.velocity == GO)


def test_a_latched_value_is_seen_and_never_stale(arm, make):
    for topic in ("level", "mode"):
        arm.publisher(topic, Float64, LATCHED).publish(Float64(data=7.0))
    level = {"topic": "level", "type": "std_msgs/Float64", "fields": ["data"], "state": True}
    env = make(arm.task(sensors={"level": level, "mode": level | {"topic": "mode", "event": {"initial": 1}}}))
    assert env.reset()[0][2] == 7
    assert step_until(env, lambda *step: step[4]["age"]["level"] > 0.8)[0][2:].tolist() == [7, 7]
    assert env.reset()[0][2:].tolist() == [7, 7]


def test_missing_topics_are_named_with_the_nearest_that_exist(arm, make):
    env = make(arm.task({"topic": "joint_state"}, {"topic": "command"}, connect_timeout=4))
    with pytest.raises(RobotFault) as raised:
        env.reset()
    raised.match(r"nobody publishes \S+/joint_state\. The nearest topics are \S+/joint_states")
    raised.match(r"nobody listens to \S+/command\. The nearest topics are \S+/commands")


def test_twist_for_twist_stamped_names_both_types(arm, make):
    heard = arm.listen("cmd_vel", TwistStamped)
    env = make(arm.task(actuators={"base": TWIST | {"type": "geometry_msgs/Twist"}}))
    with pytest.raises(RobotFault, match=r"msg/TwistStamped, but the task says geometry_msgs/msg/Twist\b"):
        env.reset()
    env.close()
    env = make(arm.task(actuators={"base": TWIST | {"type": "geometry_msgs/TwistStamped"}}))
    env.reset()
    before = time.time()
    env.step([0, 0, 0.5])
    stamp = wait_for(lambda: [message for message in heard if message.twist.linear.x == 0.5])[0].header.stamp
    assert before <= stamp.sec + stamp.nanosec / 1e9 <= time.time()


@pytest.mark.parametrize(
    ("velocity", "message"), [([], "velocity"), ([0.0, np.nan], r"velocity.*b|b.*velocity")]
)
def test_a_missing_or_nan_value_is_a_fault_that_names_the_field(arm, make, velocity, message):
    env = make(arm.task({"fields": ["position", "velocity"]}))
    env.reset()
    env.step(GO)
    arm.edit = lambda state: setattr(state, "velocity", velocity) or state
    step_until_fault(env, f"malformed.*({message})")
    arm.wait_until_stopped()
    with pytest.raises(RobotFault, match=f"malformed.*({message})"):
        env.reset()
    arm.edit = lambda state: state
    assert np.isfinite(env.reset()[0]).all()


def test_a_gripper_on_the_same_topic_is_merged_and_does_not_hide_a_silent_arm(arm, make):
    arm.stream(
        "joint_states", JointState, lambda _: JointState(name=["grip"], position=[0.25]), 10, BEST_EFFORT
    )
    env = make(arm.task({"joints": ["grip", "b"], "timeout": 2.0}))
    assert env.reset()[0].tolist() == [0.25, 0]
    arm.joints.silent = True
    step_until_fault(env, "^b of sensor 'arm'")


def test_a_camera_is_observed_and_its_death_is_named(arm, make):
    frame = Image(height=2, width=2, encoding="bgr8", step=8, data=bytes(range(16)))
    camera = arm.stream("image", Image, lambda _: frame, 30)
    eye = {"topic": "image", "type": "sensor_msgs/Image", "shape": [2, 2, 3], "timeout": 2.0}
    env = make(arm.task(sensors={"eye": eye}))
    env.reset()
    first, second = env.step(GO)[0], env.step(GO)[0]
    first["eye"][:] = 0
    assert second["eye"].tolist() == [[[2, 1, 0], [5, 4, 3]], [[10, 9, 8], [13, 12, 11]]]
    assert second in env.observation_space
    camera.silent = True
    step_until_fault(env, "^sensor 'eye'")
    arm.wait_until_stopped()


@pytest.mark.parametrize("penalty", [None, 5])
def test_leaving_bounds_ends_the_episode_and_the_reset_drives_back_in(arm, make, penalty):
    bounds = {"position": {"low": -0.8, "high": [0.8, 9]}}
    env = make(arm.task({"bounds": bounds}, task="tasks:Homing", bounds_penalty=penalty))
    env.reset()
    observation, reward, terminated, truncated, info = step_until(env, lambda *step: step[4]["cause"], [1, 0])
    assert info["cause"].startswith("bounds: arm.position[0]")
    assert (terminated, truncated) == (bool(penalty), not penalty)
    assert reward == pytest.approx(-observation[0] - (penalty or 0))
    assert env.reset()[0][0] < 0.8


def test_a_reset_waits_for_a_robot_that_coasts_on_slowly_and_speaks_seldom(closing, make):
    arm, drifts = closing(Arm(hz=8)), [0.025] * 6  # each is within the margin of 0.04, but no two are

    def coast(state):
        if drifts and arm.position[0] > 1:
            arm.position[0] += drifts.pop()
        return state

    class Back(Task):
        def reset(self, sensors, rng, options):
            while sensors["arm"].position[0] > 0.9:
                sensors = yield {"arm": [0 if drifts else -1, 0]}

    arm.position[0], arm.edit = 0.85, coast
    env = make(arm.task({"bounds": {"position": {"low": -1, "high": 1}}}), task=Back)
    env.reset()
    step_until(env, lambda *step: step[4]["cause"], [1, 0])
    assert env.reset()[0][0] <= 0.9


def test_samples_that_come_faster_than_they_are_checked_do_not_starve_the_watchdog(arm, make):
    bounds = {"slow": {"function": "tasks:slow_while_moving", "low": [-9, -9], "high": [9, 9]}}
    env = make(arm.task({"fields": ["velocity"], "bounds": bounds}, {"timeout": 0.5}))
    env.reset()
    env.act(GO)
    arm.wait_until_stopped()


def test_with_no_way_back_in_the_reset_says_so(arm, make):
    arm.position[0] = 2.0
    with pytest.raises(RobotFault, match=r"arm.position\[0\] is 2, outside"):
        make(arm.task({"bounds": {"position": {"high": 1}}})).reset()


def test_a_requirement_that_fails_is_a_fault_although_joints_go_on(arm, make):
    running = arm.publisher("running", Bool, LATCHED)
    running.publish(Bool(data=True))
    env = make(
        arm.task(require=[{"topic": "running", "type": "std_msgs/Bool", "field": "data", "equals": True}])
    )
    env.reset()
    env.step(GO)
    running.publish(Bool(data=False))
    step_until_fault(env, "running has data False")
    arm.wait_until_stopped()
    env.reset(blocking=False)
    time.sleep(0.2)
    assert env.resetting
    running.publish(Bool(data=True))
    env.sense_wait()


@pytest.mark.parametrize("by", ["service", "topic"])
def test_the_emergency_stop_outlasts_the_agent_and_a_restart(arm, make, by, capfd):
    diagnostics = arm.listen("/diagnostics", DiagnosticArray)
    env = make(arm.task())
    env.reset()
    env.step(GO)
    if by == "service":
        assert arm.call("rtrl/emergency_stop", Trigger).success
    else:
        button = arm.stream("rtrl/emergency_stop", Bool, lambda _: Bool(data=True), 20, BEST_EFFORT)
    arm.wait_until_stopped()
    if by == "topic":
        button.make = lambda _: Bool(data=False)
    step_until_fault(env, "emergency stop", EmergencyStop)
    wait_for(lambda: any(m.status[0].level == DiagnosticStatus.ERROR for m in diagnostics))
    env.close()
    assert "No messages will be received" not in capfd.readouterr().err  # of a button that was heard

    env = make(arm.task())
    with pytest.raises(EmergencyStop):
        env.reset()
    assert arm.moves() == [GO]
    assert arm.call("rtrl/release", Trigger).success
    env.reset()
    env.step(GO)
    wait_for(lambda: arm.moves() == [GO, GO])


def test_a_person_takes_over_and_gives_back(arm, make):
    env = make(arm.task({}, {"takeover": {"topic": "teleop", "timeout": 0.5}}))
    env.reset()
    person = arm.stream("teleop", Float64MultiArray, lambda _: Float64MultiArray(data=[-9, 0.5]), 50)
    info = step_until(env, lambda *step: step[4]["takeover"])[4]
    assert info["applied"].tolist() == info["applied_action"].tolist() == [-1, 0.5]
    person.silent = True
    assert (
        step_until(env, lambda *step: not step[4]["takeover"] and step[4]["applied"].any())[4][
            "applied"
        ].tolist()
        == GO
    )


def test_a_remapping_cannot_make_our_own_commands_a_takeover(arm, make, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["agent", "--ros-args", "-r", "teleop:=commands"])
    with pytest.raises(ConfigError, match=r"must differ from the command topic \S+/commands"):
        make(arm.task({}, {"takeover": {"topic": "teleop"}})).reset()


def test_a_second_environment_is_refused_and_disturbs_nothing(arm, make):
    first, second = make(arm.task()), make(arm.task())
    first.reset()
    first.step(GO)
    with pytest.raises(
        RobotFault, match=r"/commands is already commanded by another environment: process \d+"
    ):
        second.reset()
    second.close()
    assert arm.commands[-1] == GO
    first.close()
    second.reset()


def test_a_driver_that_restarts_is_a_fault_and_the_next_reset_carries_on(closing, make):
    old = closing(Arm())
    env = make(old.task())
    env.reset()
    env.step(GO)
    old.close()
    new = closing(Arm(qos=BEST_EFFORT, namespace=old.namespace))
    step_until_fault(env, "has stopped or restarted")
    env.reset()
    env.step([1, 1])
    wait_for(lambda: [1, 1] in new.commands)


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_gripper_that_hangs_holds_nothing_up_and_then_gets_only_the_newest_value(arm, make, is_paused):
    calls, is_free = [], threading.Event()

    def grip(request, response):
        calls.append(request.int8_value)
        is_free.wait(20)
        return response

    arm.node.create_service(BasicTypes, "grip", grip)
    gripper = {"service": "grip", "type": "test_msgs/BasicTypes", "fields": ["int8_value"], "timeout": 60}
    env = make(arm.task(actuators={"gripper": gripper | {"values": [1, 2, 3, 4], "stop": "keep"}}))
    env.reset()
    assert [env.step([0, 0, value])[4]["applied"][2] for value in (1, 1.2, 2, 3)] == [1, 1, 2, 3]
    if is_paused:
        env.pause()
    is_free.set()
    expected = [1] if is_paused else [1, 3]
    wait_for(lambda: calls == expected)
    arm.wait_for_samples(20)
    step_until(env, lambda *_: 4 in calls, [0, 0, 4])
    assert calls == [*expected, 4]


def test_a_gripper_action_gets_a_goal_on_change_and_an_abort_is_a_fault(arm, make):
    goals = []

    def execute(goal):
        goals.append(goal.request.order)
        goal.succeed() if goal.request.order == 2 else goal.abort()
        return Fibonacci.Result()

    ActionServer(arm.node, Fibonacci, "grip", execute)
    gripper = {"action": "grip", "type": "test_msgs/Fibonacci", "fields": ["order"], "timeout": 60}
    env = make(arm.task(actuators={"gripper": gripper | {"values": [2, 8], "stop": "keep"}}))
    env.reset()
    for value in (2, 3):
        env.step([0, 0, value])
    step_until_fault(env, "grip aborted a goal", action=[0, 0, 7])
    assert goals == [2, 8]


def test_commands_are_stamped_by_the_robots_clock(arm, make):
    def behind(state):
        state.header.stamp.sec, state.header.stamp.nanosec = divmod(time.time_ns() - 500 * 10**9, 10**9)
        return state

    heard, arm.edit = arm.listen("cmd_vel", TwistStamped), behind
    env = make(arm.task(actuators={"base": TWIST | {"type": "geometry_msgs/TwistStamped"}}))
    env.reset()
    step_until(env, lambda *_: any(message.twist.linear.x for message in heard), [0, 0, 1])
    assert all(message.header.stamp.sec <= time.time() - 499.9 for message in heard)
    assert heard[-1].header.stamp.sec > time.time() - 530


def test_a_controller_that_is_switched_off_is_a_fault_even_at_the_end_of_a_run(arm, make):
    arm.node.create_subscription(Float64MultiArray, "velocity_controller/commands", arm.on_command, RELIABLE)
    env = make(arm.task({"fields": ["velocity"]}, {"topic": "velocity_controller/commands"}))
    env.reset()
    step_until(env, lambda observation, *_: observation.tolist() == GO)
    arm.is_active = False
    arm.wait_for_samples(10)
    with pytest.raises(RobotFault, match="still moves after its stop"):
        env.close()


def test_a_robot_that_was_left_moving_gets_its_stop_under_the_latch(arm, make, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    Latches(arm.context.get_domain_id()).engage(["/"])
    arm.velocity, env = GO, make(arm.task())
    with pytest.raises(EmergencyStop):
        env.reset()
    wait_for(lambda: arm.velocity == [0, 0], 2.5)

    assert arm.call("rtrl/release", Trigger).success
    assert Latches(arm.context.get_domain_id()).covering(["/other/commands"]) == ["/"]
    env.reset(options={"wait_for_person": True}, blocking=False)
    arm.wait_for_samples(50)
    assert env.resetting
    wait_for(lambda: arm.call("rtrl/confirm", Trigger).success)  # it fails until the reset waits
    env.sense_wait()


def test_no_run_starts_where_the_latch_could_not_be_kept(arm, make, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    with pytest.raises(RobotFault, match="an emergency stop could not be kept in /dev/null"):
        make(arm.task()).reset()
    assert not arm.commands


def test_steps_follow_a_clock_that_is_offset_slow_rewound_and_paused(arm, make):
    now_ms = [5_000_000]

    def tick(_):
        now_ms[0] += 2
        message = Clock()
        message.clock.sec, message.clock.nanosec = now_ms[0] // 1000, now_ms[0] % 1000 * 10**6
        return message

    clock, heard = arm.stream("/clock", Clock, tick, 200), arm.listen("cmd_vel", TwistStamped)
    base = TWIST | {"type": "geometry_msgs/TwistStamped"}
    env = make(arm.task(use_sim_time=True, sync=False, connect_timeout=5, actuators={"base": base}))
    env.reset()
    action = [*GO, 1]
    for _ in range(11):
        env.step(action)
    wait_for(lambda: sum(message.twist.linear.x for message in heard) == 11)
    stamps = [message.header.stamp for message in heard if message.twist.linear.x]
    first_s, *_, last_s = (stamp.sec + stamp.nanosec / 1e9 for stamp in stamps)
    assert 5000 <= first_s < last_s - 0.18 < 5100
    now_ms[0] = 0
    step_until(env, lambda *_: heard[-1].header.stamp.sec < 100, action)

    step_until(env, lambda *step: not step[4]["stalled"] and arm.velocity == GO, action)
    env.act(action)
    clock.silent = True
    arm.wait_until_stopped()
    clock.silent = False
    step_until(env, lambda *step: step[4]["stalled"], action)
    clock.silent = True
    step_until_fault(env, "/clock has not advanced", action=action)


def test_a_simulator_that_is_advanced_by_one_step_at_a_time(closing, make):
    rig, ticks = closing(Rig()), itertools.count(1)
    rig.listen("commands", Float64MultiArray)
    clock, joints = rig.publisher("/clock", Clock), rig.publisher("joint_states", JointState)

    def advance(_=None):
        if (tick := next(ticks)) % 5 == 0:  # before its clock, and so seemingly a tick old
            joints.publish(JointState(name=["a", "b"], position=[tick, 0]))
            time.sleep(0.01)
        clock.publish(Clock(clock=Time(sec=tick // 100, nanosec=tick % 100 * 10**7)))
        time.sleep(0.005)

    running = rig.stream("unused", Clock, advance)
    env = make(Arm.task(rig, dt=0.1, use_sim_time=True, connect_timeout=10))
    env.reset()
    running.end()
    for _ in range(4):
        env.act(GO)
        env.check()  # the action has been sent
        for _ in range(10):
            advance()
        assert env.sense_wait()[4]["applied"].tolist() == GO


def test_an_emergency_stop_that_is_released_before_the_agent_looks_is_still_raised(arm, make):
    env = make(arm.task())
    env.reset()
    env.step(GO)
    arm.call("rtrl/emergency_stop", Trigger)
    arm.wait_until_stopped()
    arm.call("rtrl/release", Trigger)
    with pytest.raises(EmergencyStop):
        env.step(GO)
    env.reset()


def test_a_persons_command_does_not_outlast_a_paused_clock(arm, make):
    def tick(number):
        return Clock(clock=Time(sec=number // 200, nanosec=number % 200 * 5_000_000))

    clock = arm.stream("/clock", Clock, tick, 200)
    takeover = {"takeover": {"topic": "joystick", "timeout": 60}}
    make(arm.task(actuator=takeover, use_sim_time=True, connect_timeout=60)).reset()
    person = arm.stream("joystick", Float64MultiArray, lambda _: Float64MultiArray(data=GO))
    wait_for(lambda: arm.velocity == GO)
    person.silent = clock.silent = True
    arm.wait_until_stopped()


def test_coasting_over_a_bound_during_the_reset_is_forgiven_once(arm, make):
    def coast(state):
        if arm.moves() and arm.position[0] > 0.5:
            arm.edit, arm.position[0] = lambda state: state, 1.2
        return state

    arm.position[0], arm.edit = 0.78, coast
    env = make(arm.task({"bounds": {"position": {"low": -0.8, "high": 0.8}}}, task="tasks:Homing"))
    assert env.reset()[0][0] < 0.8
    env.close()
    with pytest.raises(RobotFault, match="further out of bounds"):
        make(arm.task({"bounds": {"position": {"low": -0.8, "high": 0.5}}}, task="tasks:Endless")).reset()


def test_a_requirement_may_fail_while_a_person_resets_but_its_publisher_must_stay(arm, make):
    running = arm.publisher("running", Bool, LATCHED)
    running.publish(Bool(data=True))
    require = [{"topic": "running", "type": "std_msgs/Bool", "field": "data", "equals": True}]
    events, status = arm.listen("rtrl/events", String), arm.listen("/diagnostics", DiagnosticArray)
    env = make(arm.task(require=require, reset={"confirm": True}))
    env.reset(blocking=False)
    wait_for(lambda: any(message.status[0].message == "stopped" for message in status))
    running.publish(Bool(data=False))
    wait_for(lambda: events)
    running.publish(Bool(data=True))
    assert arm.call("rtrl/confirm", Trigger).success
    env.sense_wait()
    arm.node.destroy_publisher(running)
    step_until_fault(env, "running has stopped")


def test_a_takeover_topic_of_another_type_is_not_ignored(arm, make):
    env = make(arm.task({}, {"takeover": {"topic": "teleop"}}))
    env.reset()
    arm.publisher("teleop", TwistStamped)
    step_until_fault(env, "teleop as geometry_msgs/msg/TwistStamped, but the task says")
