"""The thread that one environment lives on."""

import queue
import threading
import weakref

from rtrl_ros.vector.call import Call, Job


class Worker:
    """Runs jobs in order. Unlike an executor's, its thread lets Python exit while a job hangs."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Call, Job] | None] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(self._jobs,), name="rtrl worker", daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    def submit(self, job: Job) -> Call:
        call = Call()
        self._jobs.put((call, job))
        return call


class Inline:
    """Runs each job at once, on the caller's thread."""

    def submit(self, job: Job) -> Call:
        call = Call()
        call.run(job)
        return call


def _serve(jobs: queue.SimpleQueue[tuple[Call, Job] | None]) -> None:
    while item := jobs.get():
        Call.run(*item)
        del item  # or an environment that its user has dropped would stay open
