"""The loop's own rules, on a back end that the test moves by hand."""

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from hand_backend import hand_loop

import rtrl_ros
from rtrl_ros.core.contract import finite_values

ARRAY = "std_msgs/msg/Float64MultiArray"
CONFIG = {
    "dt": 0.1,
    "episode_steps": 3,
    "sensors": {"slide": {"topic": "state", "type": ARRAY, "shape": 1}},
    "actuators": {"slide": {"topic": "command", "type": ARRAY, "low": -9, "high": 9, "stop": "keep"}},
}


class Relative(rtrl_ros.Task):
    """Its reward is the number of new samples."""

    broken = False

    def actuate(self, action, sensors):
        return {"slide": sensors["slide"].values + action}

    def evaluate(self, sensors):
        if self.broken:
            raise ZeroDivisionError
        return len(sensors["slide"].since_last_step), False


class Doubling(rtrl_ros.Task):
    def actuate(self, action, sensors):
        return {"slide": 2 * action}

    def applied_action(self, action, applied):
        return applied / 2


def begun(task=None):
    loop, robot = hand_loop(CONFIG, task=task)
    loop.reset(0, {})
    return loop, robot


def test_an_episode_ends_at_its_limit_with_a_stop():
    loop, robot = begun()
    results = [loop.step([index]) for index in range(3)]
    assert [result.info["cause"] for result in results] == ["", "", "step limit"]
    assert (robot.sent, robot.stops) == ([[0], [1], [2]], 1)
    assert [step.step_index for step in robot.steps] == [0, 1, 2, 3]
    with pytest.raises(ResetNeeded):
        loop.step([0])


def test_the_limit_holds_after_an_error_on_the_last_step():
    loop, robot = begun(Relative)
    for _ in range(2):
        loop.step([0])
    loop.task.broken = True
    with pytest.raises(ZeroDivisionError):
        loop.step([0])
    assert robot.stops == 1
    loop.task.broken = False
    assert loop.step([0]).truncated


def test_a_takeover_with_no_way_back_has_no_action():
    loop, robot = begun(Relative)
    assert loop.step([1]).info["action_known"]
    robot.person = [4.0]
    info = loop.step([1]).info
    assert info["takeover"] and not info["action_known"] and "applied_action" not in info
    assert robot.steps[-1].takeover and robot.steps[-1].applied_action == b""


@pytest.mark.parametrize(("task", "expected"), [(None, 4), (Doubling, 2)])
def test_a_takeover_with_a_way_back_is_the_persons_action(task, expected):
    loop, robot = begun(task)
    robot.person = [4.0]
    info = loop.step([1]).info
    assert info["action_known"] and info["applied_action"] == [expected]


@pytest.mark.parametrize("by_error", [False, True])
def test_after_a_pause_the_action_starts_from_where_the_robot_is(by_error):
    loop, robot = begun(Relative)
    loop.step([1])
    if by_error:
        with pytest.raises(ValueError, match="finite"):
            loop.step([np.nan])
    else:
        loop.pause()
    robot.sample(slide=[5])
    assert loop.step([1]).reward == 2  # the sample in the pause still counts
    assert robot.sent == [[1], [6]]
    marks = [snapshot.sensors[0] for snapshot in robot.steps[-1].snapshots]
    assert [(mark.end, len(mark.times) // 8) for mark in marks] == [(3, 1), (4, 1)]


def test_without_a_pause_the_action_sees_what_the_agent_saw():
    loop, robot = begun(Relative)
    robot.sample(slide=[5])
    loop.step([1])
    assert robot.sent == [[1]] and len(robot.steps[-1].snapshots) == 1


def test_sense_neither_counts_nor_uses_up_samples():
    loop, robot = begun(Relative)
    robot.sample()
    assert [loop.sense().reward for _ in range(4)] == [1] * 4
    assert loop.step([0])[1:4] == (2, False, False)


class Endless(rtrl_ros.Task):
    def reset(self, sensors, rng, options):
        while options:
            yield {"slide": 1}


def test_a_reset_that_never_ends_is_a_fault_until_the_next_one():
    loop, robot = hand_loop(CONFIG, task=Endless, reset={"timeout": 0.45})
    for call in (lambda: loop.reset(0, {"stuck": True}), lambda: loop.step([0]), loop.sense):
        with pytest.raises(rtrl_ros.RobotFault, match=r"timed out after 0\.45 s"):
            call()
    assert robot.sent == [[1]] * 5 and robot.stops
    loop.reset(0, {})
    assert not loop.step([0]).info["cause"]


def test_an_action_that_was_formed_before_a_pause_is_never_sent():
    loop, robot = begun()
    loop.form([1])
    loop.pause()
    loop.send()
    assert not robot.sent and "applied_action" not in loop.sense_wait().info


def test_an_episode_keeps_only_the_last_two_steps_in_memory():
    loop, _ = begun()
    for _ in range(2):
        loop.step([0])
    assert loop.task.sensors_before.previous is None


@pytest.mark.parametrize(("late", "person"), [([4.0], None), ([0.0], None), ([4.0], [4.0])])
def test_what_happens_between_the_prefetch_and_the_tick_is_in_the_step(late, person):
    loop, robot = hand_loop(
        CONFIG, observation=["last_action"], action={"it": {"actuator": "slide", "scale": 2}}
    )
    loop.reset(0, {})

    def wait(prefetch):
        prefetch(robot.peek())
        robot.applied, robot.person = late, person
        return robot.peek()

    robot.wait = wait
    observation, *_, info = loop.step([2.0])
    assert (info["applied"], info["applied_action"], info["takeover"]) == (late, late[0] / 2, bool(person))
    assert observation == [2] and np.frombuffer(robot.steps[-1].applied_action) == late[0] / 2


def test_a_prefetch_warms_the_policy_up_but_runs_none_of_the_task():
    calls = []

    class Counted(Doubling):
        def applied_action(self, action, applied):
            calls.append("way back")
            return applied / 2

        def evaluate(self, sensors):
            calls.append("evaluate")
            return 0, False

    loop, robot = begun(Counted)
    loop.warm_up = lambda: calls.append("warm")
    tick = robot.wait
    robot.wait = lambda prefetch: (tick(prefetch), calls.append("tick"))[0]
    loop.step(np.ones(1))
    assert calls == ["warm", "tick", "way back", "evaluate"]


def test_a_prefetch_runs_no_end_of_the_users():
    seen = []

    class Counted(rtrl_ros.End):
        def holds(self, value):
            seen.append(value[0])

    loop, _ = hand_loop(CONFIG, rows={"slide": [7]}, ends={"never": {"class": Counted, "value": "slide"}})
    loop.reset(0, {})
    loop.step([0])
    assert seen == [7]


def test_finite_values_are_accepted_although_their_sum_is_not():
    assert finite_values([1e308, 1e308], (2,), "it") == [1e308, 1e308]
    with pytest.raises(ValueError, match="finite"):
        finite_values([np.inf, -np.inf], (2,), "it")
