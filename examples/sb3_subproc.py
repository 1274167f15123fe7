"""Two simulated robots under SB3's SubprocVecEnv: `python examples/sb3_subproc.py [STEPS [TASK]]`.

Real ones need a `namespace` each. While one robot resets, the other gets no action: its watchdog stops it.
"""

import sys
from functools import partial

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

ROBOTS = 2

if __name__ == "__main__":
    torch.set_num_threads(1)  # a pool of spinning threads would take the cores that the robots need
    steps = int(sys.argv[1]) if sys.argv[1:] else 20_000
    task = sys.argv[2] if sys.argv[2:] else "dxl_reacher"
    robot = partial(gymnasium.make, "rtrl_ros:rtrl_ros/Task-v0", config=task)
    envs = make_vec_env(robot, ROBOTS, vec_env_cls=SubprocVecEnv)
    PPO("MlpPolicy", envs, n_steps=min(steps // ROBOTS, 1024), verbose=1).learn(steps).save("ppo")
    envs.close()  # not after an error: it would wait for a dead worker. The robots stop when Python exits.
