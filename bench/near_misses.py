"""Episodes of arm_pick_camera that go wrong, for the success detector to learn from and to be tested on.

python bench/near_misses.py OUT [--episodes 24] [--seed 500]
"""

import argparse

import numpy as np

from rtrl_ros import RealTimeEnv
from rtrl_ros.policies.demonstrator import Demonstrator
from rtrl_ros.robots.ur5e.controller import CLOSE, OPEN, PickBySight

KINDS = "closes too high", "closes beside", "drops", "holds low", "never closes", "wanders"
STEPS = 70


class NearMiss:
    """It follows the task's controller down to the cube, and then makes its mistake."""

    def __init__(self, controller, kind, rng):
        self._controller, self._kind, self._rng = controller, kind, rng
        self._height_m = rng.uniform(0.06, 0.08) if kind == "closes too high" else rng.uniform(0.03, 0.07)
        self._aside = rng.choice([-1, 1]) * np.eye(2)[rng.integers(2)]
        self._drift, self._grip, self._steps_since = np.zeros(3), OPEN, 0

    def __call__(self, observation):
        action, (height_m, finger) = self._controller(observation), observation["state"][2:4]
        kind, rng = self._kind, self._rng
        self._drift = 0.9 * self._drift + 0.3 * rng.standard_normal(3)
        if kind == "wanders":
            self._grip *= -1 if rng.random() < 0.1 else 1
            return np.array([*self._drift, self._grip])
        if kind in ("drops", "holds low"):
            is_due = finger > 0.01 and action[2] == 1 and height_m > self._height_m - 0.02
        else:
            is_due = action[3] == CLOSE if kind == "never closes" else height_m < self._height_m + 0.02
        if not (is_due or self._steps_since):
            return action
        self._steps_since += 1
        if kind == "holds low":
            return np.array([*self._drift[:2], np.clip((self._height_m - height_m) / 0.04, -1, 0.4), CLOSE])
        if kind == "closes beside" and self._steps_since < 14:
            return np.array([*self._aside, 0, OPEN] if self._steps_since < 7 else [0, 0, -1, OPEN])
        closes = kind.startswith("closes") or (kind == "drops" and self._steps_since > 10)
        return np.array([*self._drift[:2] / 2, 1, CLOSE if closes else OPEN])


def kind_of(seed):
    return KINDS[seed % len(KINDS)]


def play(env, seed):
    """The steps of one episode, each as `env.step` gives it."""
    rng = np.random.default_rng(seed)
    agent = Demonstrator(env, NearMiss(PickBySight(env), kind_of(seed), rng), seed=seed)
    observation, info = env.reset(seed=seed)
    while not info["cause"]:
        observation, *_, info = step = env.step(agent(observation))
        yield step


def record(bag, episodes, first_seed):
    """Now and then a mistake lifts the cube after all, and the task labels that episode a success."""
    keys = {"episode_steps": STEPS, "record": {"path": str(bag), "frames": "observed"}}
    with RealTimeEnv("arm_pick_camera", lockstep=True, **keys) as env:
        for seed in range(first_seed, first_seed + episodes):
            list(play(env, seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--episodes", type=int, default=24)
    parser.add_argument("--seed", type=int, default=500)
    args = parser.parse_args()
    record(args.out, args.episodes, args.seed)


if __name__ == "__main__":
    main()
