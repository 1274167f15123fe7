import subprocess
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from waiting import wait_for

from rtrl_ros import RobotFault
from rtrl_ros.wrappers import ActionChunks, ActionDelay, RecentActions, SensorDelay


class Counter(gymnasium.Env):
    """Observes 100 × its episode + its step, in an array that it reuses. The reward is the action."""

    observation_space = spaces.Box(0, 1e4, (1,))
    action_space = spaces.Box(1, 50, (1,))  # as positions: zero is not among them

    def __init__(self, steps=99):
        self.steps, self.episode, self.pauses = steps, 0, 0
        self.gate = threading.Semaphore(10_000)
        self.observation = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.actions = self.episode + 1, []
        self.observation[0] = 100 * self.episode
        return self.observation, {}

    def step(self, action):
        assert self.gate.acquire(timeout=20)
        if action[0] == 13:
            raise RobotFault("unlucky")
        self.actions.append(float(action[0]))
        self.observation += 1
        return self.observation, float(action[0]), False, len(self.actions) == self.steps, {}

    def pause(self):
        self.pauses += 1


def play(env, *actions):
    return [env.step(np.array([action], np.float32))[0].tolist() for action in actions]


def chunk(*actions):
    return np.array(actions, np.float32)[:, None]


def test_the_wrappers_import_no_ros():
    code = "import sys, rtrl_ros.wrappers; assert 'rclpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapper", [RecentActions, SensorDelay, ActionDelay, ActionChunks])
def test_a_wrapper_passes_gymnasiums_checker_and_is_rebuilt_from_its_spec(wrapper, closing):
    env = closing(wrapper(gymnasium.make("Pendulum-v1"), 3))
    check_env(env, skip_render_check=True)
    assert isinstance(closing(gymnasium.make(env.spec)), wrapper)


@pytest.mark.parametrize("wrapper", [RecentActions, SensorDelay, ActionDelay, ActionChunks])
@pytest.mark.parametrize("number", [-1, 0.5, True, 10**9, (1, 2, 3)])
def test_a_bad_number_is_refused(wrapper, number):
    with pytest.raises(ValueError, match="whole number"):
        wrapper(Counter(), number)


def test_recent_actions_are_clipped_oldest_first_and_forgotten():
    env = RecentActions(Counter(), 2)
    env.reset()
    assert play(env, 5, 6, 99) == [[101, 1, 5], [102, 5, 6], [103, 6, 50]]
    assert env.reset()[0].tolist() == [200, 1, 1]


def test_recent_actions_get_a_key_beside_an_observation_that_is_not_flat():
    env = RecentActions(gymnasium.make("FrozenLake-v1"))
    assert env.reset(seed=0)[0]["recent_actions"].tolist() == [0, 0, 0, 0]
    observation = env.step(2)[0]
    assert observation in env.observation_space
    assert observation["recent_actions"].tolist() == [0, 0, 1, 0]


def test_a_sensor_delay_starts_from_this_episodes_first_observation():
    env = SensorDelay(Counter(), 2)
    for first in (100, 200):
        env.reset()
        assert play(env, 1, 1, 1, 1) == [[first], [first], [first + 1], [first + 2]]


def test_a_range_of_delays_follows_the_seed():
    def delays():
        env = SensorDelay(Counter(), (1, 3))
        return [env.reset(seed=None if episode else 7) and env.delay for episode in range(30)]

    assert delays() == delays()
    assert set(delays()) == {1, 2, 3}


@pytest.mark.parametrize(("initial", "filler"), [(None, 5), ([9], 9)])
def test_an_action_delay_invents_no_action_and_keeps_none(initial, filler):
    env = ActionDelay(inner := Counter(), 2, initial)
    for _ in range(2):
        env.reset()
        play(env, 5, 6, 7, 8)
        assert inner.actions == [filler, filler, 5, 6]


def test_a_delayed_nan_is_refused_at_once():
    env = ActionDelay(inner := Counter(), 2)
    env.reset()
    with pytest.raises(ValueError, match="finite"):
        play(env, np.nan)
    assert (inner.actions, inner.pauses) == ([], 1)


def test_a_robot_stays_stopped_until_the_first_delayed_action(arm, make):
    env = ActionDelay(gymnasium.wrappers.OrderEnforcing(make(arm.task())), 2)
    env.reset()
    applied = [env.step(np.array([value, 0]))[4]["applied"][0] for value in (0.25, 0.5, 0.75, 1)]
    assert applied == [0, 0, 0.25, 0.5]
    wait_for(lambda: arm.moves() == [[0.25, 0], [0.5, 0]])


def test_a_chunk_plays_on_while_the_policy_thinks(closing):
    env = closing(ActionChunks(inner := Counter(), 4, lead=2))
    env.reset()
    inner.gate = threading.Semaphore(2)
    observation, reward, *_ = env.step(chunk(1, 2, 3, 4))
    assert (inner.actions, reward) == ([1, 2], 3)
    inner.gate.release(100)
    wait_for(lambda: inner.actions == [1, 2, 3, 4])
    assert observation.tolist() == [102]
    _, reward, _, _, info = env.step(chunk(5, 6, 7, 8))
    assert (reward, info["played"]) == (3 + 4 + 5 + 6, 4)


def test_an_end_while_the_policy_thinks_is_reported_and_drops_the_rest(closing):
    env = closing(ActionChunks(inner := Counter(steps=3), 4, lead=2))
    for _ in range(2):
        env.reset()
        env.step(chunk(1, 2, 3, 4))
        assert env.step(chunk(5, 6, 7, 8))[1:4] == (3, False, True)
        with pytest.raises(ResetNeeded):
            env.step(chunk(5, 6, 7, 8))
        assert inner.actions == [1, 2, 3]


def test_a_reset_drops_the_unplayed_actions(closing):
    env = closing(ActionChunks(inner := Counter(), 40, lead=39))
    env.reset()
    env.step(chunk(*[7] * 40))
    env.reset()
    assert env.step(chunk(*[2] * 40))[1] == 2
    assert set(inner.actions) == {2}


@pytest.mark.parametrize(("bad", "error"), [(13, RobotFault), (np.nan, ValueError)])
def test_an_error_in_a_chunk_reaches_the_policy_and_nothing_plays_after_it(closing, bad, error):
    env = closing(ActionChunks(inner := Counter(), 4, lead=2))
    env.reset()
    with pytest.raises(error):
        env.step(chunk(1, 2, bad, 4))
        env.step(chunk(5, 6, 7, 8))
    assert (inner.actions, inner.pauses) == ([1, 2] if bad == 13 else [], 1)


def test_a_robot_gets_every_action_of_its_chunks_in_order(arm, make, closing):
    env = closing(ActionChunks(make(arm.task(episode_steps=8)), 4))
    env.reset()
    actions = np.arange(1, 25).reshape(3, 4, 2) / 32
    assert [env.step(each)[3] for each in actions] == [False, False, True]
    arm.wait_until_stopped()
    assert arm.moves() == actions[:2].reshape(8, 2).tolist()
