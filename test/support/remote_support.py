"""What the tests of remote and frame-driven environments share."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Motor(gymnasium.Env):
    """Like a velocity controller, it keeps its last command until it is paused."""

    observation_space = Box(-1.0, 1.0, (1,), np.float32)
    action_space = Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self):
        self.speed = 0.0
        self.commands = []
        self.free = threading.Event()  # cleared, it makes calls hang
        self.free.set()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.free.wait()
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {"seed": seed, "options": options}

    def step(self, velocity):
        self.speed = float(velocity[0])
        self.commands.append(self.speed)
        self.free.wait()
        return np.float32([self.speed]), self.speed, False, False, {"steps": len(self.commands)}

    def pause(self):
        self.speed = 0.0


class SlowMotor(Motor):
    def step(self, velocity):
        time.sleep(0.01)
        return super().step(velocity)


def patient_servo():
    """Keys for `dxl_reacher`, with which a busy machine trips no time-out.

    Its bounds hold, so the watchdog must end a command before that could push the servo out of them.
    """
    from rtrl_ros.config import load_config  # on use: a remote agent has no pydantic

    task = load_config("dxl_reacher").as_plain()
    return {
        "connect_timeout": 60,
        "sensors": {"servo": task["sensors"]["servo"] | {"timeout": 10}},
        "actuators": {"servo": task["actuators"]["servo"] | {"timeout": 0.5}},
    }


@contextmanager
def running(*command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def python(code, *arguments, prefix=()):
    return running(*prefix, sys.executable, "-uc", code, *map(str, arguments), cwd=Path(__file__).parent)


def address_printed_by(process):
    return next(line for line in process.stdout if line.startswith("Serving")).split()[-1]


@contextmanager
def impatient(env):
    """Only the calls that are meant to time out get a time-out that a busy machine could trip."""
    patience_s, env._connection._timeout_s = env._connection._timeout_s, 0.1
    try:
        yield
    finally:
        env._connection._timeout_s = patience_s


class Relay:
    """A TCP relay that can hold back a client's steps."""

    def __init__(self, address):
        self.passing, self.holding = threading.Event(), threading.Event()
        self.passing.set()
        self._target = ("127.0.0.1", int(address.rpartition(":")[2]))
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"tcp://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._sockets[0].accept()[0], socket.create_connection(self._target)
                self._sockets += [client, server]
                for ends in (client, server, self._hold), (server, client, lambda _: None):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _hold(self, data):
        if b"step" in data and not self.passing.is_set():
            self.holding.set()
            self.passing.wait()

    @staticmethod
    def _copy(source, sink, hold):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                hold(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.passing.set()
        for sock in self._sockets:
            with sock, suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
