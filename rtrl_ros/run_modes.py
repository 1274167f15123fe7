"""Where the loop runs. Each runner takes calls to its methods by name, from one thread at a time."""

import contextlib
import os
import queue
import socket
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Protocol

from rtrl_ros import wire
from rtrl_ros.build import build_loop, build_task
from rtrl_ros.config import load_config
from rtrl_ros.errors import RobotFault
from rtrl_ros.loop import Loop
from rtrl_ros.process import Child, adopt, clear_eventfd, new_eventfd, wait_readable
from rtrl_ros.task import Task

Call = tuple[int, str, tuple[Any, ...]]  # number, method, arguments
Answer = tuple[int, Any, Any]  # number, result, error


class Runner(Protocol):
    def call(self, method: str, *args: Any) -> Any: ...

    def interrupt(self) -> None:
        """From any thread: stop the robot, and make the call in progress raise."""

    def close(self) -> None: ...


def make_runner(task: Task, ros_args: list[str]) -> Runner:
    modes: dict[str, Callable[[Task, list[str]], Runner]] = {
        "singlethread": InStep,
        "multithread": OnThread,
        "multiprocess": InProcess,
    }
    return modes[task.config.run_mode](task, ros_args)


class InStep:
    def __init__(self, task: Task, ros_args: list[str]) -> None:
        self._loop = build_loop(task, ros_args)

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self._loop, method)(*args)

    def interrupt(self) -> None:
        self._loop.link.interrupt()

    def close(self) -> None:
        self._loop.close()


def serve(
    loop: Loop, next_call: Callable[[float | None], Call | None], answer: Callable[[Answer], None]
) -> None:
    """Run calls until `close`. While the robot moves and the agent is busy, keep up with the sensors."""
    config = loop.task.config
    while True:
        call = next_call(config.dt if loop.moving and not config.lockstep else None)
        if call is None:
            with contextlib.suppress(
                Exception
            ):  # the robot is stopped, and the agent's next step meets it again
                loop.watch()
            continue
        number, method, args = call
        try:
            answer((number, getattr(loop, method)(*args), None))
        except BaseException as error:
            answer((number, None, error))
        if method == "close":
            return


class _Beside:
    """A runner whose loop is elsewhere."""

    _number = 0

    def call(self, method: str, *args: Any) -> Any:
        self._number += 1
        self._send((self._number, method, args))
        try:
            while (answer := self._receive())[0] != self._number:
                pass  # for a call that Ctrl-C cut short
        except KeyboardInterrupt:
            self.interrupt()
            raise
        if answer[2]:
            raise answer[2]
        return answer[1]

    def interrupt(self) -> None:
        raise NotImplementedError

    def _send(self, call: Call) -> None:
        raise NotImplementedError

    def _receive(self) -> Answer:
        raise NotImplementedError


class OnThread(_Beside):
    def __init__(self, task: Task, ros_args: list[str]) -> None:
        self._loop = build_loop(task, ros_args)
        self._calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def _send(self, call: Call) -> None:
        if not self._thread:
            arguments = (self._loop, self._next_call, self._answers.put)
            self._thread = threading.Thread(target=serve, args=arguments, name="rtrl loop", daemon=True)
            self._thread.start()
        self._calls.put(call)

    def _next_call(self, timeout_s: float | None) -> Call | None:
        try:
            return self._calls.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def _receive(self) -> Answer:
        return self._answers.get()

    def interrupt(self) -> None:
        self._loop.link.interrupt()

    def close(self) -> None:
        if thread := self._thread:
            try:
                self.call("close")
            finally:
                self._thread = None
            thread.join()


class InProcess(_Beside):
    def __init__(self, task: Task, ros_args: list[str]) -> None:
        self._config, self._ros_args = task.config, ros_args
        if "<local>" in (task.config.task or ""):
            raise task.config.error(
                "in multiprocess mode the Task must be importable: not local, nor in __main__", "task"
            )
        self._child: Child | None = None
        self._bag_begun = False

    def _start(self) -> None:
        self._interrupts = new_eventfd()
        settings = {
            "config": self._config.as_plain(),
            "ros_args": self._ros_args,
            "bag_begun": self._bag_begun,
        }
        keyboard = [0] if self._config.reset.confirm else []
        self._child = Child(__name__, settings, [self._interrupts, *keyboard], kind=socket.SOCK_STREAM)
        self._connection = Connection(os.dup(self._child.socket.fileno()))

    def call(self, method: str, *args: Any) -> Any:
        if method == "reset" and self._child and not self._child.alive():
            self._forget_child()
        result = super().call(method, *args)
        if method == "reset" and self._child:
            self._bag_begun = True
            self._child.note_dds_files()
        return result

    def _send(self, call: Call) -> None:
        if not self._child:
            self._start()
        try:
            data = wire.pack(call)
        except ValueError:
            self.call("pause")
            raise
        with contextlib.suppress(OSError):  # _receive says what happened
            self._connection.send_bytes(data)

    def _receive(self) -> Answer:
        assert self._child
        try:
            number, result, error = wire.unpack(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise RobotFault(
                f"the Task's process {self._child.how_it_ended()}, and the robot was stopped"
            ) from None
        return number, result, error and wire.rebuild_error(error)

    def interrupt(self) -> None:
        if self._child:
            os.eventfd_write(self._interrupts, 1)

    def close(self) -> None:
        try:
            if self._child and self._child.alive():
                self.call("close")
        finally:
            self._forget_child()

    def _forget_child(self) -> None:
        if self._child:
            self._connection.close()
            self._child.close()
            self._child = None
            os.close(self._interrupts)


def _main() -> None:
    parent = adopt()
    settings, (interrupts, *keyboard) = parent.settings, parent.fds
    if keyboard:
        os.dup2(keyboard[0], 0)
    loop = build_loop(
        build_task(load_config(settings["config"])), settings["ros_args"], settings["bag_begun"]
    )
    connection = Connection(parent.socket.detach())

    def pass_on_interrupts() -> None:
        while wait_readable([interrupts], None):
            clear_eventfd(interrupts)
            loop.link.interrupt()

    def next_call(timeout_s: float | None) -> Call | None:
        ready = wait_readable([connection.fileno(), *parent.pidfds], timeout_s)
        if ready == [connection.fileno()]:
            with contextlib.suppress(EOFError, OSError):
                return wire.unpack(connection.recv_bytes())
        return (0, "close", ()) if ready else None

    def answer(answer: Answer) -> None:
        number, result, error = answer
        data = wire.pack((number, result, error and wire.describe_error(error)))
        with contextlib.suppress(OSError):
            connection.send_bytes(data)

    threading.Thread(target=pass_on_interrupts, daemon=True).start()
    serve(loop, next_call, answer)


if __name__ == "__main__":
    _main()
