"""Plain Stable-Baselines3 on a live robot: `python examples/sb3_ppo.py [STEPS [TASK]]`.

PPO's update takes many times `dt`. The watchdog stops the robot meanwhile, and the episode then goes on.
"""

import sys

import gymnasium
import torch
from stable_baselines3 import PPO

torch.set_num_threads(1)  # a pool of spinning threads would take the cores that the robot needs
steps = int(sys.argv[1]) if sys.argv[1:] else 20_000
task = sys.argv[2] if sys.argv[2:] else "dxl_reacher"
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=task) as env:
    PPO("MlpPolicy", env, n_steps=min(steps, 2048), verbose=1).learn(steps).save("ppo")
