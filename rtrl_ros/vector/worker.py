"""The thread that one environment lives on."""

import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

Job = Callable[[], Any]


class Worker:
    """Runs jobs in order. Unlike an executor's, its thread lets Python exit while a job hangs."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Job] | None] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(self._jobs,), name="rtrl worker", daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    def submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, job))
        return future


class Inline:
    """Runs each job at once, on the caller's thread."""

    def submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        _run(future, job)
        return future


def _serve(jobs: queue.SimpleQueue[tuple[Future[Any], Job] | None]) -> None:
    while item := jobs.get():
        _run(*item)
        del item  # or an environment that its user has dropped would stay open


def _run(future: Future[Any], job: Job) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
