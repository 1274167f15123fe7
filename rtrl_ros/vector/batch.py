"""Any Gymnasium environments, stepped together on threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError, ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from typing_extensions import Self

from rtrl_ros.core.contract import checked_action
from rtrl_ros.core.stoppable import Stoppable
from rtrl_ros.errors import RobotFault
from rtrl_ros.vector import arguments
from rtrl_ros.vector.call import Job
from rtrl_ros.vector.pool import PATIENCE_S, EnvPool

Steps = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]

_PAUSE_TIMEOUT_S = 10.0


class BatchEnv(VectorEnv):
    """A step lasts as long as the slowest environment's, not as long as all of theirs together.

    `envs` are environments, or functions that make them. Those with a `pause()`, such as remote robots,
    are paused while they wait for another's reset, and when any fails.
    """

    _threads = True
    """Otherwise each call runs on the caller's thread."""
    _pauses_for_resets = True
    _closes_by_force = True
    """Whether an environment that hangs in a call may be closed from another thread."""

    def __init__(
        self,
        envs: Sequence[Env | Callable[[], Env]],
        *,
        copy: bool = True,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        envs = list(envs)
        self.num_envs = arguments.count(len(envs))
        self.copy, self.autoreset_mode = copy, arguments.autoreset_mode(autoreset_mode)
        self._all = range(self.num_envs)
        self._pool = EnvPool(envs, [self._label(index) for index in self._all], self._threads)
        self.envs = self._pool.envs
        try:
            self.single_observation_space = self._common("observation_space")
            self.single_action_space = self._common("action_space")
        except ValueError:
            self.close()
            raise
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = {**self.envs[0].metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = self.envs[0].render_mode

        self._refusal: BaseException | None = ResetNeeded("call reset() before the first step")
        """What a step raises, until all have been reset."""
        self._pending = False
        self._ended: list[int] = []
        self._observations: list[Any] = [None] * self.num_envs
        self._stacked: Any = None
        self._rewards = _Outcomes(np.float64)
        self._terminations, self._truncations = _Outcomes(np.bool_), _Outcomes(np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: Mapping[str, Any] | Sequence[Mapping[str, Any] | None] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Reset all at once, or those that `options["reset_mask"]` marks.

        `seed` and `options` may be lists, with one entry each. A single seed counts up from the first.
        """
        self._check_idle("reset")
        with self._stopping(ends_episodes=False):
            chosen = arguments.resets(seed, options, self.num_envs)
            if self._refusal and len(chosen) < self.num_envs:
                raise ResetNeeded("all must be reset first: call reset() with no reset_mask")
        infos: dict[int, Any] = {}
        with self._stopping():
            self._reset(chosen, infos)
        self._pool.settle_at_exit()
        self._refusal, self._ended = None, [index for index in self._ended if index not in chosen]
        return self._stack_observations(), self._stack_infos(infos)

    def step(self, actions: Any) -> Steps:
        """Where environments give vectors of k rewards or ends, those have the shape `(num_envs, k)`."""
        self._check_may_step()
        with self._stopping(ends_episodes=False):  # around both halves, since Ctrl-C may come between them
            self._begin_step(actions)
            return self._finish_step(None)

    def step_async(self, actions: Any) -> None:
        """Begin a step. If an action is missing, none is sent."""
        self._check_may_step()
        with self._stopping(ends_episodes=False):
            self._begin_step(actions)

    def step_wait(self, timeout: float | None = None) -> Steps:
        """Finish the step. After `timeout` seconds, stop all and raise `TimeoutError`."""
        if not self._pending:
            raise NoAsyncCallError("call step_async() before step_wait()", "step")
        with self._stopping():
            return self._finish_step(timeout)

    def _begin_step(self, actions: Any) -> None:
        if self._ended and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(f"{self._label(self._ended[0])} has ended: reset it with a reset_mask")
        for index in self._ended:
            # An automatic reset must hide no fault: the release of an emergency stop would be a start.
            if isinstance(env := self.envs[index].unwrapped, Stoppable) and hasattr(env, "check"):
                with self._pool.blaming(index):
                    env.check()
        each = arguments.actions(self.action_space, actions, self.num_envs)
        jobs = self._step_jobs({index: each[index] for index in self._all if index not in self._ended})
        if self._ended and self._pauses_for_resets:
            jobs = {index: partial(self._then_pause, index, job) for index, job in jobs.items()}
        self._pending = True
        self._pool.start(jobs | {index: partial(self._reset_as_step, index) for index in self._ended})

    def _finish_step(self, timeout_s: float | None) -> Steps:
        steps = self._pool.finish(timeout_s)
        columns = list(zip(*(steps[index] for index in self._all), strict=True))
        self._observations, infos = list(columns[0]), dict(enumerate(columns[4]))
        rewards = self._rewards.stack(columns[1])
        terminated, truncated = self._terminations.stack(columns[2]), self._truncations.stack(columns[3])
        resets = self._ended
        self._ended = sorted({*np.nonzero(terminated)[0].tolist(), *np.nonzero(truncated)[0].tolist()})
        if resets:
            self._have_waited([index for index in self._all if index not in resets + self._ended], infos)
        elif self._ended and self.autoreset_mode is AutoresetMode.SAME_STEP:
            self._reset_in_same_step(infos)
        observations, stacked_infos = self._stack_observations(), self._stack_infos(infos)
        self._pending = False
        return observations, rewards, terminated, truncated, stacked_infos

    def pause(self) -> None:
        """Stop every environment that moves, with no deadline, until the next step.

        A step under way gets half a second to end. Otherwise `step_wait` raises `RobotFault`.
        """
        if not self.closed:
            with self._stopping():
                self._pool.pause_all()

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each environment's attribute, or what it returns if it is a method."""
        if name in ("reset", "step", "close"):
            raise ValueError(f"call {name}() on the batch itself, which keeps track of the episodes")
        found = [env.get_wrapper_attr(name) for env in self.envs]
        if not any(map(callable, found)):
            return tuple(found)
        return self._run_on_all(name, [partial(method, *args, **kwargs) for method in found])

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """`values` is a list or tuple with one each, or else one value for all."""
        each = arguments.one_each(values, self.num_envs, f"values of '{name}'")
        setters = [partial(env.set_wrapper_attr, name, each[index]) for index, env in enumerate(self.envs)]
        self._run_on_all("set_attr", setters)

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    def close_extras(self, **_: Any) -> None:
        self.closed, self._pending = True, False  # even if one of them raises
        self._pool.close(self._closes_by_force)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _label(self, index: int) -> str:
        return f"environment {index}"

    def _step_jobs(self, actions: Mapping[int, Any]) -> dict[int, Job]:
        """For each environment, the job that returns its step."""
        for index, action in actions.items():
            if isinstance(self.envs[index].unwrapped, Stoppable):  # or others would have moved by then
                with self._pool.blaming(index):
                    checked_action(self.single_action_space, action)
        return {index: partial(self.envs[index].step, deepcopy(action)) for index, action in actions.items()}

    def _have_waited(self, indices: Sequence[int], infos: dict[int, Any]) -> None:
        """These are in the middle of an episode, and others have been reset since they were observed."""

    def _reset(self, chosen: Mapping[int, dict[str, Any]], infos: dict[int, Any]) -> None:
        others = [index for index in self._all if index not in chosen]
        jobs: dict[int, Job] = {i: partial(self._pool.pause, i) for i in others if self._pauses_for_resets}
        results = self._pool.run(jobs | {i: partial(self._reset_one, i, **chosen[i]) for i in chosen})
        for index in chosen:
            self._observations[index], infos[index] = results[index]
        self._have_waited([index for index in others if index not in self._ended], infos)

    def _reset_in_same_step(self, infos: dict[int, Any]) -> None:
        finals = {
            i: deepcopy({"final_obs": self._observations[i], "final_info": infos[i]}) for i in self._ended
        }
        self._reset({index: {} for index in finals}, infos)
        infos |= {index: final | infos[index] for index, final in finals.items()}
        self._ended = []

    def _reset_one(self, index: int, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        return self.envs[index].reset(seed=seed, options=None if options is None else dict(options))

    def _reset_as_step(self, index: int) -> tuple[Any, ...]:
        observation, info = self._reset_one(index)
        return observation, 0.0, False, False, info

    def _then_pause(self, index: int, job: Job) -> Any:
        result = job()
        self._pool.pause(index)
        return result

    def _run_on_all(self, name: str, jobs: Sequence[Job]) -> tuple[Any, ...]:
        self._check_idle(name)
        with self._stopping():
            return tuple(self._pool.run(dict(enumerate(jobs))).values())

    def _check_idle(self, method: str) -> None:
        if self.closed:
            raise ClosedEnvironmentError(f"{method}() was called after close()")
        if self._pending:
            raise AlreadyPendingCallError(f"call step_wait() before {method}()", "step")

    def _check_may_step(self) -> None:
        self._check_idle("step")
        if self._refusal:
            raise self._refusal.with_traceback(None)

    @contextmanager
    def _stopping(self, ends_episodes: bool = True) -> Iterator[None]:
        """All are stopped first, then the agent is told. A mere bad argument lets the episodes go on."""
        try:
            yield
        except BaseException as error:
            may_go_on = not (ends_episodes or self._pending) and isinstance(error, ValueError | ResetNeeded)
            before, self._pending = self._refusal, False
            if isinstance(error, RobotFault):
                self._refusal = type(error)(*error.args)  # a copy, which holds no frames alive
            else:
                self._refusal = ResetNeeded(f"call reset(): a call ended in {error!r}")
            if self._pool.stop_all(_PAUSE_TIMEOUT_S if may_go_on else PATIENCE_S) and may_go_on:
                self._refusal = before
            raise

    def _common(self, name: str) -> Any:
        first, *_ = values = [getattr(env, name) for env in self.envs]
        for index, value in enumerate(values):
            if value != first:
                difference = f"{self._label(0)} has {first} and {self._label(index)} has {value}"
                raise ValueError(f"all need the same {name}, but {difference}")
        return first

    def _stack_observations(self) -> Any:
        space = self.single_observation_space
        if self.copy or self._stacked is None:
            self._stacked = create_empty_array(space, self.num_envs, np.empty)
        return concatenate(space, self._observations, self._stacked)

    def _stack_infos(self, infos: Mapping[int, dict[str, Any]]) -> dict[str, Any]:
        stacked: dict[str, Any] = {}
        for index, info in infos.items():
            self._add_info(stacked, info, index)
        return stacked


class _Outcomes:
    """Stacks rewards or ends. Once any was a vector, a scalar such as a reset's 0 fills a whole row."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype = dtype
        self._shape: tuple[int, ...] = ()

    def stack(self, values: Sequence[Any]) -> np.ndarray:
        shapes = {self._shape, *map(np.shape, values)} - {()}
        if len(shapes) > 1:
            raise ValueError(f"rewards and ends must keep one shape, not {sorted(shapes)}")
        self._shape = shapes.pop() if shapes else ()
        stacked = np.empty((len(values), *self._shape), self._dtype)
        for index, value in enumerate(values):
            stacked[index] = value
        return stacked
