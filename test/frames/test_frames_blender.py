"""The cart-pole example in the real Blender."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from conformance import check_contract
from remote_support import address_printed_by, running

from rtrl_ros import connect

pytestmark = pytest.mark.skipif(not shutil.which(os.environ.get("BLENDER", "blender")), reason="no Blender")

LAUNCH = [sys.executable, "-m", "rtrl_ros.frames.launch_blender", "--factory-startup"]
EXAMPLE = ["--python", Path(__file__).parents[2] / "examples/blender_cartpole.py", "--"]


@contextmanager
def served(*arguments, display=None):
    mode = ["--window-geometry", "0", "0", "400", "300"] if display else ["--background"]
    command = [*LAUNCH, *mode, *EXAMPLE, "--serve", "127.0.0.1:0", "--max-delay", "30", *arguments]
    with (
        running(*command, env=os.environ | {"DISPLAY": display or ""}) as blender,
        connect(address_printed_by(blender), timeout_s=60) as env,
    ):
        yield env


def pushes(env, pause_s=0.0):
    observations = [env.reset(seed=1)[0]]
    for speed in 1, 1, -2, 0:
        time.sleep(pause_s)
        observations.append(env.step([speed])[0])
    return np.array(observations)


def shows_the_cart_pole(image):
    red, _, blue = image.astype(int).transpose(2, 0, 1)
    pole_rows, cart_rows = np.nonzero(red > blue + 40)[0], np.nonzero(blue > red + 40)[0]
    return image.shape == (180, 320, 3) and pole_rows.mean() < cart_rows.mean()


@pytest.fixture(scope="module")
def headless():
    with served("--render-every", "100") as env:
        yield env


def test_the_examples_agent_balances_the_pole_and_blender_ends_well():
    command = [*LAUNCH, "--background", *EXAMPLE, "--episodes", "2"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert output.count("The pole still stands in frame 301.") == 2


def test_lockstep_repeats_itself_however_slow_the_agent(headless):
    observations = pushes(headless)
    assert observations[2, 2] == pytest.approx(1, abs=0.05)
    assert np.array_equal(pushes(headless, pause_s=0.1), observations)
    assert shows_the_cart_pole(headless.render())


def test_in_real_time_the_pole_falls_while_the_agent_sleeps():
    with served("--real-time") as env:
        env.reset(seed=1)
        steps = []
        while not steps or not steps[-1][2]:
            time.sleep(0.3)
            steps.append(env.step([1]))
        check_contract(env)
    frames = steps[-1][4]["frame"] - 1
    assert len(steps) < frames
    assert sum(step[1] for step in steps) == frames - 1  # the fall earns nothing


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="no Xvfb")
def test_blenders_own_animation_loop_gives_the_same_episode(headless):
    with running("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "400x300x24") as xvfb:
        with served("--render-every", "4", display=f":{xvfb.stdout.readline().strip()}") as env:
            assert np.array_equal(pushes(env, pause_s=0.3), pushes(headless))
            assert shows_the_cart_pole(env.render())
            assert np.array_equal(pushes(env), pushes(headless))
        xvfb.terminate()  # so that it removes its socket
        xvfb.wait()
