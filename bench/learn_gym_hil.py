"""The default learner beside LeRobot's SAC and plain cloning, on gym-hil's PandaPickCube with a random cube.

    python bench/learn_gym_hil.py [rtrl] [cloning] [lerobot] [--seeds 30 31 32] [--cpu-limit 480]

It needs gym-hil, and for `lerobot` LeRobot 0.7. It needs no ROS and no screen.
All get the raw state, the sparse reward, one thread, and the same 20 scripted demonstrations. The same
scripted person takes over. A learner is tried before its first step and then every 250 steps, until 95 of
100 unaided trials succeed. CPU time is the learner's: pretraining counts, acting and simulation do not.
"""

import argparse
import time
from types import SimpleNamespace
from unittest import mock

import gymnasium
import numpy as np
import torch
from learn_targets import FIRST_TRIAL_SEED, Learning, demonstrate, segments

from rtrl_ros.core.switches import switches_of
from rtrl_ros.learn.interface import Interface
from rtrl_ros.policies.demonstrator import Demonstrator

DEMONSTRATIONS, TRIALS, ALLOWED_FAILURES = 20, 100, 5
VELOCITIES, GRIPPER, HAND, CUBE = slice(7, 14), 14, slice(15, 18), slice(18, 21)  # in the state
OPEN, STAY, CLOSE = 0, 1, 2  # the action's last number
SLOWS_WITHIN_M = 0.12  # with less, the person's delay makes the hand swing past the cube


class PandaPick(gymnasium.Env):
    """gym-hil's task, with a flat state and what `Learning` and `Demonstrator` read of a `RealTimeEnv`."""

    dt = 0.1
    _gripper = SimpleNamespace(values=[OPEN, STAY, CLOSE], low=[OPEN], high=[CLOSE])
    config = SimpleNamespace(dt=dt, knows_success=True, reward={}, action={}, actuators={"gripper": _gripper})
    task = SimpleNamespace(config=config, action_names=["x", "y", "z", "gripper"])

    def __init__(self):
        with mock.patch("mujoco.Renderer"):  # it opens one even if no picture is asked for
            env = gymnasium.make(
                "gym_hil:gym_hil/PandaPickCube-v0",
                random_block_position=True,
                reset_delay_seconds=0,
                disable_env_checker=True,
            )
        self._env = gymnasium.wrappers.FlattenObservation(env)
        self.observation_space, self.action_space = self._env.observation_space, env.action_space

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)  # it places the cube with numpy's global generator
        return self._env.reset(seed=seed)[0], {"cause": None}

    def step(self, action):
        action = np.float32([*action[:3], round(action[3])])  # as an actuator with `values` does
        state, reward, terminated, truncated, info = self._env.step(action)
        cause = "terminated" if terminated else "time" if truncated else None
        info = {"cause": cause, "is_success": bool(info["succeed"]), "applied_action": action}
        return state, reward, terminated, truncated, info


def pick(state):
    """What the person means to do: go above the cube, down to it, close, and lift."""
    offset = state[CUBE] - state[HAND]
    aside, is_near = np.linalg.norm(offset[:2]), np.linalg.norm(offset) < 0.04
    if state[GRIPPER] and is_near:
        return np.float32([0, 0, 1, CLOSE])
    is_there = aside < 0.02 and offset[2] > -0.015
    offset[2] += np.clip(2 * (aside - 0.02), 0, 0.08)
    return np.float32(
        [*np.clip(offset / SLOWS_WITHIN_M, -1, 1), CLOSE if is_there else STAY if is_near else OPEN]
    )


class LeRobotLearning:
    """LeRobot's SAC, put together as `lerobot.rl.learner` does, with the settings of its gym-hil example.

    That learner trains without a pause, so it gets a step's length of CPU time for each step. Steps and
    weights cross between episodes.
    """

    def __init__(self, env, interface, seed, demonstrations, person):
        from lerobot.configs import FeatureType, PolicyFeature
        from lerobot.policies import GaussianActorConfig, GaussianActorPolicy, make_pre_post_processors
        from lerobot.rl.algorithms.sac import SACAlgorithm, SACAlgorithmConfig
        from lerobot.rl.buffer import ReplayBuffer
        from lerobot.rl.data_sources import OnlineOfflineMixer
        from lerobot.rl.trainer import RLTrainer

        torch.manual_seed(seed)
        self._env, self._interface, self._seed, self._person = env, interface, seed, person
        self._patience = np.median([sum(map(len, episode)) for episode in demonstrations])
        shown = [segment for episode in demonstrations for segment in episode]
        states = np.concatenate([segment.inputs["state"] for segment in shown])
        low, high = states.min(axis=0), states.max(axis=0)
        low[VELOCITIES], high[VELOCITIES] = -100, 100  # as in the example
        config = GaussianActorConfig(
            input_features={"observation.state": PolicyFeature(FeatureType.STATE, low.shape)},
            output_features={"action": PolicyFeature(FeatureType.ACTION, (3,))},
            dataset_stats={"observation.state": {"min": low.tolist(), "max": high.tolist()}},
            num_discrete_actions=3,
            latent_dim=64,
        )
        config.policy_kwargs.std_max = 5
        settings = SACAlgorithmConfig(
            policy_config=config, discount=0.97, temperature_init=0.01, utd_ratio=2, grad_clip_norm=10
        )
        self._policy = GaussianActorPolicy(config)
        self._preprocessor, _ = make_pre_post_processors(config, dataset_stats=config.dataset_stats)
        self._online, self._offline = (
            ReplayBuffer(capacity, "cpu", list(config.input_features), use_drq=False)
            for capacity in (config.online_buffer_capacity, config.offline_buffer_capacity)
        )
        mixer = OnlineOfflineMixer(self._online, self._offline, online_ratio=0.5)
        algorithm = SACAlgorithm(self._policy, settings)
        self._trainer = RLTrainer(algorithm, mixer, batch_size=256, preprocessor=self._preprocessor)
        for segment in shown:
            self._add(segment, [])
        self.steps, self.cpu_s, self.algorithm = 0, 0.0, SimpleNamespace(updates=0)

    def train_until(self, steps):
        while self.steps < steps:
            self._episode_steps = 0
            for segment in segments(
                self._env, self._interface, self._choose, 10_000 * self._seed + self.steps
            ):
                self._add(segment, [self._online])
            self.steps += self._episode_steps
            if self.steps >= self._policy.config.online_step_before_learning:
                began = time.process_time()
                while time.process_time() - began < self._episode_steps * self._env.dt:
                    self._trainer.training_step()
                    self.algorithm.updates += 1
                self.cpu_s += time.process_time() - began

    @torch.no_grad()
    def _act(self, state, explore=False):
        batch = self._preprocessor.process_observation({"observation.state": torch.tensor(state[None])})
        action = self._policy.select_action(batch)[0]
        if not explore:
            action[:3] = self._policy(batch)["action_mean"][0].tanh()
        return action.numpy()

    def policy(self):
        return self._act

    def _choose(self, state, _):
        """The person takes over as in `Learning`."""
        self._episode_steps += 1
        if self._episode_steps > self._patience:
            return self._person(state), True
        self._person.reset()
        return self._act(state, explore=True), False

    def _add(self, segment, buffers):
        """What a person did goes to the offline buffer too. Moving the gripper costs its critic a little."""
        for step, takeover in zip(segment.steps(with_takeovers=True), segment.takeover, strict=True):
            state, after = (torch.tensor(it["state"][None]) for it in (step.inputs, step.next_inputs))
            for buffer in buffers + [self._offline] * bool(takeover):
                buffer.add(
                    state={"observation.state": state},
                    action=torch.tensor(self._interface.to_robot(step.action)[None]),
                    reward=step.reward,
                    next_state={"observation.state": after},
                    done=bool(step.terminated),
                    truncated=False,
                    complementary_info={"discrete_penalty": -0.02 * (state != after)[:, GRIPPER]},
                )


def try_out(env, interface, agent, allowed_failures):
    """Successes and trials. It gives up at one failure too many, since this simulator is slow."""
    successes = trials = 0
    while trials < TRIALS and trials - successes <= allowed_failures:
        *_, last = segments(env, interface, lambda it, _: (agent(it), False), FIRST_TRIAL_SEED + trials)
        successes, trials = successes + last.episode["is_success"], trials + 1
    return successes, trials


def measure(name, env, seed, args):
    interface = Interface(env.observation_space, env.action_space, switches=switches_of(env.task))
    person = Demonstrator(env, pick, seed=seed)
    shown = demonstrate(env, interface, person, DEMONSTRATIONS, 500_000 + 1000 * seed)
    if name == "lerobot":
        learning = LeRobotLearning(env, interface, seed, shown, person)
    else:
        hyper = {"reinforcement": 0} if name == "cloning" else {}
        learning = Learning(env, interface, "td3", hyper, seed, shown, person)
    while True:
        allowed = TRIALS if name == "cloning" else ALLOWED_FAILURES
        successes, trials = try_out(env, interface, learning.policy(), allowed)
        spent = f"{learning.steps} steps, {learning.algorithm.updates} updates, {learning.cpu_s:.1f} s of CPU"
        print(f"{name} seed {seed}: {successes}/{trials} after {spent}", flush=True)
        if name == "cloning" or successes >= TRIALS - ALLOWED_FAILURES:
            return
        if learning.cpu_s >= args.cpu_limit or learning.steps >= args.step_limit:
            print(f"{name} seed {seed}: cut off, short of 95%", flush=True)
            return
        learning.train_until((learning.steps // args.every + 1) * args.every)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("learners", nargs="+", choices=["rtrl", "cloning", "lerobot"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[30, 31, 32])
    parser.add_argument("--every", type=int, default=250, help="steps between two rounds of trials")
    parser.add_argument("--cpu-limit", type=float, default=480, help="in seconds, for each run")
    parser.add_argument("--step-limit", type=int, default=5000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    env = PandaPick()
    for name in args.learners:
        for seed in args.seeds:
            measure(name, env, seed, args)


if __name__ == "__main__":
    main()
