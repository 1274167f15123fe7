"""Steps one robot with the newest weights, unattended."""

import contextlib
import gc
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any, NamedTuple, Protocol

import numpy as np

from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.core.switches import switches_of
from rtrl_ros.env import RealTimeEnv
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.learn.algorithms import algorithm_named
from rtrl_ros.learn.base import load_base
from rtrl_ros.learn.cameras import job_encoder
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.interface import Inputs, Interface
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.segment import Segment, Weights, stack, sum_objectives
from rtrl_ros.learn.step_file import StepFile, StepWriter
from rtrl_ros.learn.trained import make_policy, warm_up_of
from rtrl_ros.policies.verdict_keys import verdict_keys

_log = logging.getLogger("rtrl_ros")
_SEGMENT_S = 0.25
_MAX_SEGMENT_STEPS = 25
_HEALTHY_STEPS = 100
_FULLY_KEPT_FRAMES_MB = 1800  # half an hour of two cameras of 128 × 128 at 10 Hz
_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0


class Learner(Protocol):
    """Where an actor's steps go. Both methods raise if nobody is there any more."""

    def take(self, segment: Segment) -> None: ...

    def new_weights(self) -> Weights | None: ...


def gather(job: Job, learner: Learner, call_person: Callable[[str], None]) -> None:
    """Take the job's steps and record them. Raises the last `RobotFault` once the retries are used up."""
    folder = RunFolder(job.folder)
    bag = folder.new_bag(job.bag_suffix)
    record = job.config.get("record", {"frames": "observed"}) | {"path": str(bag)}
    replays = algorithm_named(job.settings.algorithm).learns_from_bags
    if replays and job.encoder and "record" not in job.config:  # the step file has every frame's features
        record |= {"compression": "zstd", "thin_after_mb": _FULLY_KEPT_FRAMES_MB}
    with RealTimeEnv(job.config, record=record) as env, contextlib.ExitStack() as stack:
        if base := load_base(folder, folder.read_manifest(), env) if job.has_base else None:
            stack.enter_context(base)
        interface = Interface(
            env.observation_space, env.action_space, base, switches_of(env.task), job_encoder(job)
        )
        writer = None
        if replays and not interface.has_images:
            writer = stack.enter_context(contextlib.closing(StepWriter(StepFile(bag, env.task, interface))))
        _Actor(env, interface, job, learner, writer, call_person).run(job.seed)


class _Actor:
    """Plays episode after episode, and waits out what goes wrong."""

    def __init__(
        self,
        env: RealTimeEnv,
        interface: Interface,
        job: Job,
        learner: Learner,
        writer: StepWriter | None,
        call_person: Callable[[str], None],
    ) -> None:
        self._env, self._learner, self._call_person = env, learner, call_person
        self._steps_left, self._retries = job.steps, job.retries
        self._interface, self._writer = interface, writer
        self._policy = make_policy(self._interface, job.settings, explore=True)
        env.set_warm_up(warm_up_of(interface, self._policy))
        self._segment_steps = min(math.ceil(_SEGMENT_S / env.dt), _MAX_SEGMENT_STEPS)
        self._faults = 0
        """Since the robot last finished an episode, or ran well for a while."""
        self._waits_for_person = job.wait_for_person
        """Releasing an emergency stop must not start the robot: that takes a second act."""

    def run(self, seed: int) -> None:
        self._policy.seed(seed)
        reset_seed: int | None = seed
        is_attended = self._env.config.teleop and not self._env.config.lockstep
        with _collecting_by_hand():
            while self._steps_left > 0:
                try:
                    observation = self._reset(reset_seed)
                    reset_seed, self._waits_for_person = None, False
                    with verdict_keys() if is_attended else contextlib.nullcontext(str) as read_verdict:
                        self._play_episode(observation, read_verdict)
                except EmergencyStop as stop:
                    self._note_emergency_stop(stop)
                    self._rest(_FIRST_WAIT_S)
                except RobotFault as fault:
                    self._wait_out(fault)
                gc.collect()

    def _note_emergency_stop(self, stop: EmergencyStop) -> None:
        if not self._waits_for_person:
            self._waits_for_person = True
            message = f"{stop}\nTraining goes on once it is released and a person has confirmed the start"
            _log.warning("%s", message)
            self._call_person(message)

    def _reset(self, seed: int | None) -> Any:
        """It may wait long for a person, and must not then move a robot whose learner has gone."""
        options = {"wait_for_person": True} if self._waits_for_person else None
        is_over = threading.Event()

        def watch_learner() -> None:
            try:
                while not is_over.wait(_SEGMENT_S):
                    self._adopt_weights()
            except Exception:
                self._env.interrupt()
                raise

        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch_learner)
            try:
                return self._env.reset(seed=seed, options=options)[0]
            finally:
                is_over.set()
                watching.result()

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
            try:
                self._env.check()
            except EmergencyStop as stop:  # it may be released again before the next reset
                self._note_emergency_stop(stop)
            except RobotFault:  # the next reset meets it, or mends it
                pass

    def _play_episode(self, observation: Any, read_verdict: Callable[[], str]) -> None:
        env, interface, policy = self._env, self._interface, self._policy
        self._adopt_weights()
        policy.begin_episode()
        gc.collect(1)  # what the reset left, before any deadline runs
        inputs = interface.inputs(observation)
        episode, cause = _Episode(interface, inputs), ""
        try:
            while self._steps_left > 0 and not cause:
                drawn = policy.draw(inputs)
                env.act(interface.to_robot(drawn))

                # All other work comes here, where the command is out and the step has time to spare.
                log_prob = policy.log_prob()
                policy.prepare()
                if len(episode.unsent) >= self._segment_steps:
                    self._hand_over(episode)
                    gc.collect(1)
                self._adopt_weights()
                if verdict := read_verdict():
                    env.give_verdict(verdict)
                if episode.stats.steps >= _HEALTHY_STEPS:
                    self._faults = 0

                observation, reward, terminated, _, info = env.sense_wait()
                inputs, cause = interface.inputs(observation), info["cause"]
                episode.unsent.append(_Taken(drawn, log_prob, inputs, reward, terminated, info))
                self._steps_left -= 1
            self._faults = 0
        finally:
            env.pause()
            if episode.unsent:
                self._hand_over(episode)

    def _hand_over(self, episode: "_Episode") -> None:
        segment = episode.cut()
        if self._writer:
            self._writer.add(self._env.episode_seed, episode.stats.steps, segment)
        self._learner.take(segment)

    def _adopt_weights(self) -> None:
        if weights := self._learner.new_weights():
            for name, values in self._policy.weights.items():
                values[...] = weights[name]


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
        self.stats = StepStats()

    def cut(self) -> Segment:
        drawn, log_probs, inputs, rewards, terminations, infos = zip(*self.unsent, strict=True)
        self.unsent = []
        first_inputs, self._first_inputs = self._first_inputs, inputs[-1]
        for reward, info in zip(rewards, infos, strict=True):
            self.stats.add(reward, info)
        # A likelihood ratio is about the draw: to an on-policy learner the limits are part of the robot.
        on_policy = log_probs[0] is not None
        actions = [
            action
            if on_policy or not info["action_known"]
            else self._interface.to_unit(info["applied_action"])
            for action, info in zip(drawn, infos, strict=True)
        ]
        return Segment(
            stack([first_inputs, *inputs]),
            np.array(actions),
            sum_objectives(rewards),
            stalled=np.array([info["stalled"] for info in infos], bool),
            takeover=np.array([info["takeover"] for info in infos], bool),
            action_known=np.array([info["action_known"] for info in infos], bool),
            terminated=bool(np.any(terminations[-1])),
            log_probs=np.array(log_probs) if on_policy else None,
            late_steps=sum(info["overrun"] > 0 for info in infos),
            episode=asdict(self.stats) if infos[-1]["cause"] else None,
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
