"""CPU time of a step's own work: a task file's terms, and the same Task by hand in numpy."""

import time

import gymnasium
import numpy as np
from ruamel.yaml import YAML

import rtrl_ros
from rtrl_ros.config import load_config

STEPS = 1000
NO_TERMS = {"signals": {}, "observation": None, "ends": {}, "reward": {}}
TINY = """
task: null
observation: [servo.position, {value: servo.velocity, scale: 0.1}]
reward:
  near: {distance: servo.position, to: 0.5, weight: -1}
ends:
  far: {value: servo.position, below: -2, above: 2}
"""
LARGE = """
signals:
  to_goal: {of: [1, 1], in: base.pose.pose}
  distance: {norm: to_goal}
  to_home: {of: [0, 0], in: base.pose.pose}
  range: {norm: to_home}
  down: {gravity: base.pose.pose.orientation}
  turn: {angle: [base.pose.pose.orientation, [0, 0, 0, 1]]}
  slip: {difference: ["base[7:9]", [0.3, 0]]}
  nearest: {min: lidar}
  right: {min: "lidar[180:450]"}
  ahead: {min: "lidar[450:630]"}
  left: {min: "lidar[630:900]"}
  lean: {difference: [left, right]}
observation: [to_goal, to_home, down, turn, slip, right, ahead, left, {value: lidar, offset: 3, scale: 0.25}]
reward:
  closer: {progress: distance}
  steady: {square: slip, weight: -0.1}
  centred: {square: lean, weight: -0.1}
  clear: {value: nearest, weight: 0.1}
ends:
  bumped: {value: bumper, above: 0.5}
  close: {value: lidar, below: 0.18}
  blocked: {value: ahead, below: 0.25}
  tipped: {value: down.z, above: -0.9}
  lost: {value: range, above: 3}
  arrived: {value: distance, below: 0.35}
"""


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


class Tiny(rtrl_ros.Task):
    observation_space = gymnasium.spaces.Box(-99, 99, (2,), np.float32)
    SCALE = np.array([1, 0.1])

    def observe(self, sensors):
        return sensors["servo"].values * self.SCALE

    def evaluate(self, sensors):
        servo = sensors["servo"]
        return -abs(servo.values[0] - 0.5), bool((np.abs(servo.since_last_step[:, 0]) > 2).any())


class Large(rtrl_ros.Task):
    """It knows, as the task file does not, that the floor is flat."""

    observation_space = gymnasium.spaces.Box(-99, 99, (1093,), np.float32)
    GOAL, CRUISE = np.array([1.0, 1.0]), np.array([0.3, 0])

    def observe(self, sensors):
        base, scan = sensors["base"].values, sensors["lidar"].values
        if sensors.previous is None:
            self.distance = np.linalg.norm(self.GOAL - base[:2])
        x, y, z, w = base[3:7]
        yaw = 2 * np.arctan2(z, w)
        turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
        down = 2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1
        self.slip = base[7:] - self.CRUISE
        self.sides = scan[180:450].min(), scan[450:630].min(), scan[630:900].min()
        places = turn @ (self.GOAL - base[:2]), turn @ -base[:2]
        return np.concatenate([*places, down, [2 * np.arccos(abs(w))], self.slip, self.sides, (scan - 3) / 4])

    def evaluate(self, sensors):
        poses, lidar = sensors["base"].since_last_step, sensors["lidar"]
        distances = np.linalg.norm(self.GOAL - poses[:, :2], axis=1)
        progress, self.distance = self.distance - distances[-1], distances[-1]
        costs = self.slip @ self.slip + (self.sides[2] - self.sides[0]) ** 2 - lidar.values.min()
        has_ended = (
            (sensors["bumper"].since_last_step > 0.5).any()
            or (lidar.since_last_step < 0.18).any()
            or (lidar.since_last_step[:, 450:630] < 0.25).any()
            or (poses[:, 3] ** 2 + poses[:, 4] ** 2 > 0.05).any()
            or (np.linalg.norm(poses[:, :2], axis=1) > 3).any()
            or (distances < 0.35).any()
        )
        return progress - 0.1 * costs, bool(has_ended)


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


def check_twins(*configs):
    """Both must give the same steps."""
    envs = [rtrl_ros.RealTimeEnv(config, lockstep=True) for config in configs]
    for seed in range(3):
        for env in envs:
            env.reset(seed=seed)
        cause = ""
        while not cause:
            action = envs[0].action_space.sample()
            ours, theirs = (env.step(action) for env in envs)
            np.testing.assert_allclose(np.hstack(ours[:4]), np.hstack(theirs[:4]), atol=1e-5)
            cause = ours.info["cause"]
    for env in envs:
        env.close()


def pairs():
    """By name, a task file and its twin."""
    tool = {"signals": {"tool": load_config("arm_pick").signals["tool"]}}
    for name, by_hand in (("base_navigate", {"task": Navigate}), ("arm_pick", {"task": Pick, **tool})):
        by_hand["reset"] = {"service": load_config(name).reset.service}
        yield name, (name, load_config(name, **NO_TERMS | by_hand))
    sensors = load_config("base_navigate").as_plain()["sensors"]
    sensors["lidar"] |= {"shape": [1080], "range_max": 12}
    for name, robot, terms, task, keys in (
        ("tiny", "dxl_reacher", TINY, Tiny, {}),
        ("large", "base_navigate", LARGE, Large, {"sensors": sensors, "reset": {}}),
    ):
        twins = [
            load_config(robot, **keys | it)
            for it in (YAML(typ="safe").load(terms), NO_TERMS | {"task": task})
        ]
        check_twins(*twins)
        yield name, twins


if __name__ == "__main__":
    print(f"{'task':16} {'terms µs':>9} {'by hand µs':>11} {'ratio':>6} {'action µs':>10}")
    for name, configs in pairs():
        (terms, action), (hand, _) = measure(*configs)
        print(f"{name:16} {terms:9.0f} {hand:11.0f} {terms / hand:6.2f} {action:10.0f}")
