"""What the tests of remote and frame-driven environments share."""

import socket
import subprocess
import sys
import threading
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


class Relay:
    """A TCP relay that can hold back what a client sends."""

    def __init__(self, address):
        self.passing = threading.Event()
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
                for ends in (client, server, self.passing.wait), (server, client, lambda: None):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    @staticmethod
    def _copy(source, sink, hold):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                hold()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.passing.set()
        for sock in self._sockets:
            with sock, suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
