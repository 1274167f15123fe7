"""How much faster than real time each bundled task runs in lock-step, resets included."""

import sys
import time

import gymnasium

from rtrl_ros.registry import BUNDLED

SECONDS = 1.5


def measure(name: str) -> tuple[float, float, float]:
    """With random actions: times real time, then CPU milliseconds for a step and for a reset."""
    with gymnasium.make("rtrl_ros/Task-v0", config=name, lockstep=True) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        actions = [env.action_space.sample() for _ in range(1000)]
        steps, resets, resetting_s, began = 0, 0, 0.0, time.process_time()
        while not resets or time.process_time() - began < SECONDS:
            steps += 1
            if env.step(actions[steps % len(actions)])[4]["cause"]:
                ended = time.process_time()
                env.reset()
                resets, resetting_s = resets + 1, resetting_s + time.process_time() - ended
        total_s = time.process_time() - began
        return (
            steps * env.unwrapped.dt / total_s,
            (total_s - resetting_s) / steps * 1e3,
            resetting_s / resets * 1e3,
        )


if __name__ == "__main__":
    print(f"{'task':20} {'x real time':>12} {'step ms':>8} {'reset ms':>9}")
    for name in sys.argv[1:] or BUNDLED.values():
        print("{:20} {:12.1f} {:8.3f} {:9.2f}".format(name, *measure(name)))
