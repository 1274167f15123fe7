"""Keep the double pendulum upright."""

from math import cos, sin

import numpy as np

from rtrl_ros.core.sensors import Sensors
from rtrl_ros.robots.pendulum import MODEL
from rtrl_ros.robots.task import RenderedTask, clipped, symmetric_box

ROD_LENGTH_M = 0.6
LIMIT = 10.0


class Balance(RenderedTask):
    model_file = MODEL
    observation_space = symmetric_box(LIMIT, 11)

    def observe(self, sensors: Sensors) -> np.ndarray:
        x, speed, force = sensors["cart"].values.tolist()
        lower, upper, lower_speed, upper_speed, *torques = sensors["rod"].values.tolist()
        angles = sin(lower), sin(upper), cos(lower), cos(upper)
        return clipped([x, *angles, speed, lower_speed, upper_speed, force, *torques], LIMIT)

    def evaluate(self, sensors: Sensors) -> tuple[float, bool]:
        lower, upper, lower_speed, upper_speed, *_ = sensors["rod"].values.tolist()
        tip_x = float(sensors["cart"].values[0]) + ROD_LENGTH_M * (sin(lower) + sin(lower + upper))
        tip_y = ROD_LENGTH_M * (cos(lower) + cos(lower + upper))
        reward = 10 - 0.01 * tip_x**2 - (tip_y - 2) ** 2 - 0.001 * lower_speed**2 - 0.005 * upper_speed**2
        return reward, tip_y <= 1

    def pose(self, sensors: Sensors) -> tuple[list[float], None]:
        return [*sensors["cart"].position, *sensors["rod"].position], None
