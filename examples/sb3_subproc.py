"""Two live robots under Stable-Baselines3's SubprocVecEnv: `python examples/sb3_subproc.py [STEPS]`.

While one robot resets, the other gets no action, and its watchdog stops it.
"""

import contextlib
import sys

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

ROBOTS = 2


def servo() -> gymnasium.Env:
    return gymnasium.make("rtrl_ros:rtrl_ros/DxlReacher-v0")


if __name__ == "__main__":
    torch.set_num_threads(1)  # a pool of spinning threads would take the cores that the robots need
    steps = int(sys.argv[1]) if sys.argv[1:] else 20_000
    with contextlib.closing(make_vec_env(servo, ROBOTS, vec_env_cls=SubprocVecEnv)) as envs:
        PPO("MlpPolicy", envs, n_steps=min(steps // ROBOTS, 1024), verbose=1).learn(steps).save("ppo_servos")
