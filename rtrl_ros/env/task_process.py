"""The Task's process in multiprocess mode, which `run_modes.InProcess` starts."""

import os
import select
import threading

from rtrl_ros.config import load_config
from rtrl_ros.core.backend import Backend
from rtrl_ros.env.build import build_loop, build_task
from rtrl_ros.env.run_modes import Answer, Call, serve
from rtrl_ros.ipc.channel import Channel, PeerEnded, channel_to_parent
from rtrl_ros.system.process import Parent


class _InterruptRelay:
    """Interrupts while `fd` is readable, or the agent has hung up or died."""

    def __init__(self, backend: Backend, fd: int, parent: Parent) -> None:
        self._backend, self._fd, self._parent = backend, fd, parent
        self._cleared = threading.Condition()
        threading.Thread(target=self._relay, daemon=True).start()

    def clear(self) -> None:
        with self._cleared:
            self._backend.clear_interrupt()
            self._cleared.notify()

    def _relay(self) -> None:
        poll = select.poll()
        poll.register(self._parent.socket, select.POLLRDHUP)
        for fd in (self._fd, *self._parent.pidfds):
            poll.register(fd, select.POLLIN)
        while True:
            poll.poll()
            with self._cleared:
                if poll.poll(0):  # unless the agent has withdrawn it meanwhile
                    self._backend.interrupt()
                    self._cleared.wait()


def _serve_parent(parent: Parent, channel: Channel) -> None:
    settings, (interrupts, keyboard) = parent.settings, parent.fds
    os.dup2(keyboard, 0)  # a reset may wait for Enter
    loop = build_loop(
        build_task(load_config(settings["config"])), settings["ros_args"], settings["bag_begun"]
    )
    relay = _InterruptRelay(loop.backend, interrupts, parent)

    def answer(answer: Answer) -> None:
        result, error = answer
        if error:
            channel.send_error(error)
        else:
            channel.send(result)

    def next_call(timeout_s: float | None) -> Call | None:
        try:
            message = channel.receive(timeout_s)
        except PeerEnded:
            return "close", (), answer
        if message and message[0] == "reset":
            relay.clear()
        return (message[0], message[1], answer) if message else None

    serve(loop, next_call)


if __name__ == "__main__":
    with channel_to_parent() as (parent, channel):
        _serve_parent(parent, channel)
