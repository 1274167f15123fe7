"""Simulated robots inside `step`."""

import subprocess
import sys
import time

import numpy as np
import pytest
from conformance import check_contract
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import iterate

from rtrl_ros import ConfigError, RobotFault, Task
from rtrl_ros.config import load_config
from rtrl_ros.config.code import load_code
from rtrl_ros.record import episodes
from rtrl_ros.registry import BUNDLED


def servo(sensor=None, actuator=None, **top):
    """The simulated servo with no Task. It reports every 10 ms."""
    bundled = load_config("dxl_reacher").as_plain()
    return {
        "dt": 0.04,
        "lockstep": True,
        "simulator": bundled["simulator"],
        "sensors": {"servo": bundled["sensors"]["servo"] | {"bounds": {}} | (sensor or {})},
        "actuators": {"servo": bundled["actuators"]["servo"] | (actuator or {})},
        **top,
    }


def play(env, seed, steps=25):
    """With the same actions for a seed, and on through the ends of episodes."""
    env.action_space.seed(seed)
    history = [env.reset(seed=seed)]
    for _ in range(steps):
        history.append(env.step(env.action_space.sample()))
        if history[-1][4]["cause"]:
            history.append(env.reset())
    return history


@pytest.mark.parametrize("name", BUNDLED.values())
def test_a_seed_gives_the_same_run_whatever_came_before(name, make):
    used, new = (make(name, lockstep=True, episode_steps=10) for _ in range(2))
    other = play(used, seed=1, steps=17)
    used.act(used.action_space.sample())
    run = play(used, seed=2)
    assert data_equivalence(run, play(new, seed=2), exact=True)
    assert not data_equivalence(run[:5], other[:5])
    check_contract(new)


@pytest.mark.parametrize("run_mode", ["multithread", "multiprocess"])
def test_run_modes_give_the_same_run(run_mode, make):
    runs = [play(make("dxl_tracker", lockstep=True, run_mode=mode), 4) for mode in ("singlethread", run_mode)]
    assert data_equivalence(*runs, exact=True)


def test_the_controller_of_the_live_pendulum_balances_it(make):
    env = make("double_pendulum", lockstep=True)
    controller = load_code(env.config.agent)(env)
    observation, info = env.reset(seed=0)
    while not info["cause"]:
        observation, *_, info = env.step(controller(observation))
    assert info["cause"] == "step limit"


def test_only_a_wait_lets_time_pass(make):
    env = make(servo(actuator={"timeout": 0.05}))
    start, _ = env.reset()
    env.act([0.3])
    time.sleep(0.15)
    assert env.sense()[0].tolist() == start.tolist()
    moved, *_, info = env.sense_wait()
    assert moved[0] > start[0]
    assert (info["stalled"], info["overrun"], info["age"]) == (False, 0, {"servo": 0})


@pytest.mark.parametrize(
    ("dt", "sync"), [(0.04, "servo"), (0.025, "servo"), (0.0037, "servo"), (0.04, False)]
)
def test_steps_last_dt_and_miss_no_sample(dt, sync, make):
    env = make(servo(dt=dt, sync=sync))
    seen = []
    env.task.evaluate = lambda sensors: (seen.append(sensors) or len(sensors["servo"].since_last_step), False)
    env.reset()
    samples = sum(env.step([0.0])[1] for _ in range(100))
    assert np.diff([sensors.time for sensors in seen]) == pytest.approx(dt)
    assert samples == round(100 * dt / 0.01)


def test_a_command_misses_one_physics_step_as_it_does_live(make):
    env = make(servo(sensor={"fields": ["effort"]}, dt=0.001))
    env.reset()
    for _ in range(9):
        env.step([0.0])
    assert env.step([0.5])[0] == 0
    assert [env.step([0.5])[0] for _ in range(10)][-1] > 0


def test_the_first_window_is_whole_and_from_after_the_reset(make):
    env = make(servo(sensor={"fields": ["velocity"], "window": 30}))
    env.reset()
    assert [env.step([0.6])[0] for _ in range(10)][-1].all()
    assert env.reset()[0].tolist() == [0] * 30


def test_limits_rates_and_the_watchdog(make):
    env = make(servo(actuator={"max_rate": 5, "timeout": 0.1}))
    env.reset()
    assert [env.step([9.0])[4]["applied"][0] for _ in range(4)] == pytest.approx([0.2, 0.4, 0.6, 0.6])
    infos = [env.sense_wait()[4] for _ in range(3)]
    assert [(info["stalled"], info["applied"][0]) for info in infos] == [(False, 0.6), (True, 0), (False, 0)]


def test_leaving_bounds_stops_the_robot_within_the_step(make):
    env = make(servo(sensor={"fields": ["velocity", "effort"], "bounds": {"velocity": {"high": 0.5}}}, dt=1))
    env.reset()
    (velocity, effort), _, terminated, truncated, info = env.step([0.6])
    assert (terminated, truncated) == (False, True)
    assert info["cause"].startswith("bounds: servo.velocity")
    assert effort == 0 and velocity < 0.5


def test_a_reset_out_of_bounds_or_with_an_unready_driver_is_a_fault(make):
    with pytest.raises(RobotFault, match="after the reset"):
        make(servo(sensor={"bounds": {"position": {"low": 3}}})).reset()
    never = load_config("ur_reacher2").require[0].model_dump() | {"equals": False}
    with pytest.raises(RobotFault, match="not ready"):
        make("ur_reacher2", lockstep=True, require=[never], connect_timeout=0.1).reset()


def test_an_endless_reset_can_be_abandoned(make):
    env = make(servo(reset={"timeout": 86400}, task="test_lockstep:Endless"))
    env.reset(blocking=False, options={"endless": True})
    assert env.resetting
    env.reset()
    assert env.step([0.1])[4]["applied"] == 0.1


class Endless(Task):
    def reset(self, sensors, rng, options):
        while options:
            yield {}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (servo(sensor={"topic": "joint_state"}), "Did you mean 'joint_states'"),
        (servo(actuator={"type": "std_msgs/msg/Float32MultiArray"}), "Float64MultiArray"),
        (servo(reset={"service": "home"}), "no service 'home'"),
    ],
)
def test_what_the_simulator_lacks_is_named(config, message, make):
    with pytest.raises(ConfigError, match=message):
        make(config).reset()


def test_it_starts_no_socket_and_no_process():
    code = """
import gymnasium, psutil
env = gymnasium.make("rtrl_ros:rtrl_ros/DoublePendulum-v0", lockstep=True)
env.reset()
env.step([0.0])
assert not psutil.Process().children() and not psutil.Process().net_connections()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["double_pendulum", "ur_reacher2", "dxl_reacher_camera", "create_docker"])
def test_a_recording_replays_exactly(name, make, tmp_path):
    env = make(name, lockstep=True, episode_steps=10, record=tmp_path / "bag")
    history = play(env, seed=0)
    env.close()
    history += play(env, seed=1, steps=3)
    env.close()
    replayed = list(episodes(tmp_path / "bag", env.task))
    observations = [seen for e in replayed for seen in iterate(env.observation_space, e.observations)]
    assert data_equivalence(observations, [entry[0] for entry in history], exact=True)
    rewards = [reward for episode in replayed for reward in episode.rewards]
    assert rewards == [entry[1] for entry in history if len(entry) == 5]
