"""A frame-driven simulator as a Gymnasium environment, for an agent on another thread or host."""

import threading
from typing import Any

import gymnasium
import numpy as np

from rtrl_ros.core.contract import checked_action
from rtrl_ros.core.stoppable import Stoppable
from rtrl_ros.errors import RobotFault
from rtrl_ros.frames.agent import Driver, Report, Restart, Step
from rtrl_ros.frames.simulator import Simulator


class FrameEnv(gymnasium.Env, Stoppable, Driver):
    """Attaches itself to `simulator`, whose loop must run on another thread than the one that calls this.

    In lock-step each `step` is exactly one frame, and the simulator waits in between. In real time it runs on
    under the latest action; `step` returns once a frame has had the new one, with the rewards of all
    `info["frames"]` since the last call. Either way it waits after an episode's end, and after `pause()`.
    """

    def __init__(self, simulator: Simulator, *, lockstep: bool = True, timeout_s: float = 60.0) -> None:
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.render_mode = "rgb_array" if simulator.render_every else None
        self.metadata = {
            "render_modes": [self.render_mode] if self.render_mode else [],
            "render_fps": simulator.fps / (simulator.render_every or 1),
        }
        self.lockstep = lockstep
        self._timeout_s = timeout_s
        self._changed = threading.Condition()
        self._closed = self._interrupted = False
        self._request: Step | Restart | None = None  # what the caller waits on
        self._computing: Step | Restart | None = None  # what the simulator has taken
        self._standing: Step | None = None  # what it does meanwhile, in real time
        self._latest: Report | None = None  # None between episodes
        self._reward, self._frames = 0.0, 0
        self._error: Exception | None = None
        self._image: np.ndarray | None = None
        simulator.attach(self)

    # The agent's thread.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._withdraw_interrupt()
        with self._changed:
            self._error = None
            report = self._carry_out(Restart(seed, options))
            return report.observation, _info(report)

    def step(self, action: Any) -> Any:
        try:
            step = Step(checked_action(self.action_space, action))
        except ValueError:
            self.pause()
            raise
        with self._changed:
            if self._latest is None and self._error is None and not self._interrupted:
                raise gymnasium.error.ResetNeeded("call reset() before step(), and after an episode's end")
            report = self._carry_out(step)
            reward, info = self._reward, _info(report) | {"frames": self._frames}
            self._reward, self._frames = 0.0, 0
            if report.ended:
                self._latest = None
            return report.observation, reward, report.terminated, report.truncated, info

    def _carry_out(self, request: Step | Restart) -> Any:
        def is_done() -> bool:
            ended_first = isinstance(request, Step) and self._latest is not None and self._latest.ended
            return self._request is None or ended_first

        self._request = request
        self._changed.notify_all()
        try:
            self._changed.wait_for(
                lambda: is_done() or self._error or self._closed or self._interrupted, self._timeout_s
            )
            if self._interrupted:
                raise RobotFault("the episode was interrupted: call reset()")
            if error := self._error:
                self._error = None
                raise error
            if is_done():
                return self._latest
            if self._closed:
                raise gymnasium.error.ClosedEnvironmentError("the simulator's environment is closed")
            raise TimeoutError(
                f"the simulator computed no frame in {self._timeout_s:g} s; "
                "is its loop running, on another thread than this one?"
            )
        except BaseException:  # the frame may or may not come, so the episode cannot go on
            self._abandon()
            raise
        finally:
            self._request = None

    def _abandon(self) -> None:
        self._latest = self._standing = self._computing = None

    def pause(self) -> None:
        with self._changed:
            self._standing = None

    def interrupt(self) -> None:
        with self._changed:
            self._interrupted = True
            self._abandon()
            self._changed.notify_all()

    def _clear_interrupt(self) -> None:
        self._interrupted = False

    def render(self) -> Any:
        """The latest frame that was rendered."""
        image = self._image
        return None if image is None else image.copy()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    # The simulator's thread.

    def ask(self, wait_s: float) -> Step | Restart | None:
        with self._changed:
            self._computing = self._changed.wait_for(self._next_answer, wait_s)
            return self._computing

    def _next_answer(self) -> Step | Restart | None:
        if self._closed or self._interrupted:
            return None
        if isinstance(self._request, Restart):
            return self._request
        if self._latest is None or self._latest.ended:
            return None
        return self._request or self._standing

    def tell(self, report: Report) -> None:
        with self._changed:
            if self._computing is None:
                return
            if isinstance(self._computing, Restart):
                self._reward, self._frames = 0.0, 0
            else:
                self._reward, self._frames = self._reward + report.reward, self._frames + 1
            self._latest = report
            if report.image is not None:
                self._image = report.image
            if self._computing is self._request:
                if not self.lockstep:
                    self._standing = Step(self._request.action if isinstance(self._request, Step) else None)
                self._request = None
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        with self._changed:
            # A reset that is waiting its turn is not to blame for the last episode's error.
            if self._computing is self._request or not isinstance(self._request, Restart):
                self._error, self._request = error, None
            self._abandon()
            self._changed.notify_all()


def _info(report: Report) -> dict[str, Any]:
    cause = "task" if report.terminated else "step limit" if report.truncated else ""
    return {"cause": cause} | report.info | {"frame": report.frame}
