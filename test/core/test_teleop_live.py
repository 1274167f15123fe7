"""A plain rclpy node plays the gamepad, for a bundled robot and for one on its own topics."""

import numpy as np
import pytest
from gamepad import Gamepad
from geometry_msgs.msg import Twist
from std_srvs.srv import Trigger
from waiting import wait_for

from rtrl_ros.config import load_config
from rtrl_ros.record import episodes

POLICY = [0, 0, 0.25, -1]


@pytest.fixture
def pad():
    pad = Gamepad()
    yield pad
    pad.close()


def step_until(env, action, condition, results):
    while True:
        results.append(env.step(action))
        if condition(results[-1].info):
            return results[-1]


@pytest.mark.parametrize("run_mode", ["singlethread", "multiprocess"])
def test_a_gamepad_takes_over_a_simulated_arm_and_the_bag_replays(run_mode, pad, make, tmp_path):
    teleop = load_config("arm_pick").teleop.model_copy(update={"timeout": 5.0})
    env = make("arm_pick", namespace=pad.namespace, teleop=teleop, record=tmp_path / "bag", run_mode=run_mode)
    first, results = env.reset(seed=1)[0], []
    wait_for(pad.is_heard)
    assert not step_until(env, POLICY, bool, results).info["takeover"]

    pad.hold(axes={1: 0.5}, buttons=[4, 5])
    taken = step_until(env, POLICY, lambda info: info["takeover"], results)
    assert taken.info["applied_action"].tolist() == taken.observation[4:8].tolist() == [0.5, 0, 0, 1]
    step_until(env, POLICY, lambda info: results[-1].observation[0] > first[0] + 0.02, results)
    pad.hold()
    step_until(env, POLICY, lambda info: not info["takeover"], results)
    pad.hold(buttons=[0])
    _, reward, terminated, _, info = step_until(env, POLICY, lambda info: info["cause"], results)
    assert (info["cause"], info["is_success"], reward, terminated) == ("success", True, 1, True)
    env.close()

    for task in (None, "arm_pick", load_config("arm_pick", teleop=None)):
        (episode,) = episodes(tmp_path / "bag", task)
        assert np.array_equal(episode.observations[1:], [it.observation for it in results])
        assert np.array_equal(episode.actions, np.float32([it.info["applied_action"] for it in results]))
        assert episode.takeover.tolist() == [it.info["takeover"] for it in results]
        assert episode.rewards.tolist() == [it.reward for it in results]
        assert (episode.asked == POLICY).all() and episode.success and episode.terminations[-1]


def test_one_key_press_moves_the_robot_for_a_moment(arm, make):
    teleop = {"topic": "keys", "type": "geometry_msgs/Twist", "action": ["linear.x", "angular.z"]}
    env, keys = make(arm.task(), teleop=teleop | {"timeout": 1.0}), arm.publisher("keys", Twist)
    env.reset()
    wait_for(keys.get_subscription_count)
    message = Twist()
    message.linear.x, message.angular.z = 0.25, 99.0
    keys.publish(message)
    taken = step_until(env, [0, 0], lambda info: info["takeover"], [])
    assert taken.info["applied_action"].tolist() == [0.25, env.action_space.high[1]]
    step_until(env, [0, 0], lambda info: not info["takeover"], [])
    wait_for(lambda: list(arm.velocity) == [0, 0])


def test_the_services_end_an_episode_of_any_task(arm, make):
    env = make(arm.task())
    for verdict, reward, ends in (("success", 1, (True, False)), ("discard", 0, (False, True))):
        env.reset()
        assert not env.step([0, 0]).info["cause"]
        assert arm.call(f"rtrl/{verdict}", Trigger).success
        assert not arm.call("rtrl/failure", Trigger).success
        result = step_until(env, [0, 0], lambda info: info["cause"], [])
        assert (result.info["cause"], result.reward, result[2:4]) == (verdict, reward, ends)
        env.check()  # the communicators have heard of the end by now
        assert arm.call("rtrl/success", Trigger).message == "no episode is running"
