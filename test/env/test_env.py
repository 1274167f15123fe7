"""What the agent sees of a healthy robot."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
import pytest
from conformance import check_contract
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from record_support import children_called
from rig import LATCHED, Arm, wait_for
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, String
from std_srvs.srv import Empty, Trigger

from rtrl_ros import ConfigError, RobotFault, Task
from rtrl_ros.msg import Step
from rtrl_ros.ros.middleware.release import IS_HUMBLE
from rtrl_ros.system import dds_files

MODES = ["singlethread", "multithread", "multiprocess"]
GO = np.array([0.5, 0.25], np.float32)
BUMPER = {"topic": "bump", "type": "std_msgs/Bool", "fields": ["data"], "event": {"initial": [0]}}


def children_and_threads():
    """Those of earlier tests may end at any time, so only new ones mean something."""
    return {*psutil.Process().children(), *os.listdir("/proc/self/task")}


def test_importing_needs_no_ros():
    code = (
        "import sys, rtrl_ros; rtrl_ros.SharedBuffer; print({'rclpy', 'mujoco', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_constructor_touches_nothing(arm, make):
    before = children_and_threads()
    env = make(arm.task({"window": 3, "fields": ["position", "velocity"]}), run_mode="multiprocess")
    assert env.observation_space.shape == (12,)
    assert env.action_space == gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    assert children_and_threads() <= before
    with pytest.raises(ResetNeeded):
        env.step(GO)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_keeps_the_contract_and_draws_the_same(arm, make, mode):
    children = set(psutil.Process().children())
    env = make(arm.task(task="tasks:Homing"), run_mode=mode)
    first, second = env.reset(seed=3)[0][2:], env.reset()[0][2:]
    assert first == pytest.approx(np.random.default_rng(3).uniform(-1, 1, 2))
    following = np.random.default_rng(np.random.default_rng(3).integers(1 << 63))
    assert second == pytest.approx(following.uniform(-1, 1, 2))
    assert env.reset(options={"target": [1, 2]})[0][2:].tolist() == [1, 2]
    check_contract(env)
    assert set(psutil.Process().children()) <= children
    arm.wait_until_stopped()


def test_environments_that_come_and_go_leave_no_descriptor_or_thread(arm):
    def drive():
        with gymnasium.make("rtrl_ros/Task-v0", config=arm.task()) as env:
            env.reset()
            env.step(GO)

    def counts():
        gc.collect()  # an environment keeps its rings until it is collected
        return np.array([psutil.Process().num_fds(), psutil.Process().num_threads()])

    drive()
    before = counts()
    drive()
    wait_for(lambda: all(counts() <= before), poll_s=0.1)


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes(arm, make):
    check_env(make(arm.task()))


def test_windows_hold_every_sample_oldest_first_and_none_from_before_the_reset(arm, make):
    env = make(arm.task({"window": 5, "joints": ["a"], "fields": ["effort"]}, episode_steps=8))
    env.reset()
    for _ in range(2):
        arm.joints.silent = True
        wait_for(lambda: env.sense()[0][-1] == arm.joints.count - 1)
        sent_before = arm.joints.count
        threading.Timer(0.1, setattr, (arm.joints, "silent", False)).start()
        observation, info = env.reset()
        assert observation[0] >= sent_before
        while not info["cause"]:
            assert np.diff(observation).tolist() == [1] * 4
            observation, reward, terminated, truncated, info = env.step(GO)
        assert (reward, terminated, truncated, info["cause"]) == (0, False, True, "step limit")
        assert 0 <= info["age"]["arm"] < 10
        arm.wait_until_stopped()
        with pytest.raises(ResetNeeded):
            env.step(GO)
    assert arm.moves() == [[0.5, 0.25]] * 16


def test_a_slow_sensor_is_wholly_newer_than_an_instant_reset(closing, make):
    arm = closing(Arm(hz=4))
    env = make(arm.task({"window": 2, "joints": ["a"], "fields": ["effort"], "timeout": None}))
    last = env.reset()[0][-1]
    assert env.reset()[0][0] > last


def test_actions_are_clipped_and_bad_ones_stop_the_robot(arm, make):
    env = make(arm.task(reward={"effort": {"effort": "arm", "weight": -1}, "alive": {"constant": 3}}))
    env.reset()
    for bad in ([np.nan, 0], [0, np.inf], [1], 0.5, [[1, 1]], None, ["1", "1"], [[1], 1]):
        _, reward, _, _, info = env.step([7, -0.5])
        assert (info["applied"].tolist(), reward) == ([1, -0.5], 1.75)
        with pytest.raises(ValueError, match="the action"):
            env.step(bad)
        assert env.sense()[4]["applied"].tolist() == [0, 0]
    wait_for(lambda: len(arm.moves()) == 8)
    assert {tuple(command) for command in arm.commands} == {(1, -0.5), (0, 0)}


def test_a_tasks_own_actions_and_its_mistakes(arm, make):
    env = make(arm.task(task="tasks:Buttons"))
    env.reset()
    assert env.step(0)[4]["applied"].tolist() == [0.5, 0.5]
    for action, message in ((1, "packet for 'leg'"), (2, "must be finite"), (3, "not in Discrete")):
        with pytest.raises(ValueError, match=message):
            env.step(action)
    arm.wait_until_stopped()


def test_a_newcomers_slips_in_a_task_are_named(arm, make):
    class Forgetful(Task):
        def evaluate(self, sensors):
            with pytest.raises(KeyError, match="Did you mean 'arm'"):
                sensors["ram"]
            return 1.0

    class Unmapped(Task):
        action_space = gymnasium.spaces.Discrete(3)

    with pytest.raises(ConfigError, match="not an instance"):
        make(arm.task(), task=Forgetful())
    with pytest.raises(ConfigError, match="give it an `actuate`"):
        make(arm.task(), task=Unmapped)
    env = make(arm.task(), task=Forgetful)
    env.reset()
    with pytest.raises(ConfigError, match=r"must return \(reward, terminated\)"):
        env.step(GO)


def test_an_observation_that_does_not_fit_its_space_is_named(arm, make):
    import rtrl_ros

    class Wide(rtrl_ros.Task):
        def observe(self, sensors):
            return np.zeros(9)

    with pytest.raises(ConfigError, match=r"shape \(9,\).*observation_space"):
        make(arm.task(task=Wide)).reset()
    with pytest.raises(ConfigError, match="importable"):
        make(arm.task(task=Wide), run_mode="multiprocess")


@pytest.mark.parametrize("mode", MODES)
def test_act_sense_pause_and_a_reset_that_does_not_block(arm, make, mode):
    arm.position[:] = 0.5, -0.5
    env = make(arm.task(task="tasks:Homing", episode_steps=2), run_mode=mode)
    assert env.reset(blocking=False) is None
    assert env.resetting
    assert abs(env.sense_wait()[0][:2]).max() < 0.45
    assert not env.resetting
    env.act([1, 0])
    env.act(GO)
    wait_for(lambda: arm.velocity == GO.tolist())
    start = env.sense()[0][0]
    wait_for(lambda: env.sense()[0][0] > start)
    assert not env.sense_wait()[3]
    env.pause()
    arm.wait_until_stopped()
    assert env.step(GO)[3]


def test_closing_ends_a_reset_that_would_not(arm, make):
    arm.edit = lambda state: setattr(state, "position", [1.0, 1.0]) or state
    env = make(arm.task(task="tasks:Homing", reset={"timeout": 1000}))
    env.reset(blocking=False)
    wait_for(arm.moves)
    env.close()
    arm.wait_until_stopped()


def test_a_reset_that_times_out_is_a_fault(arm, make):
    arm.edit = lambda state: setattr(state, "position", [1.0, 1.0]) or state
    with pytest.raises(RobotFault, match="timed out"):
        make(arm.task(task="tasks:Homing", reset={"timeout": 0.2})).reset()
    arm.wait_until_stopped()


@pytest.mark.parametrize("mode", MODES[1:])
def test_beside_the_agent_a_task_ends_while_the_agent_computes(arm, make, mode):
    env = make(arm.task(task="tasks:Homing", params={"end": 0.3}), run_mode=mode)
    env.reset()
    env.act([1, 0])
    arm.wait_until_stopped()
    assert env.step([1, 0])[2]
    assert arm.moves() == [[1, 0]]


def test_a_bump_of_one_sample_ends_the_episode(arm, make):
    bumper = arm.publisher("bump", Bool)
    env = make(arm.task({"fields": ["effort"]}, task="tasks:Bump", sensors={"bumper": BUMPER}))
    before, _ = env.reset()
    after, new_samples, terminated, _, _ = env.step(GO)
    assert (after[2], terminated, new_samples) == (0, False, after[0] - before[0])
    wait_for(bumper.get_subscription_count)
    bumper.publish(Bool(data=True))
    bumper.publish(Bool(data=False))
    wait_for(lambda: env.step(GO)[2])
    env.reset()
    assert not env.step(GO)[2]


def test_a_late_agent_is_told_and_a_stalled_one_gets_a_new_observation(arm, make, caplog):
    env = make(arm.task({"fields": ["effort"]}, {"timeout": 1.0}))
    env.reset()
    env.step(GO)
    time.sleep(0.1)
    assert env.step(GO)[4]["overrun"] > 0.06
    assert "overran" in caplog.text
    arm.wait_until_stopped()
    sent_before = arm.joints.count
    arm.wait_for_samples(50)
    observation, _, _, _, info = env.step(GO)
    assert info["stalled"] and observation[0] > sent_before
    assert not env.step(GO)[4]["stalled"]


def test_the_switch_interval_is_short_only_during_an_episode(arm, make):
    original = sys.getswitchinterval()
    env = make(arm.task(episode_steps=2), busy_loop=True)
    env.reset()
    env.step(GO)
    assert sys.getswitchinterval() < 1e-4
    env.step(GO)
    assert sys.getswitchinterval() == original


@pytest.mark.parametrize("kind", [Trigger, Empty])
def test_the_reset_service_is_called_before_the_first_window(arm, make, kind):
    def home(request, response):
        arm.position[:] = 3.0, 4.0
        arm.wait_for_samples(5)
        return Trigger.Response(success=True) if kind is Trigger else response

    arm.node.create_service(kind, "home", home)
    assert make(arm.task(reset={"service": "home"})).reset()[0].tolist() == [3, 4]


def test_a_reset_service_that_fails_is_a_fault(arm, make):
    arm.node.create_service(Trigger, "home", lambda *_: Trigger.Response(success=False, message="jammed"))
    with pytest.raises(RobotFault, match="home failed: jammed"):
        make(arm.task(reset={"service": "home"})).reset()


def test_a_reset_waits_for_a_person(arm, make):
    env = make(arm.task(reset={"confirm": True}))
    env.reset(blocking=False)
    wait_for(lambda: env.resetting and arm.call("rtrl/confirm", Trigger).success)
    assert env.sense_wait()[0].shape == (2,)


def test_steps_and_the_task_are_published(arm, make):
    steps, tasks = arm.listen("rtrl/step", Step), arm.listen("rtrl/task", String, LATCHED)
    env = make(arm.task(episode_steps=2, reward={"alive": {"constant": 2}}))
    wait_for(lambda: (env.reset(), steps)[1])
    env.reset(seed=9)
    observations = [env.step([3, 0.5])[0] for _ in range(2)]
    wait_for(lambda: steps[-1].truncated and tasks)
    assert [(step.index, step.seed, step.reward) for step in steps[-3:]] == [(0, 9, 0), (1, 9, 2), (2, 9, 2)]
    assert [list(step.observation) for step in steps[-2:]] == [
        observation.tolist() for observation in observations
    ]
    assert (list(steps[-1].action), list(steps[-1].applied)) == ([3, 0.5], [1, 0.5])
    assert f"{arm.namespace}/joint_states" in tasks[0].data


def test_ros_arguments_reach_the_communicators(arm, make, monkeypatch):
    arguments = ["--ros-args", "-r", f"__ns:={arm.namespace}", "-r", "state:=joint_states"]
    monkeypatch.setattr(sys, "argv", ["agent", *arguments])
    env = make(arm.task({"topic": "state"}, namespace=""))
    env.reset()
    env.step(GO)
    wait_for(arm.moves)


def test_sense_between_steps_leaves_the_tasks_state_alone(arm, make):
    env = make(arm.task(task="tasks:Diary"), run_mode="multithread")
    env.reset()
    for step in (1, 2, 3):
        assert env.step(GO)[1] == step
        env.sense()
        time.sleep(0.1)


def test_a_tasks_hooks_run_once_a_step(arm, make):
    env = make(arm.task(task="tasks:Counting"))
    env.reset()
    assert np.diff([env.step(GO)[1] for _ in range(10)]).tolist() == [3] * 9


@pytest.mark.parametrize("mode", ["singlethread", "multiprocess"])
def test_a_cameras_window_is_stacked_in_order_and_is_the_callers_to_keep(arm, make, mode):
    def frame(number):
        return Image(height=200, width=300, encoding="mono8", step=300, data=bytes([number % 256]) * 60_000)

    arm.stream("image", Image, frame, 20)
    eye = {"topic": "image", "type": "sensor_msgs/Image", "shape": [200, 300, 1], "window": 3, "timeout": 10}
    env = make(arm.task(sensors={"eye": eye}), run_mode=mode)
    env.reset()
    newest = set()
    while len(newest) < 4:
        stack = env.step(GO)[0]["eye"]
        assert (stack == stack[0, 0]).all() and np.diff(stack[0, 0]).tolist() == [1, 1]
        newest.add(stack[0, 0, -1])
        stack[:] = 0


@pytest.mark.skipif(IS_HUMBLE, reason="on Humble the communicators keep shared memory")
def test_commands_wait_neither_for_frames_nor_for_a_port_in_shared_memory(arm, make):
    arm.stream("image", Image, lambda _: Image(height=1, width=1, encoding="mono8", step=1, data=b"x"), 30)
    eye = {"topic": "image", "type": "sensor_msgs/Image", "shape": [1, 1, 1], "timeout": 10}
    make(arm.task(sensors={"eye": eye})).reset()
    (child,) = children_called("communicators")
    assert not dds_files.held_by(child.pid)
    (watcher,) = arm.node.get_subscriptions_info_by_topic(f"{arm.namespace}/image")
    senders = arm.node.get_publishers_info_by_topic(f"{arm.namespace}/commands")
    assert senders and all(sender.endpoint_gid[:12] != watcher.endpoint_gid[:12] for sender in senders)


def test_a_burst_of_actions_is_no_fault(arm, make):
    env = make(arm.task())
    env.reset()
    for _ in range(3000):
        env.act([1, 1])
    assert env.step(GO)[4]["applied"].tolist() == GO.tolist()


def test_a_fork_cannot_drive_its_parents_robot(arm, make):
    env = make(arm.task())
    env.reset()
    if not (pid := os.fork()):
        refused = 0
        for call in (env.reset, lambda: env.step([1, 1])):
            try:
                call()
            except RuntimeError:
                refused += 1
        env.close()
        os._exit(refused)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 2
    env.step(GO)
    assert wait_for(arm.moves) == [GO.tolist()]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("handler", ["raises", "closes"])
def test_a_signal_handler_ends_a_reset_that_drives(arm, make, mode, handler):
    env = make(arm.task(task="tasks:Endless", reset={"timeout": 1000}), run_mode=mode)
    previous = signal.signal(signal.SIGUSR1, lambda *_: sys.exit() if handler == "raises" else env.close())
    main = threading.get_ident()
    threading.Thread(target=lambda: (wait_for(arm.moves), signal.pthread_kill(main, signal.SIGUSR1))).start()
    with pytest.raises(SystemExit if handler == "raises" else RobotFault):
        env.reset()
    signal.signal(signal.SIGUSR1, previous)
    arm.wait_until_stopped()
    env.reset(options={"skip": True})
    assert env.step(GO)[4]["applied"].tolist() == GO.tolist()


def test_the_users_own_rclpy_may_shut_ours_down(arm, tmp_path):
    script = f"""
import os, signal, gymnasium, rclpy, rtrl_ros
rclpy.init()
env = gymnasium.make("rtrl_ros/Task-v0", config={arm.task()!r})
env.reset()
os.kill(os.getpid(), signal.SIGTERM)
try:
    while True:
        env.step([1, 1])
except rtrl_ros.RobotFault as fault:
    print(fault)
env.reset()
env.step([0.5, 0.5])
env.close()
"""
    assert "shut rclpy down" in subprocess.check_output([sys.executable, "-c", script], text=True)
    wait_for(lambda: [0.5, 0.5] in arm.commands)
    arm.wait_until_stopped()
