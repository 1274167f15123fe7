"""The outcome of a job on another thread, which Ctrl-C may interrupt anywhere.

`concurrent.futures` takes its locks in Python code. Ctrl-C there leaves one taken, and the thread that
finishes the job then hangs for good. So nothing here takes a lock.
"""

import queue
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

Job = Callable[[], Any]


class Call:
    def __init__(self) -> None:
        self.done = False
        self.error: BaseException | None = None
        self._value: Any = None
        self._listeners: list[Callable[[Call], None]] = []

    def run(self, job: Job) -> None:
        try:
            self._value = job()
        except BaseException as error:
            self.error = error
        self.done = True
        while self._listeners:
            self._listeners.pop()(self)

    def result(self) -> Any:
        """Once it is done."""
        if self.error is not None:
            raise self.error
        return self._value

    def when_done(self, listener: Callable[["Call"], None]) -> None:
        """The listener may be told twice, if the job ends just now."""
        if not self.done:
            self._listeners.append(listener)
        if self.done:
            listener(self)


def wait(calls: Iterable[Call], timeout_s: float | None = None, *, until_error: bool = False) -> bool:
    """Until all are done, or with `until_error` one has failed. Returns False if the time ran out first."""
    pending = set(calls)
    if not pending:
        return True
    over: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def count(call: Call) -> None:
        pending.discard(call)
        if not pending or (until_error and call.error is not None):
            over.put(True)

    for call in list(pending):
        call.when_done(count)
    with suppress(queue.Empty):
        return over.get(timeout=None if timeout_s is None else max(timeout_s, 0))
    return False
