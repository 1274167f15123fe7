"""Bounds on signals, their penalties, and backing off: on a handed clock, in lock-step and live."""

import threading

import numpy as np
import pytest
from hand_robot import HOLD, robot
from std_srvs.srv import Trigger
from waiting import wait_for

from rtrl_ros import ConfigError, RobotFault
from rtrl_ros.config import load_config
from rtrl_ros.core.clock import ns
from rtrl_ros.env.build import checked_layouts
from rtrl_ros.record import episodes

GO = [0.5, 0.25]


def insertion(**bounds):
    """The peg is pressed on to the plate beside its hole."""
    return load_config("arm_insert").as_plain() | {"bounds": bounds, "ends": {}, "lockstep": True}


def press(env, speed=1.0):
    env.reset(seed=0)
    while not (step := env.step(np.float32([1, 1, -speed])))[4]["cause"]:
        pass
    return step


def spring(sample):
    return 100 * max(0, sample.position[0] - 0.4)


def hang_while_moving(sample):
    if sample.velocity.any():
        threading.Event().wait()
    return 0


def test_a_bound_on_a_signal_ends_the_episode_between_steps_with_its_own_penalty(make):
    height = {"value": "tool.position[2]", "low": 0.045, "penalty": 3}
    _, reward, terminated, truncated, info = press(
        make(insertion(height=height, force={"high": 30}), bounds_penalty=100)
    )
    assert (reward, terminated, truncated) == (-3, True, False)
    assert (
        float(info["cause"].removeprefix("bounds: height[0] is ").partition(",")[0]) > 0.0445
    )  # a step is 3 mm


def test_of_two_bounds_that_one_sample_leaves_the_graver_counts(make):
    light, grave = ({"value": "tool.position[2]", "low": 0.045, "penalty": it} for it in (1, -5))
    assert press(make(insertion(light=light, grave=grave)))[1] == -5


@pytest.mark.parametrize(("keys", "speed", "left"), [({}, 1, 0), ({}, 0.3, 0), ({"back_off": 0}, 1, 30)])
def test_a_force_limit_backs_off_where_a_plain_hold_presses_on(make, keys, speed, left):
    env = make(insertion(force={"high": 30, **keys}))
    assert press(env, speed)[4]["cause"].startswith("bounds: force[0]")
    backend = env.unwrapped._runner._loop.backend
    for _ in range(5):
        backend.wait(None)
    force = np.linalg.norm(backend.buffers["wrist"].read()[0][0, :3])
    assert force == pytest.approx(left, abs=5)


def test_a_bag_is_judged_anew_by_a_bound_on_a_signal(make, tmp_path):
    env = make(insertion(force={"high": 30}), record=str(tmp_path / "bag"))
    cause = press(env)[4]["cause"]
    env.close()
    (recorded,) = episodes(tmp_path / "bag")
    stricter = insertion(height={"value": "tool.position[2]", "low": 0.045})
    shortened = next(iter(episodes(tmp_path / "bag", stricter)))
    assert recorded.cause == cause and shortened.cause.startswith("bounds: height")
    assert len(shortened.rewards) < len(recorded.rewards)


def test_backing_off_goes_no_further_than_to_where_the_force_began_to_rise():
    r = robot({"bounds": {"effort": {"function": f"{__file__}:spring", "high": 10}}}, HOLD)
    for step in range(52):
        r.supervisor.command([1, 0], ns(step / 100))
        r.sense(step / 100, a=step / 100, b=0.0)
    assert r.sent[-1] == pytest.approx([0.4, 0])


def test_backing_off_outlasts_the_repeats_of_its_stop_and_never_leaps():
    r = robot({"bounds": {"position": {"high": 0.5, "back_off": 2}}}, HOLD)
    for step in range(52):
        r.supervisor.command([1, 0], ns(step / 100))
        r.sense(step / 100, a=step / 100, b=0.0)
    retreat = r.sent[-1]
    assert 0.51 - 0.2 <= retreat[0] < 0.51 - 0.1  # `max_rate` is 1
    r.sense(0.52, a=0.4, b=0.0)
    r.actuator.stop(is_renewal=True)
    assert r.sent[-1] == retreat
    r.supervisor.stop_all(ns(0.52), even_at_rest=True)
    assert r.sent[-1] == [0.4, 0]


@pytest.mark.parametrize(
    ("bounds", "complaint"),
    [
        ({"forse": {"high": 1}}, "bounds.forse.*Did you mean 'force'"),
        ({"tool.position": {"high": [1, 2]}}, "has 3 values, but its bounds have 2"),
        ({"goal": {"high": 1}}, "sensors alone"),
        ({"force": {"high": 1, "function": "math:sqrt"}}, "name a signal"),
        ({"force": {"high": 1, "back_off": 9}}, "back_off"),
    ],
)
def test_a_bound_that_does_not_fit_is_refused_with_no_robot(bounds, complaint):
    task = insertion(**bounds)
    task["signals"]["goal"] = {"random": {"low": 0, "high": 1}}
    with pytest.raises(ConfigError, match=complaint):
        checked_layouts(load_config(task))


def test_only_a_hold_can_back_off():
    with pytest.raises(ConfigError, match="needs a `hold`"):
        robot({"bounds": {"position": {"high": 1, "back_off": 0.2}}})


def test_after_a_fatal_bound_on_a_signal_nothing_moves_until_a_person_says_so(arm, make):
    bounds = {"reach": {"high": 0.1, "fatal": True}}
    env = make(arm.task(signals={"reach": {"norm": "arm.position"}}, bounds=bounds))
    env.reset()
    assert wait_for(lambda: env.step(GO)[4]["cause"]).startswith("bounds: reach[0]")
    arm.wait_until_stopped()
    arm.position[:] = 0, 0
    reset = threading.Thread(target=env.reset, daemon=True)
    reset.start()
    wait_for(lambda: reset.is_alive() and arm.call("rtrl/confirm", Trigger).success)
    reset.join()
    assert env.reset()[0].tolist() == [0, 0]  # and only once


def test_a_function_that_hangs_holds_up_neither_the_stop_nor_the_end(arm, make):
    bounds = {"stuck": {"function": f"{__file__}:hang_while_moving", "high": 1}}
    env = make(arm.task({"fields": ["velocity"], "bounds": bounds, "timeout": 1.5}))
    env.reset()
    with pytest.raises(RobotFault, match="sensor 'arm'"):
        wait_for(lambda: not env.step(GO))
    arm.wait_until_stopped()
