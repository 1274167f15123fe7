"""The bundled environments. What would be mostly waiting runs in lock-step, and the rest live."""

import subprocess
import sys
import time
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from rclpy.executors import SingleThreadedExecutor

from rtrl_ros.config import load_config
from rtrl_ros.policies.agents import load_agent
from rtrl_ros.registry import BUNDLED
from rtrl_ros.robots.create.simulator import Create
from rtrl_ros.robots.ur5.kinematics import fingertip
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.context import open_node
from rtrl_ros.system.process import Child

WITH_A_TASK = [name for name, file in BUNDLED.items() if load_config(file).task]


def make(name, **overrides):
    """The bundled environment: in lock-step as it ships, and live with time-outs for a loaded machine."""
    if overrides.get("lockstep"):
        return closing(gymnasium.make(f"rtrl_ros/{name}", **overrides))
    config = load_config(BUNDLED[name])
    patient = {
        key: {part: spec.model_copy(update={"timeout": 5.0}) for part, spec in getattr(config, key).items()}
        for key in ("sensors", "actuators")
    }
    return closing(gymnasium.make(f"rtrl_ros/{name}", connect_timeout=60, **{**patient, **overrides}))


def scripted(env):
    return load_agent(env.unwrapped.config.agent, env)


def episode(env, agent, seed=0, until=lambda observation: False):
    """The rewards, and what the last step returned."""
    observation, _ = env.reset(seed=seed)
    rewards = []
    while True:
        observation, reward, terminated, truncated, _ = last = env.step(agent(observation))
        assert observation in env.observation_space
        rewards.append(reward)
        if terminated or truncated or until(observation):
            return rewards, last


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", WITH_A_TASK)
def test_it_passes_check_env_and_renders(name):
    with make(name, render_mode="rgb_array") as env:
        check_env(env.unwrapped, skip_render_check=name != "DxlReacher-v0")  # it starts a second robot
        picture = env.render()
        assert picture.shape == (360, 480, 3) and picture.std() > 10


def test_the_pendulum_falls_unless_the_regulator_holds_it():
    with make("DoublePendulum-v0", lockstep=True) as env:
        rewards, (*_, terminated, _, _) = episode(env, lambda _: np.zeros(1))
        assert terminated and len(rewards) < 200
        rewards, (observation, *_) = episode(env, scripted(env))
        assert len(rewards) == 200 and observation.shape == (11,)
        assert rewards[-1] == pytest.approx(10 - 0.8**2, abs=0.05)


@pytest.mark.parametrize("name", WITH_A_TASK)
def test_the_scripted_controller_is_far_better_than_chance(name):
    with make(name, lockstep=True) as env:
        env.action_space.seed(0)
        agents = scripted(env), lambda _: env.action_space.sample()
        script, chance = (sum(sum(episode(env, agent, seed)[0]) for seed in (1, 2)) for agent in agents)
        assert script - chance > 0.7 * max(abs(script), abs(chance))


def test_the_servo_is_brought_to_its_target_by_sight_and_reset_to_the_centre():
    with make("DxlReacherCamera-v0", episode_steps=30, lockstep=True) as env:
        rewards, _ = episode(env, scripted(env), seed=3)
        assert rewards[0] < -0.5 and np.median(rewards[-10:]) > -0.15
        env.reset(seed=3)
        assert env.unwrapped.sense()[1] == pytest.approx(rewards[0], abs=0.3)


def test_full_torque_is_pushed_back_and_ends_no_episode():
    with make("DxlReacher-v0", lockstep=True) as env:
        _, (observation, *_, info) = episode(env, lambda _: env.action_space.high, until=lambda o: o[3] < 0)
        assert observation[0] > 1.5 and info["applied_action"] == pytest.approx([-0.3])


@pytest.mark.parametrize(("name", "size"), [("URReacher2-v0", 8), ("URReacher6-v0", 21)])
def test_the_arm_reaches_its_target(name, size):
    with make(name, lockstep=True) as env:
        joints = env.action_space.shape[0]
        rewards, (observation, *_) = episode(
            env, scripted(env), until=lambda o: abs(o[2 * joints : -joints]).max() < 0.05
        )
        assert observation.shape == (size,) and rewards[0] < 2 and rewards[-1] > 4.5


def test_leaving_the_box_truncates_within_five_centimetres_of_it():
    with make("URReacher2-v0", lockstep=True) as env:
        home = np.array(env.unwrapped.config.params["home"])
        _, (observation, _, terminated, truncated, info) = episode(env, lambda _: np.full(2, -0.3))
        assert truncated and not terminated and "fingertip" in info["cause"]
        assert -0.35 < fingertip(home + np.r_[0, observation[:2], 0, 0, 0])[1] < -0.3


def test_the_reset_drives_the_arm_home_from_outside_the_box():
    with make("URReacher2-v0") as env:
        _, (*_, info) = episode(env, lambda _: np.full(2, -0.3))
        assert "fingertip" in info["cause"]
        observation, _ = env.reset()
        assert observation[:2] == pytest.approx(0, abs=0.02)


def test_a_bump_ends_the_movers_episode_and_the_reset_backs_off():
    with make("CreateMover-v0", params={"start_within": [0, 0, 0]}) as env:
        rewards, (at_wall, _, terminated, *_) = episode(env, lambda _: env.action_space.high)
        assert terminated and sum(rewards) == pytest.approx(0.15 * 430, rel=0.25)
        observation, _ = env.reset()
        assert observation[2] > at_wall[2] + 0.2
        assert not env.step(np.zeros(2))[2]


class DockedCreate(Create):
    def place(self):
        super().place()
        self.data.qpos[:] = 0.42, 0, 0


def test_the_reset_leaves_the_dock_and_the_docker_returns():
    with make("CreateDocker-v0", simulator=DockedCreate, lockstep=True) as env:
        rewards, _ = episode(env, scripted(env), until=lambda observation: observation[17] == 1)
        assert (
            len(rewards) > 40 and rewards[0] < 20 * env.unwrapped.dt and rewards[-1] > 100 * env.unwrapped.dt
        )


@pytest.mark.parametrize("name", ["URReacher6-v0", "CreateMover-v0"])
def test_a_decoy_driver_with_the_real_names_hears_nothing(name):
    config = load_config(BUNDLED[name])
    ((key, actuator),) = config.actuators.items()
    absolute = {key: actuator.model_copy(update={"topic": f"/{actuator.topic}", "timeout": 5.0})}
    with open_node("decoy") as decoy, make(name, episode_steps=5, actuators=absolute) as env:
        heard, executor = [], SingleThreadedExecutor(context=decoy.context)
        decoy.create_subscription(interface_class(actuator.type), actuator.topic, heard.append, 100)
        executor.add_node(decoy)
        env.reset()
        deadline = time.monotonic() + 30
        while "simulator" not in decoy.get_node_names():  # or its silence would prove nothing
            assert time.monotonic() < deadline
            executor.spin_once(0.05)
        episode(env, lambda _: env.action_space.high)
        executor.spin_once(0.1)
        assert not heard and decoy.count_publishers(f"/{actuator.topic}") == 0
        assert not any(decoy.count_publishers(f"/{sensor.topic}") for sensor in config.sensors.values())


def test_the_same_file_drives_a_driver_that_runs_by_itself():
    config = load_config("ur_reacher6").as_plain()
    with (
        closing(Child("rtrl_ros.sim.main", {"config": config, "prefix": "/left"})),
        make("URReacher6-v0", sim=False, namespace="left", episode_steps=15) as env,
    ):
        _, (observation, *_) = episode(env, lambda _: np.array([0, 0, 0.2, 0, 0, 0]))
        assert observation[6:12] == pytest.approx([0, 0, 2 / 3, 0, 0, 0], abs=0.05)


def test_list_names_every_task_and_its_id():
    lines = subprocess.check_output([sys.executable, "-m", "rtrl_ros", "list"], text=True).splitlines()
    assert [line.split()[:2] for line in lines] == [[name, f"rtrl_ros/{id}"] for id, name in BUNDLED.items()]
