"""The base class of a frame-driven simulator."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from typing_extensions import Self

from rtrl_ros.frames.agent import CallableDriver, Driver, Report, Restart, Step


class Simulator(ABC):
    """Subclass it with two spaces and three hooks, and `attach` an agent.

    The simulator's own loop calls `before_frame` and `after_frame`. Every hook runs on that loop's thread.
    An episode starts in the first of `frames` and is truncated in the last. With `render_every=n`, its first
    frame and every nth from there are rendered.
    """

    observation_space: Space
    action_space: Space

    def __init__(self, frames: range = range(1, 251), *, fps: float = 60.0, render_every: int = 0) -> None:
        if not isinstance(frames, range):  # a pair (first, last) would pass for two frames
            raise ValueError(f"frames must be a range, such as range(1, 251), not {frames!r:.80}")
        if len(frames) < 2:
            raise ValueError(f"an episode needs at least two frames, and {frames} has {len(frames)}")
        if not fps > 0:
            raise ValueError(f"fps must be above 0, not {fps}")
        if render_every < 0:
            raise ValueError(f"render_every must be 0 (never) or more, not {render_every}")
        self.frames, self.fps, self.render_every = frames, fps, render_every
        self.episodes = 0
        """How many have been terminated or truncated."""
        self._rng = np.random.default_rng()
        self._driver: Driver | None = None
        self._index = 0
        self._in_frame = False

    @abstractmethod
    def reset(self, rng: np.random.Generator, options: dict[str, Any] | None) -> None:
        """Before an episode's first frame: put the scene in its starting state."""

    @abstractmethod
    def apply(self, action: Any) -> None:
        """Before any other frame: apply `action`, which lies in `action_space`."""

    @abstractmethod
    def report(self) -> tuple[Any, float, bool, dict[str, Any]]:
        """After each frame: the observation, the reward, whether the task has ended, and an info dict."""

    def render(self) -> np.ndarray:
        """The frame as height × width × 3 bytes of RGB. Only `render_every` needs this."""
        raise NotImplementedError(f"render_every needs {type(self).__name__} to have a render() method")

    def attach(self, agent: Callable[[Report], Step | Restart] | Driver, seed: int | None = None) -> Self:
        """`agent` answers each frame's Report, or is a FrameEnv. `seed` is for the episodes to come."""
        self._rng = np.random.default_rng(seed)
        self._driver = agent if isinstance(agent, Driver) else CallableDriver(agent, self.action_space)
        return self

    def before_frame(self, wait_s: float = 0.05) -> int | None:
        """The number of the frame to compute, or None if the simulator must stay where it is for now."""
        if self._driver is None:
            raise ValueError("the simulator has no agent; call attach(agent) first")
        answer = self._driver.ask(wait_s)
        try:
            match answer:
                case None:
                    return None
                case Restart(seed, options):
                    self._index = 0
                    if seed is not None:
                        self._rng = np.random.default_rng(seed)
                    self.reset(self._rng, options)
                case Step(action):
                    self._index += 1
                    if action is not None:
                        self.apply(action)
        except Exception as error:
            self._driver.fail(error)
            return None
        self._in_frame = True
        return self.frames[self._index]

    def after_frame(self) -> None:
        """Report the frame that `before_frame` asked for. If it asked for none, this does nothing."""
        if self._driver is None or not self._in_frame:
            return
        self._in_frame = False
        try:
            report = self._read_frame()
        except Exception as error:
            self._driver.fail(error)
            return
        self.episodes += report.ended
        self._driver.tell(report)

    def _read_frame(self) -> Report:
        # Copied, since a simulator may well fill the same arrays again in the next frame.
        values = copy.deepcopy(self.report())
        if not (isinstance(values, tuple | list) and len(values) == 4 and isinstance(values[3], dict)):
            raise ValueError(
                f"{type(self).__name__}.report() must return (observation, reward, terminated, info dict), "
                f"not {values!r:.200}"
            )
        observation, reward, terminated, info = values
        is_rendered = self.render_every and self._index % self.render_every == 0
        return Report(
            frame=self.frames[self._index],
            observation=observation,
            reward=float(reward) if self._index else 0.0,
            terminated=bool(terminated),
            truncated=self._index == len(self.frames) - 1,
            info=info,
            image=np.array(self.render()) if is_rendered else None,
        )

    def run(
        self,
        compute: Callable[[int], object],
        *,
        paced: bool = False,
        until: Callable[[], bool] = lambda: False,
    ) -> None:
        """The main loop, for a simulator that has only a function to `compute(frame)`.

        It runs flat out, or at `fps` if it is `paced`.
        """
        due_s = time.monotonic()
        while not until():
            if (frame := self.before_frame()) is None:
                due_s = time.monotonic()
                continue
            compute(frame)
            self.after_frame()
            if paced:  # on absolute deadlines, but lost time is never made up
                now_s = time.monotonic()
                due_s = max(due_s + 1 / self.fps, now_s)
                time.sleep(due_s - now_s)
