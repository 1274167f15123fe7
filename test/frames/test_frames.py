import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import gymnasium
import numpy as np
import pytest
from conformance import check_contract
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from waiting import wait_for

from rtrl_ros import RobotFault, connect
from rtrl_ros.frames import FrameEnv, Restart, Simulator, Step
from rtrl_ros.remote.server import serve_in_background


class Slider(Simulator):
    """Earns 1 a frame, and ends at 10 from the origin."""

    observation_space = spaces.Box(-11, 11, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, frames=range(1, 100_000), **options):
        super().__init__(frames, **{"fps": 500} | options)
        self.position = np.zeros(1)
        self.computed = []
        self.broken = False
        self.waits = 0

    def before_frame(self, wait_s=0.02):
        frame = super().before_frame(wait_s)
        self.waits += frame is None
        return frame

    def reset(self, rng, options):
        self.position[:] = options["at"] if options else rng.uniform(-1, 1)
        self.push = 0

    def apply(self, action):
        self.push = action[0]

    def compute(self, frame):
        self.position += self.push
        self.push = 0
        self.computed.append(frame)

    def report(self):
        if self.broken:
            raise ArithmeticError("exploded")
        return self.position, 1, abs(self.position[0]) >= 10, {}

    def render(self):
        return np.full((2, 2, 3), self.computed[-1] % 256, np.uint8)


def reports_of(slider, agent, episodes=1, seed=None, **options):
    reports = []
    slider.attach(lambda report: reports.append(report) or agent(report), seed)
    slider.run(slider.compute, until=lambda: slider.episodes == episodes, **options)
    return reports


@contextmanager
def driven(slider, lockstep=True, remote=False):
    env, done = FrameEnv(slider, lockstep=lockstep), threading.Event()
    loop = threading.Thread(target=lambda: slider.run(slider.compute, paced=not lockstep, until=done.is_set))
    with ExitStack() as stack:
        loop.start()
        stack.callback(loop.join)
        stack.callback(done.set)
        if remote:
            env = connect(stack.enter_context(serve_in_background(env, "127.0.0.1:0", max_delay_s=30)))
        yield stack.enter_context(env)


def stands_still(slider):
    def waits_twice():  # the first may have begun earlier
        waits = slider.waits
        wait_for(lambda: slider.waits >= waits + 2)

    waits_twice()  # for a frame that was under way
    count = len(slider.computed)
    waits_twice()
    return len(slider.computed) == count


def test_episodes_cover_the_frame_range_and_every_nth_frame_is_rendered():
    reports = reports_of(Slider(range(5, 10), render_every=2), lambda _: Step([0]), episodes=2)
    assert [report.frame for report in reports] == [5, 6, 7, 8, 9] * 2
    assert [report.reward for report in reports] == [0, 1, 1, 1, 1] * 2
    assert [report.frame for report in reports if report.truncated] == [9, 9]
    assert [report.image[0, 0, 0] for report in reports if report.image is not None] == [5, 7, 9] * 2


def test_an_agent_steps_and_restarts():
    answers = iter([Step([1]), Restart(options={"at": 8}), Step([5]), Step(None), Step([1]), Restart()])
    reports = reports_of(Slider(), lambda _: next(answers))
    assert [report.observation[0] for report in reports[2:]] == [8, 9, 9, 10]
    assert [report.frame for report in reports] == [1, 2, 1, 2, 3, 4]
    assert (reports[-1].terminated, reports[-1].truncated) == (True, False)


def test_a_seed_gives_the_same_start_to_both_kinds_of_agent():
    first = reports_of(Slider(range(2)), lambda _: Step([0]), seed=3)[0].observation
    with driven(Slider()) as env:
        assert env.reset(seed=3)[0] == first != env.reset()[0]


def test_a_paced_loop_never_runs_ahead():
    started = time.monotonic()
    reports_of(Slider(range(11), fps=50), lambda _: Step([0]), paced=True)
    assert time.monotonic() - started >= 0.2


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"Step\(action\) or Restart"):
        reports_of(Slider(), lambda _: [0.5])
    with pytest.raises(ValueError, match="two frames"):
        Slider(range(1))
    with pytest.raises(ValueError, match="must be a range"):
        Slider((1, 250))
    with pytest.raises(ValueError, match="attach"):
        Slider().before_frame()
    with pytest.raises(TimeoutError, match="another thread"):
        FrameEnv(Slider(), timeout_s=0.01).reset()


@pytest.mark.parametrize("values", [None, (0, 1, False), (0, 1, False, None), (0, 1, False, False, {})])
def test_a_report_of_another_form_is_named(values):
    slider = Slider()
    slider.report = lambda: values
    with pytest.raises(ValueError, match=r"Slider.report\(\) must return"):
        reports_of(slider, lambda _: Step([0]))


NESTED = spaces.Dict(move=spaces.Box(-1, 1, (2,)), tools=spaces.Tuple([spaces.Discrete(2)]))


def applied_for(action):
    slider, applied = Slider(range(2)), []
    slider.action_space, slider.apply = NESTED, applied.append
    reports_of(slider, lambda _: Step(action))
    return applied[0]


def test_nested_actions_are_clipped_into_their_space():
    action = applied_for({"move": [3, 0.5], "tools": [1]})
    assert action in NESTED
    assert action["move"].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "change",
    [
        {"move": [0]},
        {"move": [0, np.nan]},
        {"move": "up"},
        {"move": {}},
        {"tools": [2]},
        {"tools": []},
        {"x": 0},
    ],
)
def test_bad_actions_are_refused(change):
    with pytest.raises(ValueError, match="the action"):
        applied_for({"move": [0, 0], "tools": [0]} | change)


both_ways = pytest.mark.parametrize("remote", [False, True], ids=["thread", "remote"])


@both_ways
@pytest.mark.parametrize("lockstep", [True, False])
def test_it_keeps_the_contract(lockstep, remote):
    with driven(Slider(), lockstep, remote) as env:
        check_contract(env)


@both_ways
@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_it_passes_gymnasiums_checker(remote):
    with driven(Slider(render_every=3), remote=remote) as env:
        check_env(env)


@both_ways
def test_lockstep_never_advances_without_an_action(remote):
    slider = Slider(render_every=2)
    with driven(slider, remote=remote) as env:
        env.reset(options={"at": 0})
        assert stands_still(slider)
        with pytest.raises(ValueError, match="finite"):
            env.step([np.nan])
        steps = [env.step([1]) for _ in range(3)]
        assert stands_still(slider)
        assert env.render()[0, 0, 0] == 3
    assert slider.computed == [1, 2, 3, 4]
    assert [(step[0][0], step[1], step[4]["frames"]) for step in steps] == [(1, 1, 1), (2, 1, 1), (3, 1, 1)]


@both_ways
def test_real_time_runs_on_and_loses_no_reward(remote):
    slider = Slider()
    with driven(slider, lockstep=False, remote=remote) as env:
        env.reset()
        wait_for(lambda: len(slider.computed) > 20)
        steps = [env.step([0]) for _ in range(5)]
    assert steps[0][1] == steps[0][4]["frames"] > 20
    assert sum(step[1] for step in steps) == steps[-1][4]["frame"] - 1


@both_ways
def test_real_time_keeps_an_end_until_it_is_fetched(remote):
    slider = Slider()
    with driven(slider, lockstep=False, remote=remote) as env:
        env.reset(options={"at": 0})
        first = env.step([2**-20])
        wait_for(lambda: slider.position[0] > first[0][0])
        slider.position[:] = 10
        wait_for(lambda: slider.episodes)
        assert stands_still(slider)
        observation, reward, terminated, _, info = env.step([-1])
        assert (round(observation[0]), terminated, info["cause"]) == (10, True, "task")
        assert first[1] + reward == slider.computed[-1] - 1
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step([0])
        env.reset(options={"at": 0})
        assert env.step([0])[0][0] == 0, "the last episode's action has outlived the reset"


def test_real_time_holds_when_paused_or_left():
    slider = Slider()
    with driven(slider, lockstep=False, remote=True) as env:
        env.reset()
        env.pause()
        assert stands_still(slider)
        frame = env.step([0])[4]["frame"]
        wait_for(lambda: slider.computed[-1] > frame + 5)
        env.close()
        assert stands_still(slider)


@both_ways
@pytest.mark.parametrize("lockstep", [True, False])
def test_an_error_in_a_hook_reaches_the_agent_and_a_reset_recovers(lockstep, remote):
    slider = Slider()
    with driven(slider, lockstep, remote) as env:
        with pytest.raises(KeyError, match="at"):
            env.reset(options={"typo": 1})
        env.reset()
        slider.broken = True
        assert stands_still(slider)
        with pytest.raises(ArithmeticError, match="exploded"):
            env.step([0])
        slider.broken = False
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step([0])
        frame = env.reset()[1]["frame"]
        assert frame == 1 or not lockstep  # in real time the next may have come already
        assert env.step([0])[4]["frame"] > frame


def test_a_step_that_timed_out_is_not_carried_out_later():
    slider = Slider()
    env = FrameEnv(slider)
    loop = threading.Thread(target=lambda: slider.run(slider.compute, until=lambda: slider.computed))
    loop.start()
    env.reset()
    loop.join()
    env._timeout_s = 0.01
    with pytest.raises(TimeoutError):
        env.step([1])
    assert slider.before_frame(wait_s=0) is None


def test_a_wait_for_a_loop_that_has_ended_can_be_interrupted():
    env = FrameEnv(Slider())
    with ThreadPoolExecutor() as pool:
        reset = pool.submit(env.reset)
        wait_for(lambda: env._request)
        env.interrupt()
    assert isinstance(reset.exception(), RobotFault)


def send_nan(env):
    with pytest.raises(ValueError):
        env.step([np.nan])


@pytest.mark.parametrize("stop", [FrameEnv.interrupt, send_nan])
def test_an_interrupt_or_a_bad_action_holds_a_simulator_in_real_time(stop):
    env = FrameEnv(slider := Slider(), lockstep=False)
    with ThreadPoolExecutor() as pool:
        reset = pool.submit(env.reset)
        assert slider.before_frame(wait_s=20) is not None
        slider.after_frame()
        reset.result()
    assert slider.before_frame(wait_s=0) is not None
    stop(env)
    assert slider.before_frame(wait_s=0) is None
