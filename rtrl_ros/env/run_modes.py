"""Where the loop runs. Each runner takes calls to the loop's methods by name."""

import contextlib
import os
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from rtrl_ros.core.loop import Loop
from rtrl_ros.core.task import StepResult, Task
from rtrl_ros.env.build import build_loop
from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc.channel import Channel, PeerEnded
from rtrl_ros.system.process import Child, clear_eventfd, new_eventfd
from rtrl_ros.system.shared_child import SharedChild

Answer = tuple[Any, BaseException | None]
Call = tuple[str, tuple[Any, ...], Callable[[Answer], None]]  # method, arguments, where the answer goes

_PATIENCE_S = 10.0  # with a Task that is stuck in code of its own
_STEPPING = ("step", "act", "form", "sense_wait")


class Runner(ABC):
    def __init__(self) -> None:
        self._turn = threading.RLock()
        self._calls_under_way = 0
        """More than one only while a signal handler calls in the middle of another."""

    def call(self, method: str, *args: Any) -> Any:
        """Threads take turns. A signal handler cannot wait for its turn, so its `pause` interrupts."""
        with self._turn:
            if (others := self._calls_under_way) and method == "pause":
                return self.interrupt()
            try:
                self._calls_under_way = others + 1
                return self._run(method, args)
            finally:
                self._calls_under_way = others

    @abstractmethod
    def _run(self, method: str, args: tuple[Any, ...] = ()) -> Any: ...

    def set_warm_up(self, warm_up: Callable[[], object] | None) -> None:  # noqa: B027 (not in another process)
        pass

    @abstractmethod
    def interrupt(self) -> None:
        """From any thread: stop the robot, and make calls raise until `clear_interrupt`."""

    @abstractmethod
    def clear_interrupt(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def make_runner(task: Task, ros_args: list[str], shared: SharedChild | None) -> Runner:
    if task.config.run_mode == "multiprocess":
        return InProcess(task, ros_args)
    loop = build_loop(task, ros_args, shared=shared)
    return OnThread(loop) if task.config.run_mode == "multithread" else InStep(loop)


class InStep(Runner):
    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop = loop

    def _run(self, method: str, args: tuple[Any, ...] = ()) -> Any:
        return getattr(self._loop, method)(*args)

    def set_warm_up(self, warm_up: Callable[[], object] | None) -> None:
        self._loop.warm_up = warm_up

    def interrupt(self) -> None:
        self._loop.backend.interrupt()

    def clear_interrupt(self) -> None:
        self._loop.backend.clear_interrupt()

    def close(self) -> None:
        self._loop.close()


def serve(loop: Loop, next_call: Callable[[float | None], Call | None]) -> None:
    """Run calls until `close`. While the robot moves and the agent is busy, keep up with the sensors."""
    config = loop.task.config
    untold: Exception | None = None  # it has stopped the robot, and the next step may not meet it again
    while True:
        call = next_call(config.dt if loop.moving and not config.lockstep else None)
        if call is None:
            try:
                loop.watch()
            except Exception as error:
                untold = error
            continue
        method, args, answer = call
        try:
            if untold and method in _STEPPING:
                raise untold
            answer((getattr(loop, method)(*args), None))
        except BaseException as error:
            answer((None, error))
        if method in (*_STEPPING, "reset"):
            untold = None
        if method == "close":
            return


class OnThread(InStep):
    def __init__(self, loop: Loop) -> None:
        super().__init__(loop)
        self._calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def _run(self, method: str, args: tuple[Any, ...] = ()) -> Any:
        if not self._thread:
            arguments = (self._loop, self._next_call)
            self._thread = threading.Thread(target=serve, args=arguments, name="rtrl loop", daemon=True)
            self._thread.start()
        try:
            result, error = self._submit(method, *args).get()
        except BaseException:  # Ctrl-C: a reset must not drive on without its caller
            self._cut_short()
            raise
        if error:
            raise error
        return result

    def _submit(self, method: str, *args: Any) -> queue.SimpleQueue[Answer]:
        answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._calls.put((method, args, answers.put))
        return answers

    def _cut_short(self) -> None:
        self.interrupt()
        with contextlib.suppress(queue.Empty):
            self._submit("pause").get(timeout=_PATIENCE_S if self._thread else 0)

    def _next_call(self, timeout_s: float | None) -> Call | None:
        try:
            return self._calls.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def close(self) -> None:
        if thread := self._thread:
            if self._calls_under_way:  # from a signal handler, or another thread
                self._cut_short()
            try:
                self._run("close")
            finally:
                self._thread = None
            thread.join()


class InProcess(Runner):
    def __init__(self, task: Task, ros_args: list[str]) -> None:
        super().__init__()
        self._config, self._ros_args = task.config, ros_args
        if "<local>" in (task.config.task or ""):
            message = "in multiprocess mode the Task must be importable: not local, nor in __main__"
            raise task.config.error(message, "task")
        self._child: Child | None = None
        self._bag_begun = self._interrupted = False

    def _run(self, method: str, args: tuple[Any, ...] = ()) -> Any:
        if self._calls_under_way > 1:  # it would take the other call's answer
            raise RuntimeError(
                f"in multiprocess mode a signal handler may pause() or close(), not {method}()"
            )
        if method == "reset" and not (self._child and self._child.alive()):
            self._start()
        if not (child := self._child):
            raise RobotFault("the Task's process has ended: call reset()")
        if self._interrupted and method not in ("pause", "render", "close"):  # the child may not know yet
            raise RobotFault(f"{method}() was interrupted: call reset()")
        try:
            self._send(method, args)
            (result,) = self._channel.receive(None) or ()
        except PeerEnded as ending:
            self._end_child()
            raise RobotFault(f"{ending}: call reset()") from None
        finally:
            if self._channel.awaits_answer:  # Ctrl-C: a reset must not drive on without its caller
                self._end_child()
        if method == "reset":
            self._bag_begun = True
            child.note_dds_files()
        return StepResult(*result) if method in ("step", "sense_wait", "sense") else result

    def _send(self, method: str, args: tuple[Any, ...]) -> None:
        try:
            self._channel.send(method, args)
        except ValueError:
            if not self._channel.awaits_answer:  # it could not be packed
                self._run("pause")
            raise

    def _start(self) -> None:
        self._end_child()
        self._interrupts = new_eventfd()
        settings = {
            "config": self._config.as_plain(),
            "ros_args": self._ros_args,
            "bag_begun": self._bag_begun,
        }
        self._child = Child("rtrl_ros.env.task_process", settings, [self._interrupts, 0])
        self._channel = Channel.to_child(self._child, "the Task's process")

    def interrupt(self) -> None:
        self._interrupted = True
        if self._child:
            os.eventfd_write(self._interrupts, 1)

    def clear_interrupt(self) -> None:
        self._interrupted = False
        if self._child:
            clear_eventfd(self._interrupts)

    def close(self) -> None:
        try:
            if self._child and self._child.alive() and not self._calls_under_way:
                self.call("close")
        finally:
            self._end_child()

    def _end_child(self) -> None:
        if child := self._child:
            self._child = None
            child.close(_PATIENCE_S)
            os.close(self._interrupts)
