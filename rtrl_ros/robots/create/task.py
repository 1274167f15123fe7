"""Drive forward, or onto the dock, by wheel speeds."""

from collections.abc import Generator
from math import atan2, ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtrl_ros.core.sensors import Sensor, Sensors
from rtrl_ros.core.task import Packets
from rtrl_ros.robots.create import FORCE_FIELD, GREEN_BUOY, MAX_ACTION, MODEL, RED_BUOY, WHEEL_BASE_M
from rtrl_ros.robots.task import RenderedTask, clipped, symmetric_box

TWIST_FROM_WHEELS = np.array([[0.5, 0.5], [-1 / WHEEL_BASE_M, 1 / WHEEL_BASE_M]])
WHEELS_FROM_TWIST = np.linalg.inv(TWIST_FROM_WHEELS)
BACK_OFF = (-MAX_ACTION, -MAX_ACTION), 1.0


class Mover(RenderedTask):
    model_file = MODEL
    observation_space = symmetric_box(1, 8)
    action_space = symmetric_box(MAX_ACTION, 2)

    def reset(
        self, sensors: Sensors, rng: np.random.Generator, options: dict[str, Any]
    ) -> Generator[Packets, Sensors, None]:
        for wheels, duration_s in self.retreat(sensors, rng):
            for _ in range(ceil(duration_s / self.config.dt)):
                sensors = yield self.actuate(wheels, sensors)
        while sensors["bumper"].values[:2].any():  # it has backed into a corner
            sensors = yield self.actuate([-MAX_ACTION, MAX_ACTION], sensors)

    def retreat(self, sensors: Sensors, rng: np.random.Generator) -> list[tuple[ArrayLike, float]]:
        """The reset's wheel speeds, and the seconds for each."""
        at_a_wall = bumps(sensors).any() or wall_distances(sensors).min() < 0.15
        return [BACK_OFF] if at_a_wall else []

    def observe(self, sensors: Sensors) -> np.ndarray:
        return clipped(np.concatenate([wall_distances(sensors), last_action(sensors)]), 1)

    def evaluate(self, sensors: Sensors) -> tuple[float, bool]:
        distance_mm = 1000 * forward_speed(sensors) * self.config.dt
        return 0.15 * distance_mm, bool(bumps(sensors).any())

    def actuate(self, action: ArrayLike, sensors: Sensors) -> Packets:
        return {"base": TWIST_FROM_WHEELS @ clipped(action, MAX_ACTION)}

    def applied_action(self, action: np.ndarray, applied: np.ndarray) -> np.ndarray:
        return clipped(WHEELS_FROM_TWIST @ applied, MAX_ACTION)

    def pose(self, sensors: Sensors) -> tuple[list[float], None]:
        _, x, y, z, w = sensors["base"].values
        return [x, y, 2 * atan2(z, w)], None


class Docker(Mover):
    observation_space = symmetric_box(1, 20)

    def __init__(self) -> None:
        if self.config.sensors["beams"].window % 3:
            raise self.config.error("must be a multiple of 3", "sensors", "beams", "window")

    def retreat(self, sensors: Sensors, rng: np.random.Generator) -> list[tuple[ArrayLike, float]]:
        if charging(sensors):
            return [BACK_OFF, (rng.uniform(-MAX_ACTION, -0.03, 2), 2.0)]
        return super().retreat(sensors, rng)

    def observe(self, sensors: Sensors) -> np.ndarray:
        parts = (
            wall_distances(sensors),
            beams(sensors),
            bumps(sensors),
            [charging(sensors)],
            last_action(sensors),
        )
        return clipped(np.concatenate(parts, axis=None), 1)

    def evaluate(self, sensors: Sensors) -> tuple[float, bool]:
        beam = beams(sensors).mean(axis=0) @ (0.65, 0.15, 0.65)
        rate = 150 * charging(sensors) + 4 * beam - 10 * bumps(sensors).sum() + 75 * forward_speed(sensors)
        return float(rate) * self.config.dt, False


def this_step(sensor: Sensor) -> np.ndarray:
    """The samples since the last step, or else the latest."""
    return sensor.since_last_step if len(sensor.since_last_step) else sensor.window[-1:]


def forward_speed(sensors: Sensors) -> float:
    return float(this_step(sensors["base"])[:, 0].mean())


def bumps(sensors: Sensors) -> np.ndarray:
    """Whether the left and the right switch were pressed at any time in this step."""
    return this_step(sensors["bumper"])[:, :2].max(axis=0)


def wall_distances(sensors: Sensors) -> np.ndarray:
    """Reflected light falls with the square of distance. This is 0 at a wall and 1 from about 0.4 m."""
    return 3 / np.sqrt(np.maximum(sensors["bumper"].values[2:], 9))


def beams(sensors: Sensors) -> np.ndarray:
    """How often green buoy, force field and red buoy were seen in each third of the window, newest first."""
    characters = sensors["beams"].window[::-1].astype(int)
    seen = (characters & (GREEN_BUOY, FORCE_FIELD, RED_BUOY)) > 0
    return seen.reshape(3, -1, 3).mean(axis=1)


def charging(sensors: Sensors) -> float:
    return float((this_step(sensors["battery"]) > 0).mean())


def last_action(sensors: Sensors) -> np.ndarray:
    return WHEELS_FROM_TWIST @ sensors.applied / MAX_ACTION
