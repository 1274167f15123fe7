"""Plain Stable-Baselines3 on a live robot: `python examples/sb3_sac.py [STEPS [TASK]]`.

SAC updates between steps, so an update has to fit into `dt`. If one does not, the watchdog stops the robot.
"""

import sys

import gymnasium
import torch
from stable_baselines3 import SAC

torch.set_num_threads(1)  # a pool of spinning threads would take the cores that the robot needs
steps = int(sys.argv[1]) if sys.argv[1:] else 5000
task = sys.argv[2] if sys.argv[2:] else "dxl_reacher"
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=task) as env:
    SAC("MlpPolicy", env, verbose=1).learn(steps).save("sac")
