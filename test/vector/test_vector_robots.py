"""Several robots as one vector environment."""

import json
import os
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from remote_support import patient_servo, python
from rig import Arm
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from waiting import wait_for

from rtrl_ros import ConfigError, RobotFault, Task

FORWARD = np.full((2, 2), 0.5, np.float32)


class Scripted(Task):
    """The options of the first reset say when episodes end. Later resets last while `gate` is shut."""

    def __init__(self):
        self.gate, self.length = threading.Event(), None
        self.gate.set()

    def reset(self, sensors, rng, options):
        self.length, self.steps = options.get("length", self.length), 0
        while not self.gate.is_set():
            yield {"arm": [-0.25, -0.25]}

    def evaluate(self, sensors):
        self.steps += 1
        return [1.0, self.steps], [False, self.steps == self.length]

    def actuate(self, action, sensors):
        return {"arm": action / (action[0] != 1)}


@pytest.fixture
def make_vec(closing):
    return lambda count=2, name="Task-v0", **keys: closing(
        gymnasium.make_vec(f"rtrl_ros/{name}", count, **keys)
    )


@pytest.fixture
def arms(closing):
    return [closing(Arm()) for _ in range(2)]


@pytest.fixture
def drive(arms, make_vec):
    def drive(sensor=None, **keys):
        config = arms[0].task({"fields": ["velocity"], **(sensor or {})}, task=Scripted)
        namespaces = [arm.namespace for arm in arms]
        return make_vec(config=config, namespaces=namespaces, robots_per_process=2, **keys)

    return drive


def moving(arm):
    return any(arm.velocity)


def latest_sample(env):
    """What has reached the environment, which on a busy machine may be well behind what was published."""
    return env._runner._loop.backend.buffers["arm"].read()[0].ravel()


def spoil(arm):
    arm.joints.make = lambda _: JointState(name=["a", "b"], velocity=[np.nan] * 2)


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_each_robot_gets_its_own_action_and_a_bad_one_moves_none(arms, drive):
    envs = drive()
    envs.reset()
    for bad in ([[0.1, 0.1], [np.nan, 0]], [[0.1, 0.1], [1, 1]], [[0.1, 0.1], [0]]):  # 1 fails in actuate
        with pytest.raises(ValueError, match=rf"robot 1 \({arms[1].namespace}\)"):
            envs.step(bad)
    actions = [[0.25, -0.25], [0.5, 0.75]]
    wait_for(lambda: envs.step(actions)[0].tolist() == actions)
    for arm, action in zip(arms, actions, strict=True):
        assert set(map(tuple, arm.moves())) == {tuple(action)}
    envs.close()
    wait_for(lambda: not any(map(moving, arms)))


def test_all_are_commanded_before_any_step_ends_and_a_fault_stops_all(arms, drive):
    envs = drive({"timeout": 2}, dt=50)
    envs.reset()
    envs.step_async(FORWARD)
    wait_for(lambda: all(map(moving, arms)))
    arms[1].joints.silent = True
    wait_for(lambda: not any(map(moving, arms)))  # long before the step ends or the agent looks
    for call in (envs.step_wait, lambda: envs.step(FORWARD)):
        with pytest.raises(RobotFault, match=rf"^robot 1 \({arms[1].namespace}\): sensor 'arm'.*silent"):
            call()
    arms[1].joints.silent = False
    envs.reset()
    envs.step_async(FORWARD)
    wait_for(lambda: all(map(moving, arms)))
    envs.pause()
    wait_for(lambda: not any(map(moving, arms)))
    with pytest.raises(RobotFault, match="interrupted"):
        envs.step_wait()
    envs.reset()
    envs.step_async(FORWARD)
    wait_for(lambda: all(map(moving, arms)))
    envs.close()
    wait_for(lambda: not any(map(moving, arms)))


def test_a_fault_between_steps_stops_all_and_the_next_step_moves_none(arms, drive):
    envs = drive()
    envs.reset()
    envs.step(FORWARD)
    wait_for(lambda: all(map(moving, arms)))
    spoil(arms[1])
    wait_for(lambda: not any(map(moving, arms)), 10)  # long before a watchdog would
    with pytest.raises(RobotFault, match=r"^robot 1 .*malformed"):
        envs.step(FORWARD)
    envs.close()
    assert [len(arm.moves()) for arm in arms] == [1, 1]
    wait_for(lambda: all(thread.name != "rtrl fault monitor" for thread in threading.enumerate()))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_robot_stands_still_while_another_resets(arms, drive, mode):
    envs = drive({"fields": ["velocity", "effort"]}, autoreset_mode=mode)
    envs.reset(options=[{"length": 2}, {}])
    gate = envs.envs[0].task.gate
    gate.clear()

    def open_gate():
        wait_for(lambda: arms[0].velocity[0] < 0 and arms[1].moves() and not moving(arms[1]))
        stopped_at = arms[1].joints.count
        wait_for(lambda: latest_sample(envs.envs[1])[-1] > stopped_at)
        gate.set()

    threading.Thread(target=open_gate).start()
    assert envs.step(FORWARD)[1].tolist() == [[1, 1], [1, 1]]
    observations, _, terminated, _, info = envs.step(FORWARD)
    assert terminated.tolist() == [[False, True], [False, False]]
    if mode == "NextStep":
        observations, rewards, _, _, info = envs.step(FORWARD)
        assert rewards.tolist() == [[0, 0], [1, 3]]
    assert observations[1, :2].tolist() == [0, 0], "it is seen as it is now"
    assert info["stalled"].tolist() == [False, True]
    envs.envs[0].task.length = None
    assert envs.step(FORWARD)[4]["stalled"][1], "its bag shows the stop too"
    assert not envs.step(FORWARD)[4]["stalled"].any()


def test_releasing_an_emergency_stop_starts_no_automatic_reset(arms, drive):
    envs = drive()
    envs.reset(options={"length": 1})
    envs.step(FORWARD)
    for service in "rtrl/emergency_stop", "rtrl/release":
        assert arms[1].call(service, Trigger).success
    with pytest.raises(RobotFault, match=r"robot 1.*emergency stop"):
        envs.step(FORWARD)


def test_a_robot_that_is_reset_long_before_another_is_observed_again(arms, drive):
    envs = drive({"fields": ["effort"]})  # the number of the sample
    envs.reset()
    gate, seen = envs.envs[0].task.gate, arms[1].joints.count
    gate.clear()

    def open_gate():
        wait_for(lambda: latest_sample(envs.envs[1])[-1] > seen + 100)
        gate.set()

    threading.Thread(target=open_gate).start()
    assert envs.reset()[0][1, 0] > seen + 70


def test_resets_run_together_and_a_fault_ends_them_all(arms, drive):
    envs = drive()
    for env in envs.envs:
        env.task.gate.clear()

    def spoil_once_both_move():
        wait_for(lambda: all(map(moving, arms)))
        spoil(arms[1])

    threading.Thread(target=spoil_once_both_move).start()
    with pytest.raises(RobotFault, match=r"^robot 1 .*malformed"):
        envs.reset()
    wait_for(lambda: not any(map(moving, arms)))


def test_an_agent_that_exits_in_mid_step_leaves_all_stopped_and_closed(arms):
    code = """
import atexit, json, sys, gymnasium, psutil, rtrl_ros
atexit.register(lambda: print(len(psutil.Process().children())))
envs = gymnasium.make_vec("rtrl_ros/Task-v0", 2, config=json.loads(sys.argv[1]))
envs.reset()
envs.step_async([[0.5, 0.5]] * 2)
input()
"""
    with python(code, json.dumps([arm.task(dt=50) for arm in arms])) as agent:
        wait_for(lambda: all(map(moving, arms)), 60)
        assert agent.communicate("\n", 30)[0] == "0\n"
    assert agent.returncode == 0
    wait_for(lambda: not any(map(moving, arms)))


def test_a_bundled_task_starts_a_simulator_for_each(make_vec):
    envs = make_vec(name="DxlReacher-v0", episode_steps=3, **patient_servo())
    first, _ = envs.reset(seed=0)
    assert first in envs.observation_space
    steps = [envs.step([[0.3], [-0.3]]) for _ in range(4)]
    assert [step[3].tolist() for step in steps] == [[False] * 2, [False] * 2, [True] * 2, [False] * 2]
    assert steps[2][0][0, 0] > first[0, 0] and steps[2][0][1, 0] < first[1, 0]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_in_lock_step_each_robot_runs_as_it_would_alone(make_vec, mode):
    keys = {"name": "DoublePendulum-v0", "count": 3, "lockstep": True}
    ours = make_vec(**keys, autoreset_mode=mode)
    theirs = make_vec(**keys, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode})
    assert data_equivalence(ours.reset(seed=1), theirs.reset(seed=1), exact=True)
    ours.action_space.seed(0)
    ends = 0
    for _ in range(80):
        step = ours.step(actions := ours.action_space.sample())
        assert data_equivalence(step, theirs.step(actions), exact=True)
        ends += step[2].sum()
    assert ends > 3


def test_each_robot_has_its_own_namespace_and_bag_and_a_domain_with_room(make_vec, tmp_path):
    envs = make_vec(17, "DxlReacher-v0", record=tmp_path / "run", domain_id=70)
    configs = envs.get_attr("config")
    assert [config.namespace for config in configs] == [f"/robot{index}" for index in range(17)]
    assert configs[16].record.path == str(tmp_path / "run/robot16")
    assert [config.domain_id for config in configs] == [70] * 8 + [71] * 8 + [72]
    assert [config.stop_domain_id for config in configs[8:]] == [70] * 9
    assert configs[0].switch_interval == pytest.approx(50e-6 * 17 / 8)
    assert not list(tmp_path.iterdir())


def test_a_crowd_gets_longer_to_connect_unless_the_task_says_how_long(make_vec, monkeypatch):
    def timeout_s(count, **keys):
        return make_vec(count, "DxlReacher-v0", **keys).envs[0].config.connect_timeout

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    assert [timeout_s(2), timeout_s(6), timeout_s(6, connect_timeout=10)] == [10, 15, 10]


def test_mistakes_are_found_before_anything_starts(arm, make_vec):
    task, names = arm.task(), ["left", "right"]
    for keys, message in [
        ({"config": task}, "robots 0 and 1 would both command"),
        ({"config": task, "namespaces": ["left", "/left/"]}, "both command /left/commands"),
        ({"config": arm.task(actuator={"topic": "/all"}), "namespaces": names}, "both command /all"),
        ({"config": task, "namespaces": ["left"]}, "a list of 2 names"),
        ({"config": task, "namespaces": "ab"}, "a list of 2 names"),
        ({"config": task, "namespaces": {"a", "b"}}, "a list of 2 names"),
        ({"config": [task, arm.task(dt=0.03)], "namespaces": names}, "dt.*robots 0 and 1 differ"),
        ({}, "give config="),
        ({"config": task, "namespaces": names, "robots_per_process": 0}, "robots_per_process is a whole"),
    ]:
        with pytest.raises(ConfigError, match=message):
            make_vec(**keys)
    with pytest.raises(ValueError, match=r"same observation_space.*robot 1 \(/right\)"):
        make_vec(config=[task, arm.task({"window": 2})], namespaces=names)
    make_vec(config=[arm.task(domain_id=70), arm.task(domain_id=71)])
