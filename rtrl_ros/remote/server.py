"""Serve any Gymnasium environment over ZeroMQ."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import gymnasium
import zmq
from zmq.auth.thread import ThreadAuthenticator

from rtrl_ros.remote import protocol
from rtrl_ros.remote.gate import Gate
from rtrl_ros.remote.keys import secure_server

_PROBES = 10
_LINGER_MS = 100  # for the last reply to leave


class Server:
    """Listens from the moment it is built; `run()` answers. The caller keeps `env`, and closes it.

    A request that took more than `max_delay_s` to reach `env` is dropped. When that happens, and when the
    client leaves or vanishes, `env.unwrapped.pause()` is called if there is one.
    Any address but loopback needs `keys`, a folder made by `rtrl keys`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        address: str = protocol.DEFAULT_ADDRESS,
        *,
        keys: str | Path | None = None,
        max_delay_s: float = protocol.MAX_DELAY_S,
    ) -> None:
        host, port = protocol.resolve(address)
        if keys is None and not host.is_loopback:
            raise ValueError(
                f"anyone who reaches {address} could drive the robot; "
                "make keys with `rtrl keys DIR` and serve with `--keys DIR`"
            )
        self._gate = Gate(env, max_delay_s)
        self._stopping = threading.Event()
        with ExitStack() as cleanup:
            context = zmq.Context()
            cleanup.callback(context.destroy, linger=_LINGER_MS)
            self._socket = protocol.open_socket(context, zmq.ROUTER, host, protocol.MAX_REQUEST_BYTES)
            self._socket.router_mandatory = True  # sending to a peer that has gone fails
            if keys is not None:
                clients = secure_server(self._socket, keys)
                authenticator = ThreadAuthenticator(context)
                authenticator.configure_curve_callback(credentials_provider=clients)
                authenticator.start()
                cleanup.callback(authenticator.stop)
            self._disconnects = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
            cleanup.callback(self._socket.disable_monitor)
            try:
                self._socket.bind(protocol.endpoint(host, port))
            except zmq.ZMQError as error:
                reason = os.strerror(error.errno or 0)
                raise OSError(f"cannot listen on {address}: {reason}; choose another address") from None
            self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
            """Where it listens, with the port that was chosen for port 0."""
            self._cleanup = cleanup.pop_all()

    def run(self) -> None:
        """Answer requests until `stop()` or an interrupt, then stop the robot."""
        probes_left = 0
        try:
            while not self._stopping.is_set():
                peer = self._answer_next()
                if peer is not None and peer == self._gate.controller:
                    continue
                # An event does not say who has left, and comes a little before the route is removed.
                while self._disconnects.poll(0):
                    self._disconnects.recv_multipart()
                    probes_left = _PROBES
                if probes_left and (controller := self._gate.controller):
                    self._send([controller], b"")
                    probes_left -= peer is None
        finally:
            self._gate.lose_controller()

    def _answer_next(self) -> bytes | None:
        """The peer that was answered, or None if no request came for a moment."""
        # Part by part, here and in `_send`: pyzmq's multipart helpers take longer than all our own work.
        try:
            route = [self._socket.recv()]
        except zmq.Again:
            return None
        request = self._socket.recv()
        if not request and self._socket.rcvmore:  # the envelope of a REQ socket, which wants it back
            route.append(request)
            request = self._socket.recv()
        self._send(route, self._gate.answer(route[0], request))
        while self._socket.rcvmore:  # a request has one part
            self._socket.recv()
        return route[0]

    def _send(self, route: list[bytes], message: bytes) -> None:
        try:
            for part in route:
                self._socket.send(part, protocol.MORE_TO_COME)
            self._socket.send(message, protocol.DONT_WAIT)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            if route[0] == self._gate.controller:
                self._gate.lose_controller()

    def stop(self) -> None:
        """Make `run()` return. Any thread may call this."""
        self._stopping.set()

    def close(self) -> None:
        """Stop listening, once `run()` has returned."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def serve_in_background(env: gymnasium.Env, address: str, **options: Any) -> Iterator[str]:
    """Run a `Server` on a thread while the block lasts, and give the address that it listens on."""
    with Server(env, address, **options) as server:
        thread = threading.Thread(target=server.run, name="rtrl_ros server", daemon=True)
        thread.start()
        try:
            yield server.address
        finally:
            server.stop()
            thread.join()
