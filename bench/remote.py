"""What a remote agent adds to the reaction on loopback.

The served environment waits for a tick, stamps its observation, and notes when the next action arrives.
That span is measured with the agent in the same process and in another, with and without CURVE.
The simulated servo's is the reaction that its communicators measure, over real topics.
"""

import multiprocessing
import tempfile
import time

import gymnasium
import numpy as np

from rtrl_ros import RealTimeEnv, connect
from rtrl_ros.remote.keys import make_keys
from rtrl_ros.remote.server import serve_in_background

STEPS, DT_S = 300, 0.01


class Stopwatch(gymnasium.Env):
    """Its observation and info are those of a six-joint arm, with or without a camera."""

    action_space = gymnasium.spaces.Box(-1, 1, (6,))

    def __init__(self, camera):
        state = gymnasium.spaces.Box(-1, 1, (12,))
        image = gymnasium.spaces.Box(0, 255, (480, 640, 3), np.uint8)
        self.observation_space = gymnasium.spaces.Dict(state=state, camera=image) if camera else state
        self.observation = self.observation_space.sample()
        self.sensed_s = time.perf_counter()

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        reaction_s = time.perf_counter() - self.sensed_s
        time.sleep(DT_S)
        info = {"applied": action, "overrun": 0.0, "stalled": False, "cause": "", "age": {"arm": 0.001}}
        info["reaction"] = reaction_s
        self.sensed_s = time.perf_counter()
        return self.observation, 0.0, False, False, info


SUBJECTS = {
    "12 floats": lambda: Stopwatch(camera=False),
    "640×480 image": lambda: Stopwatch(camera=True),
    "simulated servo": lambda: RealTimeEnv("dxl_reacher", dt=DT_S, episode_steps=STEPS),
}


def reactions_us(env):
    action = np.zeros(env.action_space.shape, np.float32)
    env.reset()
    return np.array([env.step(action)[4]["reaction"] for _ in range(STEPS)][10:]) * 1e6


def serve(subject, keys, addresses, done):
    with SUBJECTS[subject]() as env, serve_in_background(env, "127.0.0.1:0", keys=keys) as address:
        addresses.put(address)
        done.wait()


def remote_reactions_us(subject, keys):
    spawn = multiprocessing.get_context("spawn")
    addresses, done = spawn.SimpleQueue(), spawn.Event()
    server = spawn.Process(target=serve, args=(subject, keys, addresses, done), daemon=True)
    server.start()
    with connect(addresses.get(), keys=keys) as env:
        reactions = reactions_us(env)
    done.set()
    server.join()
    return reactions


if __name__ == "__main__":
    print(f"{'observation':<17}{'CURVE':<7}{'added median µs':>16}{'added p99 µs':>14}")
    with tempfile.TemporaryDirectory() as folder:
        make_keys(folder)
        for subject, make_env in SUBJECTS.items():
            with make_env() as env:
                local = np.median(reactions_us(env))
            for keys in None, folder:
                median, p99 = np.percentile(remote_reactions_us(subject, keys) - local, [50, 99])
                print(f"{subject:<17}{'yes' if keys else 'no':<7}{median:>16.0f}{p99:>14.0f}")
