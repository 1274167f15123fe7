"""What the default learner makes of twenty scripted demonstrations, or of none, in lock-step.

    python bench/learn_targets.py [ROW ...] [--seeds 70 71 72] [--trials 100] [--hyper KEY=VALUE]

The learner makes the updates a step that it makes live. Nobody takes over, unless --takeovers is given.
Trials are unaided and without exploration, from seeds that no training meets.
"""

import argparse
import time
from dataclasses import dataclass, field

import gymnasium
import numpy as np

from rtrl_ros import RealTimeEnv
from rtrl_ros.cli.options import yaml_settings
from rtrl_ros.core.switches import switches_of
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.learner.trainer import make_algorithm
from rtrl_ros.learn.segment import Segment, stack
from rtrl_ros.learn.settings import choose_settings, rewards_of
from rtrl_ros.learn.trained import make_policy
from rtrl_ros.policies.agents import Random, load_agent
from rtrl_ros.policies.demonstrator import Demonstrator
from rtrl_ros.robots.ur5e.controller import insert

SEGMENT_STEPS = 5
FIRST_TRIAL_SEED = 1_000_000
LEARNED, RECENT_EPISODES = 0.9, 20


@dataclass
class Row:
    task: str
    steps: tuple[int, ...]
    """After which the policy is tried."""
    demonstrations: int = 0
    algorithm: str = "td3"
    hyper: dict = field(default_factory=dict)
    other_units: bool = False
    base_drift: float = 0.0
    """If not 0, the base policy is the scripted controller, with this much added to its first two numbers."""


SAC_LIVE = {"updates_per_step": 4}
ROWS = {
    "pick": Row("arm_pick", (1000,), 20),
    "insert": Row("arm_insert", (4000,), 20),
    "base": Row("arm_insert", (2500,), 20, base_drift=0.4),
    "navigate": Row("base_navigate", (11_500,)),
    "servo": Row("dxl_reacher", (1400,)),
    "servo_units": Row("dxl_reacher", (1400,), other_units=True),
    "servo_sac": Row("dxl_reacher", (1400,), algorithm="sac", hyper=SAC_LIVE),
    "arm": Row("ur_reacher2", (3200,)),
    "arm_units": Row("ur_reacher2", (3200,), other_units=True),
    "arm_sac": Row("ur_reacher2", (3200,), algorithm="sac", hyper=SAC_LIVE),
}


class OtherUnits(gymnasium.Wrapper):
    """In turn, an observation's numbers are 1,000 times larger, smaller, or shifted. Rewards are smaller."""

    def _converted(self, observation):
        size = len(observation)
        return np.float32(observation * np.resize([1e3, 1e-3, 1], size) + np.resize([0, 0, 1e3], size))

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return self._converted(observation), info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return self._converted(observation), reward / 1e3, *rest


class Drifting:
    """The controller of `arm_insert` with a steady error, as a policy has that was made for another cell."""

    def __init__(self, drift):
        self._drift = np.float32([drift, -drift, 0])

    def __call__(self, observation):
        return (insert(observation) + self._drift).clip(-1, 1)


def segments(env, interface, choose, seed):
    """One episode, as the actor would send it. `choose` gives an action, and whether a person gave it."""
    observation, info = env.reset(seed=seed)
    inputs, steps = [interface.inputs(observation)], []
    while not info["cause"]:
        action, takeover = choose(observation, inputs[-1])
        observation, reward, terminated, _, info = env.step(action)
        inputs.append(interface.inputs(observation))
        steps.append((interface.to_unit(info["applied_action"]), reward, takeover))
        if info["cause"] or len(steps) == SEGMENT_STEPS:
            actions, rewards, takeovers = map(np.array, zip(*steps, strict=True))
            never, end = np.zeros(len(steps), bool), {"is_success": info.get("is_success")}
            yield Segment(
                stack(inputs),
                actions,
                rewards,
                never,
                takeovers,
                ~never,
                terminated,
                episode=info["cause"] and end,
            )
            inputs, steps = inputs[-1:], []


def demonstrate(env, interface, person, count, seed):
    """As with `rtrl collect`, a failed try is not kept."""
    kept = []
    while len(kept) < count:
        person.reset()
        episode = list(segments(env, interface, lambda it, _: (person(it), True), seed := seed + 1))
        kept += [episode] * bool(episode[-1].episode["is_success"])
    return kept


class Learning:
    def __init__(self, env, interface, algorithm, hyper, seed, demonstrations, person=None):
        settings = choose_settings(algorithm, env.unwrapped.dt, hyper, rewards_of(env.unwrapped.config))
        self._env, self._interface, self._seed, self._person = env, interface, seed, person
        self._patience = np.median([sum(map(len, it)) for it in demonstrations]) if person else np.inf
        self.algorithm = make_algorithm(interface, settings, seed, lockstep=False)
        self._explorer, self._greedy = (
            make_policy(interface, settings, explore) for explore in (True, False)
        )
        self._explorer.seed(seed)
        for segment in (segment for episode in demonstrations for segment in episode):
            self.algorithm.add(segment, "demonstration")
        began = time.process_time()
        self.algorithm.pretrain()
        self.cpu_s, self.steps, self.history = time.process_time() - began, 0, []

    def train_until(self, steps):
        while self.steps < steps:
            self._adopt(self._explorer)
            self._explorer.begin_episode()
            self._episode_steps, total = 0, 0.0
            for segment in segments(
                self._env, self._interface, self._choose, 10_000 * self._seed + self.steps
            ):
                self.steps, total, began = (
                    self.steps + len(segment),
                    total + segment.rewards.sum(),
                    time.process_time(),
                )
                self.algorithm.add(segment, "fresh")
                while self.algorithm.due:
                    self.algorithm.update()
                self.cpu_s += time.process_time() - began
                self._adopt(self._explorer)
            self.history.append((self.steps, total))

    def policy(self):
        self._adopt(self._greedy)
        return lambda it: self._interface.to_robot(self._greedy.draw(self._interface.inputs(it)))

    def _choose(self, observation, inputs):
        """The person takes over once the episode has lasted as long as a usual demonstration."""
        self._episode_steps += 1
        if self._episode_steps > self._patience:
            return self._person(observation), True
        if self._person:
            self._person.reset()
        action = self._explorer.draw(inputs)
        self._explorer.prepare()
        return self._interface.to_robot(action), False

    def _adopt(self, policy):
        for name, values in self.algorithm.weights().items():
            policy.weights[name][...] = values


def try_out(env, interface, agent, trials):
    """The mean return, and the figures as text."""
    returns, seconds, flips = [], [], []
    for trial in range(trials):
        episode = list(segments(env, interface, lambda it, _: (agent(it), False), FIRST_TRIAL_SEED + trial))
        returns.append(sum(segment.rewards.sum() for segment in episode))
        switches = np.concatenate([segment.actions for segment in episode])[:, list(interface.switches)]
        flips.append(np.count_nonzero(np.diff(switches, axis=0)))
        seconds += [len(switches) * env.unwrapped.dt] * bool(episode[-1].episode["is_success"])
    text = f"return {np.mean(returns):.4g}"
    if episode[-1].episode["is_success"] is not None:
        text = f"{len(seconds)}/{trials} in a median of {np.median(seconds or [np.nan]):.1f} s"
    return np.mean(returns), text + (f", {np.mean(flips):.1f} gripper moves" if interface.switches else "")


def learned_at(history, goal):
    """The step at which the mean return of the last 20 training episodes first reaches the goal."""
    steps, returns = np.array(history).T
    means = np.convolve(returns, np.ones(RECENT_EPISODES) / RECENT_EPISODES, "valid")
    return next((int(step) for step in steps[RECENT_EPISODES - 1 :][means[: len(steps)] >= goal]), "never")


def measure(name, row, robot, args):
    env = OtherUnits(robot) if row.other_units else robot
    base = Drifting(row.base_drift) if row.base_drift else None
    interface = Interface(env.observation_space, env.action_space, base, switches_of(robot.task))
    hyper, goal = row.hyper | yaml_settings("--hyper", args.hyper), None

    def say(*words):
        print(name, *words, flush=True)

    if base:
        say("base policy:", try_out(env, interface, base, args.trials)[1])
    if not robot.config.knows_success:
        robot.action_space.seed(0)
        agents = Random(robot), load_agent(robot.config.agent, robot)
        random, scripted = (try_out(robot, interface, agent, args.trials)[0] for agent in agents)
        goal = (random + LEARNED * (scripted - random)) / (1e3 if row.other_units else 1)
        say(f"random {random:.4g}, scripted {scripted:.4g}")
    for seed in args.seeds:
        person = Demonstrator(robot, seed=seed) if row.demonstrations else None
        shown = demonstrate(env, interface, person, row.demonstrations, 500_000 + 1000 * seed)
        if shown:
            steps = np.median([sum(map(len, episode)) for episode in shown])
            say(f"seed {seed}: demonstrations of {steps * robot.dt:.1f} s")
        if shown and not base and not args.no_cloning:
            clone = Learning(env, interface, row.algorithm, hyper | {"reinforcement": 0}, seed, shown)
            say(f"seed {seed}, cloning:", try_out(env, interface, clone.policy(), args.trials)[1])
        learning = Learning(
            env, interface, row.algorithm, hyper, seed, shown, person if args.takeovers else None
        )
        for steps in args.steps or row.steps:
            learning.train_until(steps)
            result = try_out(env, interface, learning.policy(), args.trials)[1]
            say(f"seed {seed}, {learning.steps} steps in {len(learning.history)} episodes: {result}")
        update_ms = 1e3 * learning.cpu_s / max(learning.algorithm.updates, 1)
        learned = "" if goal is None else f", learned at step {learned_at(learning.history, goal)}"
        say(f"seed {seed}: {update_ms:.2f} ms of CPU an update{learned}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[70, 71, 72])
    parser.add_argument("--steps", nargs="+", type=int, help="in place of the row's own")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--hyper", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--takeovers", action="store_true")
    parser.add_argument("--no-cloning", action="store_true", help="leave out plain cloning")
    args = parser.parse_args()
    for name in args.rows:
        with RealTimeEnv(ROWS[name].task, lockstep=True) as robot:
            measure(name, ROWS[name], robot, args)


if __name__ == "__main__":
    main()
