"""CPU time of a step's own work: a task file's terms, and the same Task by hand in numpy."""

import time

import gymnasium
import numpy as np

import rtrl_ros
from rtrl_ros.config import load_config

STEPS = 1000
NO_TERMS = {"signals": {}, "observation": None, "ends": {}, "reward": {}}


class Navigate(rtrl_ros.Task):
    """`base_navigate`."""

    observation_space = gymnasium.spaces.Box(-99, 99, (16,), np.float32)

    def reset(self, sensors, rng, options):
        self.goal = rng.uniform(-1.6, 1.6, 2)
        self.distance = np.linalg.norm(self.goal - sensors["base"].values[:2])

    def observe(self, sensors):
        base = sensors["base"].values
        yaw = 2 * np.arctan2(base[5], base[6])
        turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
        return np.concatenate([turn @ (self.goal - base[:2]), base[7:], sensors["lidar"].values])

    def evaluate(self, sensors):
        distances = np.linalg.norm(self.goal - sensors["base"].since_last_step[:, :2], axis=1)
        progress, self.distance = self.distance - distances[-1], distances[-1]
        bumped, arrived = (sensors["bumper"].since_last_step > 0.5).any(), (distances < 0.35).any()
        return progress - 2 * bumped + 2 * arrived, bool(bumped or arrived)


class Pick(rtrl_ros.Task):
    """`arm_pick`, with the file's Cartesian action. Its kinematics are those of the UR5e's data sheet."""

    observation_space = gymnasium.spaces.Box(-99, 99, (11,), np.float32)
    LINKS = ((0, 0.1625, 1), (-0.425, 0, 0), (-0.3922, 0, 0), (0, 0.1333, 1), (0, 0.0997, -1), (0, 0.25, 0))

    def reset(self, sensors, rng, options):
        self.lifted_s, self.last_action = 0.0, np.zeros(4)

    def observe(self, sensors):
        pose, angles = np.eye(4), sensors["arm"].position
        for c, s, (a, d, twist) in zip(np.cos(angles), np.sin(angles), self.LINKS, strict=True):
            flat = 1 - abs(twist)
            rows = [c, -s * flat, s * twist, a * c], [s, c * flat, -c * twist, a * s], [0, twist, flat, d]
            pose = pose @ np.array([*rows, [0, 0, 0, 1]])
        tool = pose[:3, 3]
        return np.concatenate([tool, sensors["hand"].values, self.last_action, sensors["cube"].values - tool])

    def evaluate(self, sensors):
        is_up = (sensors["cube"].since_last_step[:, 2] > 0.1).all()
        self.lifted_s = self.lifted_s + self.config.dt if is_up else 0.0
        return float(self.lifted_s >= 0.2), self.lifted_s >= 0.2


class Stopwatch:
    """Adds up the CPU time of calls."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *args):
        began = time.thread_time()
        result = self.function(*args)
        self.seconds += time.thread_time() - began
        return result


def measure(*configs):
    """For each, median microseconds from samples to observation, and from action to command."""
    envs = [gymnasium.make("rtrl_ros/Task-v0", config=config, lockstep=True).unwrapped for config in configs]
    times = [[] for _ in envs]
    for env in envs:
        env.reset(seed=0)
        env.action_space.seed(0)
        backend = env._runner._loop.backend
        backend.wait = Stopwatch(backend.wait)
    for _ in range(STEPS):
        for env, rows in zip(envs, times, strict=True):  # in turns, so that all meet the same load
            form, sense = Stopwatch(env.form), Stopwatch(env.sense_wait)
            form(env.action_space.sample())
            env.send()
            (simulation := env._runner._loop.backend.wait).seconds = 0.0
            has_ended = sense()[4]["cause"]
            rows.append((sense.seconds - simulation.seconds, form.seconds))
            if has_ended:
                env.reset()
    for env in envs:
        env.close()
    return np.median(times, axis=1) * 1e6


if __name__ == "__main__":
    print(f"{'task':16} {'terms µs':>9} {'by hand µs':>11} {'action µs':>10}")
    tool = {"signals": {"tool": load_config("arm_pick").signals["tool"]}}
    for name, by_hand in (("base_navigate", {"task": Navigate}), ("arm_pick", {"task": Pick, **tool})):
        by_hand["reset"] = {"service": load_config(name).reset.service}
        terms, hand = measure(name, load_config(name, **NO_TERMS | by_hand))
        print(f"{name:16} {terms[0]:9.0f} {hand[0]:11.0f} {terms[1]:10.0f}")
