"""The loop: windows → step, action → packets. Every run mode, lock-step and replay run this one class."""

import copy
from collections.abc import Callable, Generator, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box

from rtrl_ros.core.backend import Backend, Snapshot
from rtrl_ros.core.contract import checked_action, clipped, finite_values, own_observation, packet_values
from rtrl_ros.core.early_work import early_work
from rtrl_ros.core.outcome import Outcomes
from rtrl_ros.core.reporter import Reporter
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.step_spaces import from_numbers, numbers, stored_size
from rtrl_ros.core.switches import switches_of
from rtrl_ros.core.task import Packets, StepResult, Task, overrides, scratch_copy
from rtrl_ros.core.terms.values import LAST_ACTION
from rtrl_ros.core.windows import Windows
from rtrl_ros.errors import RobotFault

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Labels = tuple[dict[str, Any], dict[str, np.ndarray]]  # a step's `info`, and the `given` of its sensors
_BLANK_INFO: dict[str, Any] = {
    "age": {},
    "applied": None,
    "overrun": 0.0,
    "reaction": 0.0,
    "stalled": False,
    "takeover": False,
    "action_known": True,
    "cause": "",
}


def _stops_on_error(method: Callable[Concatenate["Loop", _P], _R]) -> Callable[Concatenate["Loop", _P], _R]:
    """The robot is stopped first, then the agent is told."""

    @wraps(method)
    def guarded(loop: "Loop", /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return method(loop, *args, **kwargs)
        except BaseException as error:
            loop.pause()
            if isinstance(error, RobotFault):
                loop._refusal = type(error)(*error.args)
            raise

    return guarded


class Loop:
    def __init__(self, task: Task, backend: Backend) -> None:
        self.task, self.backend, self._config = task, backend, task.config
        self._windows = Windows(task, backend)
        self._reporter = Reporter(task, backend)
        # The defaults need neither checks nor copies, and they are what most steps run.
        self._own_actuate = overrides(task, "actuate") or overrides(task, "action_space")
        self._own_observe = overrides(task, "observe") or overrides(task, "observation_space")
        self._own_reset = overrides(task, "reset")
        self._terms, self._scope = task._file_terms, task._file_terms.scope
        self._action_terms, self._outcomes = self._terms.action, Outcomes(task)
        self._action_shape = (
            self._action_terms.low.shape if self._action_terms else (self._config.command_size,)
        )
        self._any_action = np.zeros(self._action_shape, np.float32)
        self._early_work = early_work(task)
        self._keeps_last_action = LAST_ACTION in self._scope.sources
        self._switches = list(switches_of(task)) if self._keeps_last_action else []

        self._refusal: Exception | None = ResetNeeded("call reset() before the first step")
        self._steps = 0
        self._action: Any = None
        """The one in force."""
        self._asked: Any = None
        """The agent's, if it has given one in this step."""
        self._verdict = ""
        self._formed: tuple[list[float], Any] | None = None
        self._sensors = Sensors()
        self._early_labels: tuple[Sequence[float], _Labels] | None = None
        """Those of the step in progress, if it ends with these values applied."""
        self.warm_up: Callable[[], object] | None = None
        self._early_end: StepResult | None = None
        self.moving = self._has_begun = False
        self._sensors_are_old = False

    @_stops_on_error
    def reset(self, seed: int, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._refusal = ResetNeeded("the last reset() did not finish")
        self._action = self._asked = self._early_end = self._early_labels = self._formed = None
        self._steps, self.moving, self._verdict = 0, False, ""
        self._reporter.note_reset(seed, options)

        snapshot = self.backend.prepare(seed, bool(options.get("wait_for_person")))
        given = self._scope.draw(seed)
        if self._keeps_last_action:
            given[LAST_ACTION] = np.zeros(stored_size(self.task.action_space))
        self._windows.restart(given)
        if drives := self._own_reset or bool(self._terms.resets):
            self._advance(snapshot)
            self._run_resets(seed, options)
        snapshot = self._advance(self._begin(drives, options))
        self._sensors.previous = None
        self._restart_action()

        info = self._label(self.task, snapshot, self._sensors, is_others=False)
        observation = self._observe(self.task, self._sensors)
        self._has_begun, self._refusal = True, None
        self._reporter.report(
            0, snapshot, StepResult(observation, 0.0, False, False, info), None, self._windows.take_marks()
        )
        return observation, info

    def _begin(self, refresh: bool, options: dict[str, Any]) -> Snapshot:
        return self.backend.begin(refresh)

    def _run_resets(self, seed: int, options: dict[str, Any]) -> None:
        timed_out = f"timed out after {self._config.reset.timeout:g} s. Is the robot blocked?"
        for policy in self._terms.resets:
            if not self._drive(policy.drive(self._sensors)):
                raise RobotFault(f"the reset {timed_out} {policy.lag}")
        driver = self.task.reset(self._sensors, np.random.default_rng(seed), options)
        if isinstance(driver, Generator) and not self._drive(driver):
            raise RobotFault(f"the Task's reset {timed_out}")

    def _drive(self, driver: Generator[Packets, Sensors, None]) -> bool:
        """Run a reset's policy, and say whether it finished in time."""
        deadline_s = self._sensors.time + self._config.reset.timeout
        try:
            packets = next(driver)
            while self._sensors.time < deadline_s:
                self.backend.send(
                    packet_values(self._config, {} if packets is None else packets, may_omit=True)
                )
                snapshot = self._advance(self.backend.wait(self._prefetch))
                if snapshot.breach:
                    raise RobotFault(f"the reset drove the robot further out of bounds: {snapshot.breach}")
                packets = driver.send(self._sensors)
        except StopIteration:
            return True
        finally:
            driver.close()
        return False

    @_stops_on_error
    def step(self, action: Any) -> StepResult:
        self._form(action)
        self._send()
        return self._sense_wait()

    @_stops_on_error
    def act(self, action: Any) -> None:
        self._form(action)
        self._send()

    @_stops_on_error
    def form(self, action: Any) -> None:
        self._form(action)

    @_stops_on_error
    def send(self) -> None:
        self._send()

    @_stops_on_error
    def sense_wait(self) -> StepResult:
        return self._sense_wait()

    @_stops_on_error
    def follow(self) -> StepResult:
        """A step in which somebody else commands the robot, as in a plain bag. The way back labels it."""
        space = self.task.action_space
        self._action = from_numbers(space, np.zeros(stored_size(space)))
        return self._finish_step(self.backend.wait(self._prefetch), is_others=True)

    def _form(self, action: Any) -> None:
        self._formed = None
        if self._early_end:
            return
        if self._refusal:
            raise self._refusal.with_traceback(None)
        if self._own_actuate:
            checked = checked_action(self.task.action_space, action)
            packets = self.task.actuate(checked, self._fresh_sensors())
            values = packet_values(self._config, packets, may_omit=bool(self._action_terms))
            self._formed = values, copy.copy(action)
            return
        values = asked = finite_values(action, self._action_shape, "the action")
        if terms := self._action_terms:
            values = terms.command(terms.clipped(asked), self._fresh_sensors()).tolist()
        self._formed = values, asked

    def _fresh_sensors(self) -> Sensors:
        """Read anew after a pause. The step goes on, so their samples will still be new at its end."""
        if self._sensors_are_old:
            _, self._sensors = self._windows.read(self.backend.peek(), mark=True)
            self._sensors_are_old = False
            self._restart_action()
        return self._sensors

    def _restart_action(self) -> None:
        if self._action_terms:
            self._action_terms.restart(self._sensors)

    def _send(self) -> None:
        if self._formed:
            (values, self._action), self._formed = self._formed, None
            self.backend.send(values)
            self.moving, self._asked, self._early_labels = True, self._action, None

    def _sense_wait(self) -> StepResult:
        if self._early_end:
            result, self._early_end = self._early_end, None
            return result
        if self._refusal:
            raise self._refusal.with_traceback(None)
        # Older sensors are freed by this, now that it delays nothing.
        self.task.sensors_before, self._sensors.previous = self._sensors, None
        return self._finish_step(self.backend.wait(self._prefetch))

    def _prefetch(self, snapshot: Snapshot) -> None:
        """Do now what need not wait for the tick: copy frames, and work out the applied action.

        The rest only brings the code that follows the tick into the CPU's caches.
        """
        if self.warm_up:
            self.warm_up()
        if not (sensors := self._windows.read_early(snapshot)):
            return
        early = self._early_work
        if early.applied_action and self._asked is not None and not self._early_labels:
            self._early_labels = snapshot.applied, self._label_action(self.task, snapshot.applied, False)
        if early.observation:
            observation = self.task.observe(sensors)
            if self.backend.wants_steps and self._early_labels:
                result = StepResult(observation, 0.0, False, False, self._early_labels[1][0])
                self._reporter.pack(self._steps, snapshot, result, self._action, [])
        if early.outcome:
            self._outcomes.of(self.task, sensors, self._steps, "", "", _BLANK_INFO.copy())
        finite_values(self._any_action, self._action_shape, "the action")

    def _finish_step(self, snapshot: Snapshot, is_others: bool = False) -> StepResult:
        task, windows = self.task, self._windows
        task.sensors_before = self._sensors
        snapshot, sensors = self._advance(snapshot), self._sensors
        self._steps += 1
        result = self._judge(task, snapshot, sensors, is_others or snapshot.takeover)
        windows.given = sensors.given
        if result.info["cause"]:
            self.pause()
            self.backend.end_episode()
            self._refusal = ResetNeeded("the episode has ended: call reset()")
        action, self._asked = self._asked, None
        self._reporter.report(self._steps, snapshot, result, action, windows.take_marks())
        return result

    @_stops_on_error
    def sense(self) -> StepResult:
        if not self._has_begun or isinstance(self._refusal, RobotFault):
            raise self._refusal or ResetNeeded()
        snapshot, sensors = self._windows.read(self.backend.peek())
        return self._judge(self._scratch_task(), snapshot, sensors, snapshot.takeover)

    @_stops_on_error
    def check(self) -> None:
        self.backend.peek()

    @_stops_on_error
    def watch(self) -> None:
        """While the agent is busy: end the episode now if the Task would, and keep that step for it."""
        snapshot, sensors = self._windows.read(self.backend.peek())
        task = self._scratch_task()
        self._label(task, snapshot, sensors, snapshot.takeover)
        if snapshot.verdict or self._outcomes.would_end(task, sensors):
            self._early_end = self._finish_step(snapshot)

    def give_verdict(self, verdict: str) -> None:
        if self._refusal and not self._early_end:
            raise self._refusal.with_traceback(None)
        self._verdict = verdict

    def flush(self) -> None:
        self.backend.flush()

    def pause(self) -> None:
        self._formed = self._early_labels = None
        self.moving, self._sensors_are_old = False, True
        self.backend.stop()

    def render(self) -> np.ndarray | None:
        if not self._sensors:
            raise ResetNeeded("call reset() before render()")
        return self.task.render(self._sensors)

    def close(self) -> None:
        self._refusal = ResetNeeded("the environment is closed: call reset() to connect again")
        self.moving = False
        try:
            self.backend.close()
        finally:
            self.task.close()

    def _advance(self, snapshot: Snapshot) -> Snapshot:
        snapshot, self._sensors = self._windows.read(snapshot, advance=True)
        self._sensors_are_old = False
        return snapshot

    def _scratch_task(self) -> Task:
        task = scratch_copy(self.task)
        task.sensors_before = self._sensors
        return task

    def _observe(self, task: Task, sensors: Sensors) -> Any:
        observation = task.observe(sensors)
        return (
            own_observation(task.observation_space, observation, sensors)
            if self._own_observe
            else observation
        )

    def _label(self, task: Task, snapshot: Snapshot, sensors: Sensors, is_others: bool) -> dict[str, Any]:
        """The step's `info`, with the action that was applied in it. `sensors` get their `last_action`."""
        early, self._early_labels = self._early_labels, None
        if early and early[0] == snapshot.applied and not is_others:
            info, sensors.given = early[1]
        else:
            info, sensors.given = self._label_action(task, snapshot.applied, is_others)
        info["age"], info["stalled"], info["takeover"] = sensors.ages, snapshot.stalled, snapshot.takeover
        info["overrun"], info["reaction"] = snapshot.overrun_ns / 1e9, snapshot.reaction_ns / 1e9
        return info

    def _label_action(self, task: Task, applied: Sequence[float], is_others: bool) -> _Labels:
        """All of `_label` that does not depend on when the step ends."""
        info, given, last_action = _BLANK_INFO.copy(), self._windows.given, self._action
        info["applied"] = np.array(applied)
        if is_others and not task.has_way_back:
            info["action_known"] = False
        elif last_action is not None:
            info["applied_action"] = task.applied_action(last_action, info["applied"])
            if self._keeps_last_action:
                meant = info["applied_action"] if is_others else last_action
                given = {**given, LAST_ACTION: self._as_last_action(meant, info["applied_action"])}
        return info, given

    def _as_last_action(self, action: Any, applied_action: Any) -> np.ndarray:
        space = self.task.action_space
        if type(space) is Box:
            action = clipped(space, action)
            # A policy that has learned from a gripper's two positions is lost if it sees one between them.
            for index in self._switches:
                action.flat[index] = np.ravel(applied_action)[index]
        return np.frombuffer(numbers(space, action))

    def _judge(self, task: Task, snapshot: Snapshot, sensors: Sensors, is_others: bool) -> StepResult:
        info = self._label(task, snapshot, sensors, is_others)
        observation, verdict = self._observe(task, sensors), snapshot.verdict or self._verdict
        reward, terminated, truncated = self._outcomes.of(
            task, sensors, self._steps, verdict, snapshot.breach, info
        )
        return StepResult(observation, reward, terminated, truncated, info)
