"""Runs calls on several environments at once, and stops them all when one fails."""

import atexit
import logging
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from gymnasium import Env

from rtrl_ros.core import stoppable
from rtrl_ros.errors import RobotFault
from rtrl_ros.system.old_python import add_note
from rtrl_ros.vector.call import Call, Job, wait
from rtrl_ros.vector.worker import Inline, Worker

_log = logging.getLogger("rtrl_ros")
PATIENCE_S = 0.5
"""With a call that goes on although it is no longer wanted."""
_LAST_WAIT_S = 2.0
_LONGEST_START_S = 30.0  # a robot that is starting its processes cannot be interrupted
_CUT_SHORT = "the call was interrupted to stop the robots: call reset()"


class EnvPool:
    """Each environment is made, called and closed on one thread, as a renderer or a socket may need."""

    def __init__(self, envs: Sequence[Env | Callable[[], Env]], labels: Sequence[str], threads: bool) -> None:
        self.envs: list[Env] = []
        self.labels = labels
        self._workers = [Worker() if threads else Inline() for _ in envs]
        self._pauses: dict[int, Job] = {}
        self._latest: dict[int, Call] = {}
        """The last job that each worker was given: once that is done, it is idle."""
        self._round: dict[int, Call] = {}
        """The jobs of the last `start`."""
        self._errors: list[BaseException] = []
        """Of that round. Each round has a new list, so that a straggler's error cannot spoil the next."""
        self._lock = threading.RLock()
        self._settles_at_exit = False
        try:
            for index, env in enumerate(envs):
                self._add(index, self.run({index: env})[index] if callable(env) else env)
        except BaseException:
            self.close()
            raise

    def _add(self, index: int, env: Env) -> None:
        if not isinstance(env, Env):
            raise ValueError(f"{self.labels[index]} is no gymnasium.Env, but {env!r:.80}")
        if any(env.unwrapped is other.unwrapped for other in self.envs):
            raise ValueError(f"{self.labels[index]} is in the batch twice: make one for each place")
        self.envs.append(env)
        if stoppable.can_pause(env):
            self._pauses[index] = partial(stoppable.pause, env)

    def pause(self, index: int) -> None:
        """On that environment's thread: stop it, if it is one that moves."""
        if index in self._pauses:
            self._pauses[index]()

    def pause_all(self) -> None:
        """Stop each as its call in progress ends. If one does not soon, all calls are cut short."""

        def pause(index: int) -> None:
            with self.blaming(index):
                self.pause(index)

        with self._lock:
            calls = [self._latest[index] for index in self._pauses if index in self._latest]
            pauses = {index: self._workers[index].submit(partial(pause, index)) for index in self._pauses}
            self._latest |= pauses
        if not wait(calls, PATIENCE_S):
            self.stop_all()
            return
        wait(pauses.values(), until_error=True)
        _raise_first_error(pauses.values())

    def run(self, jobs: Mapping[int, Job]) -> dict[int, Any]:
        self.start(jobs)
        return self.finish()

    def start(self, jobs: Mapping[int, Job]) -> None:
        with self._lock:
            self._round, self._errors = {}, []
            for index, job in jobs.items():
                call = self._workers[index].submit(partial(self._attempt, index, job, self._errors))
                self._latest[index] = self._round[index] = call

    def finish(self, timeout_s: float | None = None) -> dict[int, Any]:
        """The results of the last `start`. Raises its first error as soon as there is one."""
        wait(self._round.values(), timeout_s, until_error=True)
        late = [self.labels[index] for index, call in self._round.items() if not call.done]
        if self._errors:
            raise self._errors[0]
        if late:
            raise TimeoutError(f"no answer in {timeout_s:g} s from {', '.join(late)}")
        return {index: call.result() for index, call in self._round.items()}

    def _attempt(self, index: int, job: Job, errors: list[BaseException]) -> Any:
        if errors:
            return None
        try:
            with self.blaming(index):
                return job()
        except BaseException as error:
            errors.append(error)
            with self._lock:
                if error is errors[0] and errors is self._errors:  # the caller may be busy elsewhere
                    self._begin_to_stop(spared=index)
            raise

    @contextmanager
    def blaming(self, index: int) -> Iterator[None]:
        """An error keeps its type, and names the environment."""
        try:
            yield
        except Exception as error:
            if error.args == (str(error),):
                error.args = (f"{self.labels[index]}: {error}",)
            else:
                add_note(error, f"in {self.labels[index]}")
            raise

    def stop_all(self, patience_s: float = PATIENCE_S) -> bool:
        """Interrupt what can be, and stop every environment that moves. Returns whether all are idle."""
        with self._lock:
            self._errors.append(RobotFault(_CUT_SHORT))  # jobs that have not begun never will
            self._begin_to_stop()
        return wait(self._latest.values(), patience_s)

    def _begin_to_stop(self, spared: int | None = None) -> None:
        for index, worker in enumerate(self._workers):
            if index != spared and index < len(self.envs):
                self._cancel(index)
            if index in self._pauses:
                self._latest[index] = worker.submit(self._pauses[index])

    def _cancel(self, index: int) -> None:
        if (call := self._latest.get(index)) and not call.done:
            stoppable.cancel(self.envs[index], lambda: not call.done)

    def settle_at_exit(self) -> None:
        """End the calls in progress before the exit handlers that are there now, which close environments."""
        if not self._settles_at_exit:
            self._settles_at_exit = True
            weak_settle = weakref.WeakMethod(self._settle)  # a batch that its user drops must still close

            @atexit.register
            def settle_if_alive() -> None:
                if settle := weak_settle():
                    settle()

    def _settle(self) -> None:
        self._errors.append(RobotFault(_CUT_SHORT))
        if busy := [call for call in self._latest.values() if not call.done]:
            for index in range(len(self.envs)):  # not `stop_all`, whose pauses would race with the closing
                self._cancel(index)
            wait(busy, _LAST_WAIT_S)

    def close(self, force: bool = False) -> None:
        """Close every environment, then raise the first error.

        One that is still in a call is closed after it, or with `force` beside it, from a new thread.
        """
        if not all(call.done for call in self._latest.values()):
            self.stop_all(PATIENCE_S if force else _LONGEST_START_S)
        stuck = {index for index, call in self._latest.items() if not call.done}

        def close(index: int) -> None:
            with self.blaming(index):
                self.envs[index].close()

        closings = [
            (Worker() if force and index in stuck else self._workers[index]).submit(partial(close, index))
            for index in range(len(self.envs))
        ]
        self._workers = []
        wait([closing for index, closing in enumerate(closings) if index not in stuck])
        wait(closings, _LAST_WAIT_S)
        for label, closing in zip(self.labels, closings, strict=False):
            if not closing.done:
                _log.warning("%s hangs, and was left behind", label)
        _raise_first_error(closings)


def _raise_first_error(calls: Iterable[Call]) -> None:
    for call in calls:
        if call.done:
            call.result()
