"""The Gymnasium face of a robot."""

import atexit
import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from rtrl_ros.config import load_config
from rtrl_ros.config.load import ConfigLike
from rtrl_ros.config.ros_parameters import ros_arguments, with_ros_parameters
from rtrl_ros.config.teleop import VERDICTS
from rtrl_ros.core.stoppable import Stoppable
from rtrl_ros.core.task import StepResult, Task
from rtrl_ros.env.build import build_task
from rtrl_ros.env.run_modes import make_runner
from rtrl_ros.errors import ConfigError, RobotFault
from rtrl_ros.system.scheduling import SwitchInterval
from rtrl_ros.system.shared_child import SharedChild


class RealTimeEnv(gymnasium.Env, Stoppable):
    """A robot that moves on whether or not the agent is ready.

    `config` is a task file's path, a bundled task's name or a dict, and `overrides` replace its top-level
    keys. Nothing is started or sent before the first `reset()`.

    The robot is stopped at the end of an episode, on any error, when the agent falls silent and when this
    process dies. Arrays that are returned are the caller's to keep.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium reads it here)
    _shared: SharedChild | None = None
    """The communicators' process, where a vector environment has several robots in one."""

    def __init__(
        self, config: ConfigLike | None = None, render_mode: str | None = None, **overrides: Any
    ) -> None:
        if config is None:
            raise ConfigError("give config=: the path of a task file, a bundled task's name, or a dict")
        if render_mode not in (None, "rgb_array"):
            raise ConfigError(f"render_mode is 'rgb_array' or None, not {render_mode!r}")
        self.config = with_ros_parameters(load_config(config, **overrides), ros_arguments())
        self.task: Task = build_task(self.config)
        """In multiprocess mode the one that runs is a copy."""
        self.observation_space, self.action_space = self.task.observation_space, self.task.action_space
        self.dt, self.render_mode = self.config.dt, render_mode
        # Gymnasium's checker resets a second copy for each listed mode, and a real robot has room for one.
        may_copy = self.config.simulated and not self.config.record
        has_camera = any(it.is_image and it.shape[2] == 3 for it in self.task.layouts.values())
        can_draw = has_camera or type(self.task).render is not Task.render
        modes = ["rgb_array"] if render_mode or (may_copy and can_draw) else []
        self.metadata = {"render_modes": modes, "render_fps": 1 / self.dt}

        self._runner = make_runner(self.task, ros_arguments(), self._shared)
        self._switch_interval = SwitchInterval(self.config.switch_interval)
        self._reset: Future[tuple[Any, dict[str, Any]]] | None = None
        self.resets = 0
        """How many have begun. By it a policy with a memory sees that an episode is new."""
        self.episode_seed = 0
        """Of the latest reset, as in `Step.seed`."""
        self._pid: int | None = None
        """Of the process that has connected. A fork of it must leave the robot alone."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None, blocking: bool = True
    ) -> Any:
        """Connect if need be, reset the robot, and return `(observation, info)`. Raises `RobotFault`.

        With `blocking=False` it returns None at once. `resetting` then says whether the reset is still
        under way, and `sense_wait()` waits for it and returns the first observation.
        """
        if self._pid:
            self._check_process("reset")
        self._abandon_reset()
        super().reset(seed=seed)
        self.resets += 1
        if seed is None or seed >= 1 << 64:
            seed = int(self.np_random.integers(1 << 63))
        self._pid, self.episode_seed = os.getpid(), seed
        self._withdraw_interrupt()
        _keep_track(self)
        if blocking:
            return self._call("reset", seed, options or {})

        future = self._reset = Future()

        def run() -> None:
            try:
                future.set_result(self._runner.call("reset", seed, options or {}))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="rtrl reset", daemon=True).start()
        return None

    @property
    def observation_names(self) -> list[str]:
        """Of the observation's numbers, in the order of its space, images aside."""
        return self.task.observation_names

    @property
    def action_names(self) -> list[str]:
        return self.task.action_names

    @property
    def resetting(self) -> bool:
        return self._reset is not None and not self._reset.done()

    def step(self, action: Any) -> StepResult:
        """`act`, then `sense_wait`."""
        return self._end_step(self._call("step", action))

    def act(self, action: Any) -> None:
        """Send an action now. Raises `ValueError`, and stops the robot, if it is misshapen or not finite."""
        self._call("act", action)

    def form(self, action: Any) -> None:
        """The first half of `act`: check the action and form its packets, but send nothing."""
        self._call("form", action)

    def send(self) -> None:
        """The second half of `act`."""
        self._call("send")

    def sense_wait(self) -> StepResult:
        """Wait for the end of this step, and return what `step` does."""
        if self._reset:
            observation, info = self._finish_reset()
            return StepResult(observation, 0.0, False, False, info)
        return self._end_step(self._call("sense_wait"))

    def sense(self) -> StepResult:
        """What `step` would return if the step ended now. It neither counts as one nor ends an episode."""
        return self._call("sense")

    def check(self) -> None:
        """Raise the robot's `RobotFault`, if it has one. Unlike `sense`, it runs none of the Task."""
        self._call("check")

    def give_verdict(self, verdict: str) -> None:
        """End the episode with its next step, as a person's `success`, `failure` or `discard`."""
        if verdict not in VERDICTS:
            raise ValueError(f"a verdict is one of {', '.join(VERDICTS)}, not {verdict!r:.40}")
        self._call("give_verdict", verdict)

    def flush(self) -> None:
        """Wait until the steps so far are in the bag's file, where a kill cannot lose them."""
        self._call("flush")

    def set_warm_up(self, warm_up: Callable[[], object] | None) -> None:
        """Have a function called shortly before steps end, to bring a policy into the CPU's caches.

        It may be called any number of times in a step, and in multiprocess mode it never is.
        """
        self._runner.set_warm_up(warm_up)

    def pause(self) -> None:
        if self._pid == os.getpid():
            self._abandon_reset()
            self._switch_interval.restore()
            with contextlib.suppress(RobotFault):  # whatever failed has stopped it already
                self._runner.call("pause")

    def interrupt(self) -> None:
        if self._pid == os.getpid():
            self._runner.interrupt()

    def _clear_interrupt(self) -> None:
        self._runner.clear_interrupt()

    def render(self) -> np.ndarray | None:
        """An RGB picture of the latest step, if the Task can make one."""
        return self._call("render")

    def close(self) -> None:
        """Stop the robot, finish the bag and end our processes."""
        if self._pid == os.getpid():
            self._abandon_reset()
            self._pid = None
            self._switch_interval.restore()
            self._runner.close()

    def _call(self, method: str, *args: Any) -> Any:
        """Every call to the loop but `pause` and `close` passes here. Subclasses may extend it."""
        if self._pid != os.getpid():
            self._check_process(method)
        if self._reset:
            self._finish_reset()
        if not self._switch_interval.held and method in ("reset", "step", "act", "send"):
            self._switch_interval.shorten()
        try:
            return self._runner.call(method, *args)
        except BaseException:
            self._switch_interval.restore()
            raise

    def _check_process(self, method: str) -> None:
        if self._pid is None:
            raise ResetNeeded(f"call reset() before {method}()")
        if self._pid != os.getpid():
            raise RuntimeError(f"this environment belongs to process {self._pid}: a fork must make its own")

    def _end_step(self, result: StepResult) -> StepResult:
        if result[4]["cause"]:
            self._switch_interval.restore()
        return result

    def _finish_reset(self) -> tuple[Any, dict[str, Any]]:
        reset = self._reset
        assert reset
        try:
            return reset.result()
        finally:
            self._abandon_reset()  # after Ctrl-C, it must not drive on

    def _abandon_reset(self) -> None:
        if (reset := self._reset) and not reset.done():
            self._runner.interrupt()
            reset.exception()
        self._reset = None

    def __del__(self) -> None:
        if getattr(self, "_pid", None) != os.getpid():
            return
        if threading.current_thread() is threading.main_thread():
            self.close()
        else:  # the collector may be running on a thread of ours, which closing waits for
            threading.Thread(target=self.close, daemon=False).start()


_connected: weakref.WeakSet[RealTimeEnv] = weakref.WeakSet()
_hooked = False


def _keep_track(env: RealTimeEnv) -> None:
    """Stop the robot on an uncaught exception, before Python prints it and waits for other threads."""
    global _hooked
    _connected.add(env)
    if _hooked:
        return
    _hooked, show = True, sys.excepthook

    def stop_and_show(*exception: Any) -> None:
        for env in list(_connected):
            env.interrupt()
        show(*exception)

    sys.excepthook = stop_and_show
    atexit.register(_close_all)


def _close_all() -> None:
    with contextlib.ExitStack() as stack:
        for env in list(_connected):
            stack.callback(env.close)
            env.interrupt()  # all stop now; closing takes a moment each
