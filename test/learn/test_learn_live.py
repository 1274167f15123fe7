"""`rtrl train` beside a live robot, and what goes wrong when nobody is watching."""

import itertools
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from learn_support import Training, eventually, task_file
from std_srvs.srv import Trigger
from waiting import has_ended

from rtrl_ros import RobotFault
from rtrl_ros.config import load_config
from rtrl_ros.env.build import build_task
from rtrl_ros.learn.actor import gather
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.recorded import own_segments
from rtrl_ros.learn.settings import choose_settings
from rtrl_ros.safety.latch import Latches

EARLY = ("--hyper", "learning_starts=10", "--hyper", "batch_size=16")
REWARD = {"near": {"distance": "arm.position", "weight": -1}}


class Collector:
    """Stands where the learner would. A step asks it for weights once, and `on_call` gets the count."""

    def __init__(self, on_call=lambda count: None):
        self.segments, self._on_call, self._calls = [], on_call, itertools.count(1)
        self.take = self.segments.append

    def new_weights(self):
        if threading.current_thread() is threading.main_thread():  # a reset asks from another
            self._on_call(next(self._calls))

    def steps(self):
        return [step for segment in self.segments for step in segment.steps(with_takeovers=True)]


def collect(task, folder, steps, collector, retries=0, call_person=pytest.fail):
    settings = choose_settings("sac", task["dt"], {})
    job = Job(config=task, folder=str(folder), settings=settings, seed=0, steps=steps, retries=retries)
    gather(job, collector, call_person)
    return collector


def test_it_learns_from_what_was_applied_and_the_bag_holds_the_same(arm, tmp_path):
    limits = {"low": [-2, -2], "high": [2, 2], "max_rate": 1}
    task = arm.task(actuator=limits, episode_steps=20, reward=REWARD)
    collector = collect(task, tmp_path, 30, Collector())
    steps = collector.steps()
    eventually(lambda: len(arm.moves()) >= sum(step.action.any() for step in steps))
    assert len(steps) == 30
    assert max(abs(step.action).max() for step in steps) <= 20 * 0.02 / 2 + 1e-6
    assert all(np.isclose(arm.commands, 2 * step.action, atol=1e-6).all(axis=1).any() for step in steps)
    assert not any(step.terminated for step in steps)
    first_return = sum(step.reward for step in steps[:20])
    assert [(s.episode["steps"], s.episode["total_reward"]) for s in collector.segments if s.episode] == [
        (20, pytest.approx(first_return))
    ]

    (bag,), task = RunFolder(tmp_path).bags(), build_task(load_config(task))
    (file,), interface = bag.glob("steps-*"), Interface(task.observation_space, task.action_space)
    for size in file.stat().st_size, file.stat().st_size // 2, 0:  # the bag has what the step file lacks
        os.truncate(file, size)
        refilled = Collector()
        refilled.segments += own_segments(bag, task, interface=interface)
        np.testing.assert_equal(refilled.steps(), steps)


def test_a_step_that_spans_a_stall_is_left_out(arm, tmp_path):
    def stall_once(count):
        if count == 5:
            arm.wait_until_stopped()

    task = arm.task(actuator={"timeout": 1})
    collector = collect(task, tmp_path, 20, Collector(stall_once))
    stalled = sum(segment.stalled.sum() for segment in collector.segments)
    assert stalled >= 1
    assert len(collector.steps()) == 20 - stalled


def test_a_fault_is_waited_out_within_bounds(arm, tmp_path, caplog):
    def fall_silent_once(count):
        if count == 5:
            arm.joints.silent = True
            arm.wait_until_stopped()
            arm.joints.silent = False

    task = arm.task({"timeout": 1})
    assert len(collect(task, tmp_path, 10, Collector(fall_silent_once), retries=3).steps()) == 10
    assert re.search(r"silent.*\nretry 1 of 3", caplog.text)

    caplog.clear()
    with pytest.raises(RobotFault, match="nobody publishes"):
        collect(arm.task({"topic": "absent"}, connect_timeout=0.3), tmp_path, 50, Collector(), retries=1)
    assert caplog.text.count("retry") == 1


def test_an_emergency_stop_waits_for_a_person_and_uses_no_retry(arm, tmp_path):
    latches, calls, unconfirmed_moves = Latches(int(os.environ["ROS_DOMAIN_ID"])), [], []

    def come_release_and_confirm():
        assert arm.call("rtrl/release", Trigger).success
        eventually(finds_a_reset_waiting)

    def finds_a_reset_waiting():
        unconfirmed_moves.extend(arm.moves())
        return arm.call("rtrl/confirm", Trigger).success

    def call_person(message):
        calls.append(message)
        visits.append(person.submit(come_release_and_confirm))

    person, visits = ThreadPoolExecutor(), []
    latches.engage([arm.namespace])
    assert len(collect(arm.task(), tmp_path, 5, Collector(), call_person=call_person).steps()) == 5
    assert len(calls) == 1 and "emergency stop" in calls[0]
    visits[0].result()
    assert unconfirmed_moves == []


def test_a_reset_that_waits_for_a_person_ends_with_the_learner(arm, tmp_path):
    def lose_learner():
        raise ChildProcessError("gone")

    settings = choose_settings("sac", 0.02, {})
    job = Job(
        config=arm.task(),
        folder=str(tmp_path),
        settings=settings,
        seed=0,
        steps=1,
        retries=0,
        wait_for_person=True,
    )
    with pytest.raises(ChildProcessError, match="gone"):
        gather(job, SimpleNamespace(new_weights=lose_learner), pytest.fail)
    assert not arm.moves()


def test_a_killed_run_resumes_with_its_steps_and_a_killed_learner_stops_the_robot(arm, tmp_path, closing):
    task = task_file(tmp_path, arm.task(episode_steps=20, reward=REWARD))
    training = closing(Training(tmp_path, task, "--steps", 100_000, *EARLY))
    training.wait_for_episodes(1)
    learner, helpers = training.learner(), training.process.children(recursive=True)
    assert learner.nice() == 19 and os.sched_getscheduler(learner.pid) == os.SCHED_IDLE

    learner.suspend()  # the robot does not wait for it
    moves = len(arm.moves())
    training.wait_for(lambda: len(arm.moves()) > moves + 60)
    training.process.kill()
    arm.wait_until_stopped()
    learner.resume()
    eventually(lambda: all(map(has_ended, helpers)))
    moves = len(arm.moves())
    steps = [row.step for row in training.run.read_history()]
    assert steps == list(range(20, steps[-1] + 1, 20)) and steps[-1] >= moves - 20

    training = closing(Training(tmp_path, task, "--resume"))
    resumed = training.wait_for(lambda: re.search(r"resumed after (\d+) steps: (\d+) to go", training.log))
    assert moves - 1 <= int(resumed[1]) <= moves  # the last command's step may not have ended
    assert int(resumed[1]) + int(resumed[2]) == 100_000

    training.wait_for(lambda: len(arm.moves()) > moves)
    training.learner().kill()
    assert training.status() == 1
    arm.wait_until_stopped()
    assert "the learner was killed by SIGKILL" in training.halts
    assert "Traceback" not in training.log


def test_ppo_learns_while_the_robot_goes_on_and_sigterm_saves_the_run(arm, tmp_path, closing):
    task = task_file(tmp_path, arm.task(task="tasks:Homing", episode_steps=10))
    hyper = ("--hyper", "n_steps=16", "--hyper", "batch_size=16", "--hyper", "n_epochs=1")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    training = closing(Training(tmp_path, task, "--algo", "ppo", *hyper, env=env))
    training.wait_for(arm.moves)
    training.hurry_learner()
    training.wait_for_an_update()
    assert not any("libtorch" in it.path for it in training.process.memory_maps())
    (learner := training.learner()).suspend()  # it is far behind
    for process in [training.process, *training.process.children(recursive=True)]:  # as systemd does
        process.terminate()
    training.wait_for(lambda: "whole episodes" in training.log)
    learner.resume()
    assert training.status() == 130
    arm.wait_until_stopped()
    assert re.search(r"^updates +[1-9]", training.log, re.MULTILINE)
    assert f"in {len(training.run.read_history())} whole episodes" in training.log
    assert training.run.curve_file.exists() and not training.halts
