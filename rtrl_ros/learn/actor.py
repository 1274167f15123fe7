"""Steps one robot with the newest weights, unattended."""

import contextlib
import gc
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from rtrl_ros.env import RealTimeEnv
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.policy import Policy
from rtrl_ros.learn.segment import Segment, Weights, stack, sum_objectives

_log = logging.getLogger("rtrl_ros")
_SEGMENT_S = 0.25
_MAX_SEGMENT_STEPS = 25
_HEALTHY_STEPS = 100
_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0


class Learner(Protocol):
    """Where an actor's steps go. Both methods raise if nobody is there any more."""

    def take(self, segment: Segment) -> None: ...

    def new_weights(self) -> Weights | None: ...


def gather(job: Job, learner: Learner, call_person: Callable[[str], None]) -> None:
    """Take the job's steps and record them. Raises the last `RobotFault` once the retries are used up."""
    bag = RunFolder(job.folder).new_bag(job.bag_suffix)
    record = job.config.get("record", {"frames": "observed"}) | {"path": str(bag)}
    with RealTimeEnv(job.config, record=record) as env:
        _Actor(env, job, learner, call_person).run(job.seed)


class _Actor:
    """Plays episode after episode, and waits out what goes wrong."""

    def __init__(
        self, env: RealTimeEnv, job: Job, learner: Learner, call_person: Callable[[str], None]
    ) -> None:
        self._env, self._learner, self._call_person = env, learner, call_person
        self._steps_left, self._retries = job.steps, job.retries
        self._interface = Interface(env.observation_space, env.action_space)
        self._policy = Policy(self._interface, job.settings, explore=True)
        self._segment_steps = min(math.ceil(_SEGMENT_S / env.dt), _MAX_SEGMENT_STEPS)
        self._faults = 0
        """Since the robot last finished an episode, or ran well for a while."""

    def run(self, seed: int) -> None:
        torch.manual_seed(seed)
        held = False
        reset_seed: int | None = seed
        with _collecting_by_hand():
            while self._steps_left > 0:
                try:
                    observation, _ = self._env.reset(seed=reset_seed)
                    if held:
                        _log.warning("the emergency stop was released: training goes on")
                    reset_seed, held = None, False
                    self._play_episode(observation)
                except EmergencyStop as stop:
                    if not held:
                        _log.warning("%s\ntraining waits for that", stop)
                        self._call_person(str(stop))
                    held = True
                    self._rest(_FIRST_WAIT_S)
                except RobotFault as fault:
                    self._wait_out(fault)
                gc.collect()

    def _wait_out(self, fault: RobotFault) -> None:
        if self._faults == self._retries:
            raise fault
        wait_s = min(_FIRST_WAIT_S * 2 ** min(self._faults, 30), _LONGEST_WAIT_S)
        self._faults += 1
        _log.warning("%s\nretry %d of %d in %g s", fault, self._faults, self._retries, wait_s)
        self._rest(wait_s)

    def _rest(self, duration_s: float) -> None:
        until = time.monotonic() + duration_s
        while time.monotonic() < until:
            time.sleep(_SEGMENT_S)
            self._adopt_weights()

    def _play_episode(self, observation: Any) -> None:
        env, interface, policy = self._env, self._interface, self._policy
        self._adopt_weights()
        gc.collect(1)  # what the reset left, before any deadline runs
        inputs = interface.inputs(observation)
        episode, cause = _Episode(interface, inputs), ""
        try:
            while self._steps_left > 0 and not cause:
                drawn = policy.draw(inputs)
                env.act(interface.to_robot(drawn))

                # All other work comes here, where the command is out and the step has time to spare.
                log_prob = policy.log_prob() if policy.on_policy else None
                if len(episode.unsent) >= self._segment_steps:
                    self._learner.take(episode.cut())
                    gc.collect(1)
                self._adopt_weights()
                if episode.length >= _HEALTHY_STEPS:
                    self._faults = 0

                observation, reward, terminated, _, info = env.sense_wait()
                inputs, cause = interface.inputs(observation), info["cause"]
                episode.unsent.append(_Taken(drawn, log_prob, inputs, reward, terminated, info))
                self._steps_left -= 1
            self._faults = 0
        finally:
            env.pause()
            if episode.unsent:
                self._learner.take(episode.cut())

    def _adopt_weights(self) -> None:
        if weights := self._learner.new_weights():
            self._policy.adopt(weights)


class _Taken(NamedTuple):
    """A step as it came. Making arrays of it can wait until a command is out."""

    drawn: np.ndarray
    log_prob: float | None
    next_inputs: Inputs
    reward: Any
    terminated: Any
    info: dict[str, Any]


class _Episode:
    """Cuts an episode into segments."""

    def __init__(self, interface: Interface, first_inputs: Inputs) -> None:
        self._interface, self._first_inputs = interface, first_inputs
        self.unsent: list[_Taken] = []
        self.length, self._total_reward = 0, 0.0

    def cut(self) -> Segment:
        drawn, log_probs, inputs, rewards, terminations, infos = zip(*self.unsent, strict=True)
        self.unsent = []
        first_inputs, self._first_inputs = self._first_inputs, inputs[-1]
        summed_rewards = sum_objectives(rewards)
        self.length += len(infos)
        self._total_reward += float(summed_rewards.sum())
        # A likelihood ratio is about the draw: to an on-policy learner the limits are part of the robot.
        on_policy = log_probs[0] is not None
        actions = drawn if on_policy else [self._interface.to_unit(info["applied_action"]) for info in infos]
        return Segment(
            stack([first_inputs, *inputs]),
            np.array(actions),
            summed_rewards,
            stalled=np.array([info["stalled"] for info in infos], bool),
            takeover=np.array([info["takeover"] for info in infos], bool),
            terminated=bool(np.any(terminations[-1])),
            log_probs=np.array(log_probs) if on_policy else None,
            late_steps=sum(info["overrun"] > 0 for info in infos),
            episode=(self.length, self._total_reward) if infos[-1]["cause"] else None,
        )


@contextlib.contextmanager
def _collecting_by_hand() -> Iterator[None]:
    """With torch imported, a full collection takes longer than a step, and it could come at any time."""
    gc.freeze()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        gc.unfreeze()
