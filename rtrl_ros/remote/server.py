"""Serve any Gymnasium environment over ZeroMQ."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import zmq
from typing_extensions import Self
from zmq.auth.thread import ThreadAuthenticator

from rtrl_ros.ipc import wire
from rtrl_ros.remote import protocol, shortcut
from rtrl_ros.remote.inbox import Inbox, Request
from rtrl_ros.remote.keys import secure_server
from rtrl_ros.remote.session_guard import SessionGuard

_PROBES = 10
_WAKE_S = protocol.WAKE_MS / 1e3
_BATCH = 1000  # requests, which take a few ms to read
_FLOOD_REST_S = 1e-4  # between batches, for the call's reply to leave
_HAS_MORE = int(zmq.RCVMORE)
_LINGER_MS = 100  # for the last reply to leave


class Server:
    """Listens from the moment it is built; `run()` answers. The caller keeps `env`, and closes it.

    A request that took more than `max_delay_s` to reach `env` is dropped. When that happens, and when the
    client leaves or vanishes, the environment's `pause()` is called if there is one. A call that nobody
    waits for any longer is ended first, by its `interrupt()` on another thread.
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
        self._guard = SessionGuard(env, max_delay_s)
        self._stopping = threading.Event()
        self._inbox = Inbox()
        self._caller: bytes | None = None
        """The peer that is being answered. Meanwhile the socket is lent to the listener's thread."""
        self._loan = threading.Lock()
        self._is_cancelled = self._took_shortcut = False
        self._shortcut: shortcut.Shortcut | None = None
        self._probes_left, self._next_probe_s = 0, 0.0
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
                self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
                """Where it listens, with the port that was chosen for port 0."""
                if keys is None and shortcut.IS_AVAILABLE:
                    self._shortcut = shortcut.Shortcut(self._socket, self.address, is_server=True)
                    cleanup.callback(self._shortcut.close)
            except (zmq.ZMQError, OSError) as error:
                reason = os.strerror(error.errno or 0)
                raise OSError(f"cannot listen on {address}: {reason}; choose another address") from None
            if set_warm_up := getattr(env.unwrapped, "set_warm_up", None):
                set_warm_up(self._warm_up)
                cleanup.callback(set_warm_up, None)
            self._cleanup = cleanup.pop_all()

    def run(self) -> None:
        """Answer requests until `stop()` or an interrupt, then stop the robot."""
        finished = threading.Event()
        listener = threading.Thread(
            target=self._listen_meanwhile, args=[finished], name="rtrl listener", daemon=True
        )
        listener.start()
        try:
            while not self._stopping.is_set():
                if not self._shortcut or self._serve_shortcut(self._shortcut):
                    self._serve_zeromq()
                if self._has_controller_gone():
                    self._guard.lose_controller()
        finally:
            finished.set()
            self._guard.lose_controller()
            listener.join()

    def _serve_zeromq(self) -> None:
        if request := self._inbox.take() or self._receive():
            route, message = request
            if not self._is_probe(request):
                is_sent = self._send(route, self._answer(route[0], message, took_shortcut=False))
                if not is_sent and route[0] == self._guard.controller:
                    self._guard.lose_controller()
            if route[0] != self._guard.controller:
                self._collect()

    def _serve_shortcut(self, way: shortcut.Shortcut) -> bool:
        """Returns whether other requests are waiting. If none is, it waits for a moment."""
        has_others = bool(self._inbox) or protocol.has_message(self._socket)
        if message := way.receive(wait=not has_others):
            peer = self._guard.controller
            reply = self._answer(peer, message, took_shortcut=True)
            if not way.send(reply) and peer and self._guard.has_session(message):
                self._send([peer], reply)
        return has_others

    def _answer(self, peer: bytes | None, message: bytes, took_shortcut: bool) -> bytes:
        try:
            self._took_shortcut, self._caller = took_shortcut, peer
            return self._guard.answer(peer, message)
        finally:
            with self._loan:
                self._caller, self._is_cancelled = None, False

    def _warm_up(self) -> None:
        """A step is about to end. After a few idle ms, both ends would take twice as long over its reply."""
        if self._loan.acquire(blocking=False):  # the listener may be waiting for this very thread
            try:
                if self._caller and self._took_shortcut and self._shortcut:
                    self._shortcut.send(b"")
                elif self._caller:
                    self._send([self._caller], b"")
            finally:
                self._loan.release()
        wire.warm_caches()

    def _is_probe(self, request: Request) -> bool:
        return request == ([self._guard.controller], b"")

    def _listen_meanwhile(self, finished: threading.Event) -> None:
        """Listen while the environment is in a call, so that a stop need not wait for its end."""
        is_flooded = False
        while not finished.wait(_FLOOD_REST_S if is_flooded else _WAKE_S):
            with self._loan:
                is_flooded = self._caller is not None and self._collect()
                if self._caller is not None and not self._is_cancelled and self._is_call_unwanted():
                    self._is_cancelled = True
                    self._guard.cancel(lambda: self._is_cancelled)

    def _is_call_unwanted(self) -> bool:
        if self._caller != self._guard.controller:
            return False
        return self._stopping.is_set() or self._guard.is_asked_to_stop or self._has_controller_gone()

    def _collect(self) -> bool:
        """Move requests from ZeroMQ's queue, which can have no limit, to the inbox. Are there more?"""
        for _ in range(_BATCH):
            if not (request := self._receive(protocol.DONT_WAIT)):
                return False
            if self._is_probe(request):
                continue
            route, message = request
            if route[0] == self._guard.controller:
                self._guard.overhear(message)
            self._inbox.put(route, message)
        return True

    def _has_controller_gone(self) -> bool:
        # An event does not say who has left, and comes a little before the route is removed.
        while protocol.has_message(self._disconnects):
            self._disconnects.recv_multipart()
            self._probes_left = _PROBES
        controller = self._guard.controller
        if controller and self._probes_left and time.monotonic() >= self._next_probe_s:
            if not self._send([controller], b""):
                return True
            self._probes_left, self._next_probe_s = self._probes_left - 1, time.monotonic() + _WAKE_S
        return False

    def _receive(self, flags: int = 0) -> Request | None:
        """None if no request comes for a moment."""
        # Part by part, here and in `_send`: pyzmq's multipart helpers take longer than all our own work.
        try:
            route = [self._socket.recv(flags)]
        except zmq.Again:
            return None
        message = self._socket.recv()
        if not message and self._socket.get(_HAS_MORE):  # the envelope of a REQ socket, which wants it back
            route.append(message)
            message = self._socket.recv()
        while self._socket.get(_HAS_MORE):  # a request has one part
            self._socket.recv()
        return route, message

    def _send(self, route: list[bytes], message: bytes) -> bool:
        """Whether the peer is there to take it."""
        try:
            for part in route:
                self._socket.send(part, protocol.MORE_TO_COME)
            self._socket.send(message, protocol.DONT_WAIT)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            return False
        return True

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
