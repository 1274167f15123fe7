"""What a remote agent adds to the reaction on loopback.

The served environment waits for a tick, stamps its observation, and notes when the next action arrives.
That span is measured with the agent in the same process and in another, with and without CURVE.
"""

import multiprocessing
import tempfile
import time

import gymnasium
import numpy as np

from rtrl_ros import connect
from rtrl_ros.remote.keys import make_keys
from rtrl_ros.remote.server import Server

STEPS, DT_S = 500, 0.01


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
        self.sensed_s = time.perf_counter()
        return self.observation, reaction_s, False, False, info


def reactions_us(env):
    action = env.action_space.sample()
    env.reset()
    return np.array([env.step(action)[1] for _ in range(STEPS)][10:]) * 1e6


def serve(camera, keys, addresses):
    with Server(Stopwatch(camera), "127.0.0.1:0", keys=keys) as server:
        addresses.put(server.address)
        server.run()


def remote_reactions_us(camera, keys):
    spawn = multiprocessing.get_context("spawn")
    addresses = spawn.SimpleQueue()
    server = spawn.Process(target=serve, args=(camera, keys, addresses), daemon=True)
    server.start()
    with connect(addresses.get(), keys=keys) as env:
        reactions = reactions_us(env)
    server.kill()
    server.join()
    return reactions


if __name__ == "__main__":
    print(f"{'observation':<16}{'CURVE':<7}{'added median µs':>16}{'added p99 µs':>14}")
    with tempfile.TemporaryDirectory() as folder:
        make_keys(folder)
        for camera in False, True:
            local = np.median(reactions_us(Stopwatch(camera)))
            for keys in None, folder:
                median, p99 = np.percentile(remote_reactions_us(camera, keys) - local, [50, 99])
                name = "640×480 image" if camera else "12 floats"
                print(f"{name:<16}{'yes' if keys else 'no':<7}{median:>16.0f}{p99:>14.0f}")
