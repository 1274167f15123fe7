"""Tasks for tests. They are in a module so that another process can import them."""

import time

import numpy as np
from gymnasium import spaces

import rtrl_ros


class Homing(rtrl_ros.Task):
    """Drives to zero, draws a target, and ends when joint `a` passes `params.end`."""

    observation_space = spaces.Box(-10, 10, (4,), np.float32)

    def reset(self, sensors, rng, options):
        self.target = options.get("target", rng.uniform(-1, 1, 2))
        while abs(sensors["arm"].position).max() > 0.1:
            sensors = yield {"arm": -5 * sensors["arm"].position}

    def observe(self, sensors):
        return np.concatenate([sensors["arm"].position, self.target])

    def evaluate(self, sensors):
        position = sensors["arm"].position[0]
        return -position, position > self.config.params.get("end", np.inf)


class Bump(rtrl_ros.Task):
    def evaluate(self, sensors):
        return len(sensors["arm"].since_last_step), sensors["bumper"].since_last_step.any()


class Buttons(rtrl_ros.Task):
    action_space = spaces.Discrete(3)

    def actuate(self, action, sensors):
        return [{"arm": [0.5, 0.5]}, {"leg": [0, 0]}, {"arm": [np.nan, 0]}][action]


class Endless(rtrl_ros.Task):
    def reset(self, sensors, rng, options):
        while not options.get("skip"):
            yield {"arm": [1, 1]}


class Diary(rtrl_ros.Task):
    def reset(self, sensors, rng, options):
        self.seen = []

    def evaluate(self, sensors):
        self.seen.append(sensors.time)
        return len(self.seen), False


class Counting(rtrl_ros.Task):
    """Its reward is how often its hooks have run."""

    calls = 0

    def observe(self, sensors):
        self.calls += 1
        return super().observe(sensors)

    def applied_action(self, action, applied):
        self.calls += 1
        return applied

    def evaluate(self, sensors):
        self.calls += 1
        return self.calls, False


def slow_while_moving(sample):
    time.sleep(0.03 if sample.values.any() else 0)
    return sample.values
