"""The batch of ordinary environments. The real-time vector environment shares all of this."""

import gc
import itertools
import os
import signal
import sys
import threading
import time
import traceback
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError, ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from remote_support import Motor, SlowMotor, python
from waiting import wait_for

from rtrl_ros.vector import BatchEnv
from rtrl_ros.vector.pool import EnvPool
from rtrl_ros.wrappers import ActionChunks

FORWARD = np.ones((3, 1), np.float32)


class Counter(gymnasium.Env):
    """Nested spaces, two objectives, and an observation that is overwritten in place."""

    observation_space = spaces.Dict(
        count=spaces.Box(0, 99, (1,)), parts=spaces.Tuple([spaces.Discrete(99), spaces.MultiBinary(2)])
    )
    action_space = spaces.Dict(
        add=spaces.Discrete(3), pair=spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(2)])
    )

    def __init__(self):
        self.count, self.threads, self.closed = np.zeros(1, np.float32), {threading.get_ident()}, False

    def observe(self):
        self.threads.add(threading.get_ident())
        return {"count": self.count, "parts": (int(self.count[0]), np.int8([0, 1]))}

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.observe(), {}

    def step(self, action):
        self.count += action["add"]
        return self.observe(), self.count * [1, -1], self.count >= [2, 50], False, {}

    def close(self):
        self.observe()
        self.closed = True


def add(*amounts):
    return {"add": np.array(amounts), "pair": (np.zeros((2, 1), np.float32), np.zeros(2, int))}


@pytest.fixture
def motors(closing):
    batch = closing(BatchEnv([Motor] * 3))
    batch.reset()
    yield batch
    for motor in batch.envs:
        motor.free.set()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_gives_what_gymnasium_gives(mode, closing):
    makers = [partial(gymnasium.make, "CartPole-v1", max_episode_steps=15)] * 3
    ours, theirs = closing(BatchEnv(makers, autoreset_mode=mode)), SyncVectorEnv(makers, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert data_equivalence(ours.reset(seed=3), theirs.reset(seed=3), exact=True)
    ours.action_space.seed(0)
    ends = 0
    for _ in range(100):
        actions = ours.action_space.sample()
        step = ours.step(actions)
        assert data_equivalence(step, theirs.step(actions), exact=True)
        ended = step[2] | step[3]
        ends += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(ResetNeeded, match="reset_mask"):
                ours.step(actions)
            options = {"reset_mask": ended}
            assert data_equivalence(ours.reset(options=options), theirs.reset(options=options), exact=True)
    assert ends > 15


def test_nested_observations_and_vectors_of_rewards(closing):
    batch = closing(BatchEnv([Counter] * 2))
    batch.reset()
    observations, rewards, terminated, truncated, _ = batch.step(add(1, 2))
    assert observations in batch.observation_space
    assert observations["parts"][0].tolist() == [1, 2]
    assert rewards.tolist() == [[1, -1], [2, -2]]
    assert terminated.tolist() == [[False, False], [True, False]]
    assert truncated.tolist() == [False, False]
    assert batch.step(add(1, 1))[1].tolist() == [[2, -2], [0, 0]]
    assert observations["count"].tolist() == [[1], [2]]

    batch.reset()
    batch.step(add(2, 2))
    _, rewards, terminated, _, _ = batch.step(add(1, 1))
    assert rewards.shape == terminated.shape == (2, 2), "also when all are being reset"


def test_a_final_observation_outlives_the_reset(closing):
    batch = closing(BatchEnv([Counter] * 2, autoreset_mode="SameStep"))
    batch.reset()
    observations, *_, info = batch.step(add(1, 2))
    assert observations["count"].tolist() == [[1], [0]]
    assert info["final_obs"][1]["count"] == 2


def test_without_copy_the_array_is_reused(closing):
    batch = closing(BatchEnv([Motor] * 3, copy=False))
    assert batch.reset()[0] is batch.step(FORWARD)[0]


def test_each_lives_on_one_thread_of_its_own():
    with BatchEnv([Counter] * 2) as batch:
        batch.reset()
        batch.step(add(1, 1))
        batch.call("observe")
    assert [len(env.threads) for env in batch.envs] == [1, 1]
    assert batch.envs[0].threads != batch.envs[1].threads


def test_steps_overlap_and_keep_their_actions(motors):
    for motor in motors.envs:
        motor.free.clear()
    actions = np.float32([[0.25], [0.5], [1]])
    motors.step_async(actions)
    actions[:] = 0
    wait_for(lambda: all(motor.speed for motor in motors.envs))
    with pytest.raises(AlreadyPendingCallError):
        motors.step_async(FORWARD)
    for motor in motors.envs:
        motor.free.set()
    assert motors.step_wait()[1].tolist() == [0.25, 0.5, 1]
    with pytest.raises(NoAsyncCallError):
        motors.step_wait()


def test_seeds_options_and_attributes(motors):
    assert motors.reset(seed=np.int64(5))[1]["seed"].tolist() == [5, 6, 7]
    assert motors.reset(seed=range(0, 6, 2))[1]["seed"].tolist() == [0, 2, 4]
    _, info = motors.reset(seed=np.array([9, 1, 4]), options=[{"goal": 1}, {"goal": 2}, {"goal": 3}])
    assert info["options"]["goal"].tolist() == [1, 2, 3]
    assert motors.np_random_seed == (9, 1, 4)
    motors.set_attr("speed", [1, 2, 3])
    assert motors.get_attr("speed") == (1, 2, 3)
    motors.call("pause")
    assert motors.get_attr("speed") == (0, 0, 0)
    with pytest.raises(ValueError, match="2 seeds for 3"):
        motors.reset(seed=[1, 2])
    with pytest.raises(ValueError, match="reset_mask"):
        motors.reset(options={"reset_mask": [0, 1, 0]})
    with pytest.raises(ValueError, match="2 values of 'speed' for 3"):
        motors.set_attr("speed", [1, 2])
    with pytest.raises(AttributeError):
        motors.get_attr("colour")
    motors.step(FORWARD)


@pytest.mark.parametrize("actions", [FORWARD[:2], np.ones((4, 1)), [[1], None, [1]], None, 1.0])
def test_a_missing_action_moves_nothing(motors, actions):
    motors.step(FORWARD / 2)
    with pytest.raises(ValueError, match="actions"):
        motors.step(actions)
    assert [(motor.commands, motor.speed) for motor in motors.envs] == [([0.5], 0)] * 3
    motors.step(FORWARD)


@pytest.mark.parametrize(
    "actions", [add(1), add(1, 1, 1), {"add": [1, 1]}, [1, 1], add(1, 1) | {"pair": (np.zeros((2, 1)), [0])}]
)
def test_a_missing_part_of_an_action(closing, actions):
    batch = closing(BatchEnv([Counter] * 2))
    batch.reset()
    with pytest.raises(ValueError, match="actions"):
        batch.step(actions)


def test_what_cannot_be_batched_is_refused_and_closed():
    counter = Counter()
    with pytest.raises(ValueError, match=r"same observation_space.*environment 1 has Box"):
        BatchEnv([counter, Motor])
    assert counter.closed
    counter = Counter()
    with pytest.raises(ZeroDivisionError, match="environment 1"):
        BatchEnv([counter, lambda: 1 / 0])
    assert counter.closed
    with pytest.raises(ValueError, match="twice"):
        BatchEnv([counter] * 2)
    with pytest.raises(ValueError, match=r"no gymnasium\.Env"):
        BatchEnv(["CartPole-v1"])
    with pytest.raises(ValueError, match="from 1"):
        BatchEnv([])


def test_those_that_wait_for_a_reset_are_paused(closing):
    batch = closing(BatchEnv([gymnasium.wrappers.TimeLimit(Motor(), 1), Motor()]))
    batch.reset()
    batch.step(FORWARD[:2])
    batch.envs[0].unwrapped.free.clear()
    batch.step_async(FORWARD[:2])
    wait_for(lambda: batch.envs[1].commands == [1, 1] and not batch.envs[1].speed)
    batch.envs[0].unwrapped.free.set()
    assert batch.step_wait()[1].tolist() == [0, 1]


def test_a_failure_stops_all_while_another_hangs_and_the_agent_is_busy(motors):
    hung, failing, healthy = motors.envs
    hung.free.clear()

    def fail(action):
        wait_for(lambda: healthy.commands and hung.commands)
        raise OSError("the cable")

    failing.step = fail
    motors.step_async(FORWARD)
    wait_for(lambda: healthy.commands and not healthy.speed)
    with pytest.raises(OSError, match="environment 1: the cable"):
        motors.step_wait()
    with pytest.raises(ResetNeeded, match="the cable"):
        motors.step(FORWARD)
    del failing.step
    hung.free.set()
    motors.reset()
    assert motors.step(FORWARD / 2)[0].tolist() == [[0.5]] * 3


def test_a_pause_drops_the_actions_that_a_wrapper_has_yet_to_play(closing):
    batch = closing(BatchEnv([ActionChunks(motor := SlowMotor(), 5000, lead=4999)]))
    batch.reset()
    batch.step(np.ones((1, 5000, 1), np.float32))
    batch.pause()
    time.sleep(0.1)
    assert motor.speed == 0


def test_a_pause_between_the_halves_of_a_step_stops_all_and_keeps_the_step(motors):
    motors.step_async(FORWARD)
    motors.pause()
    assert [motor.speed for motor in motors.envs] == [0, 0, 0]
    assert motors.step_wait()[1].tolist() == [1, 1, 1]
    motors.close()
    motors.pause()


def test_a_time_out_names_who_is_late(motors):
    motors.envs[2].free.clear()
    motors.step_async(FORWARD)
    wait_for(lambda: all(motor.commands for motor in motors.envs))
    with pytest.raises(TimeoutError, match="environment 2"):
        motors.step_wait(timeout=0.1)
    wait_for(lambda: not motors.envs[0].speed)


def test_one_failing_close_skips_no_other():
    batch = BatchEnv([Counter] * 3)
    batch.envs[0].close = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError, match="environment 0"):
        batch.close()
    assert [env.closed for env in batch.envs] == [False, True, True]
    batch.close()
    with pytest.raises(ClosedEnvironmentError):
        batch.reset()


def test_no_thread_is_left():
    before = set(threading.enumerate())
    closed, dropped = BatchEnv([Motor] * 2), BatchEnv([Motor] * 2)
    closed.close()
    dropped.reset()
    del dropped
    gc.collect()
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_ctrl_c_ends_a_hung_batch_that_has_no_ros():
    code = """
import signal, sys, threading
from remote_support import Motor
from rtrl_ros.vector import BatchEnv
from rtrl_ros.vector.pool import EnvPool

class Hangs(Motor):
    def step(self, action):
        print("stepping")
        threading.Event().wait()
    def close(self):
        print("closed")

signal.signal(signal.SIGINT, signal.default_int_handler)
assert "rclpy" not in sys.modules
with BatchEnv([Hangs, Motor]) as batch:
    batch.reset()
    batch.step([[1], [1]])
"""
    with python(code) as process:
        assert process.stdout.readline() == "stepping\n"
        time.sleep(0.1)
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
        assert process.stdout.read() == "closed\n"


def test_ctrl_c_as_any_part_of_a_step_begins_leaves_nothing_moving_and_a_reset_recovers():
    def press_at(name):
        def profile(frame, event, _):
            if event == "call" and frame.f_code.co_name == name:
                raise KeyboardInterrupt  # which also removes this function

        return profile

    motors, parts = [Motor() for _ in range(3)], []
    with BatchEnv(motors) as envs:
        envs.reset()
        sys.setprofile(lambda frame, event, _: event == "call" and parts.append(frame.f_code))
        envs.step(FORWARD)
        sys.setprofile(None)
        names = [code.co_name for code in parts if code.co_filename == BatchEnv.step.__code__.co_filename]
        later = {name for name in names[names.index("_step_jobs") :] if "<" not in name}
        assert len(later) > 3
        for name in later - {"_stopping"}:  # by then the step has ended
            envs.reset()
            envs.step(FORWARD)
            with pytest.raises(KeyboardInterrupt):
                sys.setprofile(press_at(name))
                envs.step(FORWARD)
            wait_for(lambda: not any(motor.speed for motor in motors))


def test_ctrl_c_at_any_call_while_the_jobs_are_given_out_and_awaited_blocks_no_thread():
    def press_at(moment):
        moments = itertools.count()

        def profile(frame, event, _):
            in_pool = any(caller.f_code in watched for caller, _ in traceback.walk_stack(frame))
            if in_pool and event in ("call", "c_return") and next(moments) == moment:
                raise KeyboardInterrupt

        return profile

    watched = {EnvPool.start.__code__, EnvPool.finish.__code__}
    motors = [SlowMotor() for _ in range(3)]
    with BatchEnv(motors) as envs:
        for moment in itertools.count():
            envs.reset()
            gc.collect(0)  # an exception in a finalizer would be lost
            sys.setprofile(press_at(moment))
            try:
                envs.step(FORWARD)
                break
            except KeyboardInterrupt:
                wait_for(lambda: not any(motor.speed for motor in motors))
            finally:
                sys.setprofile(None)
    assert moment > 20
