"""The numbers of an action that are no sticks but switches, such as a gripper's open and closed."""

import re

import numpy as np

from rtrl_ros.core.task import Task


def switches_of(task: Task) -> dict[int, np.ndarray]:
    """By index in the action, for actuators with `values`: those values, where low is −1 and high is 1."""
    config, switches = task.config, {}
    for index, name in enumerate(task.action_names):
        owner = re.split(r"[.\[]", name)[0]
        actuator = config.actuators.get(config.action[owner].actuator if owner in config.action else owner)
        if actuator and actuator.values:
            switches[index] = np.interp(actuator.values, [actuator.low[0], actuator.high[0]], [-1, 1])
    return switches
