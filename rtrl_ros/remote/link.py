"""The client's end of a connection: one request at a time, each with a time-out."""

import math
import os
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import zmq
from zmq.utils.monitor import recv_monitor_message

from rtrl_ros import wire
from rtrl_ros.remote import protocol
from rtrl_ros.remote.keys import secure_client

_MAX_DRIFT = 1e-3  # NTP slews each of two clocks by 0.05% at most
_FRESH_S = 1.0
_RELEASE_TIMEOUT_S = 1.0
_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_DROPS_OF_A_REFUSAL = 4


class ServerClock:
    """A bound that the server's clock has surely reached, from the readings in its replies.

    A deadline set by it can only come early, however the two clocks are set.
    """

    def __init__(self) -> None:
        self._server_s, self._local_s = -math.inf, 0.0

    def at_least(self, local_s: float) -> float:
        return self._server_s + (local_s - self._local_s) * (1 - _MAX_DRIFT)

    def update(self, sent_s: float, server_s: float, received_s: float) -> None:
        """The server read `server_s` at some moment between our `sent_s` and `received_s`."""
        is_tighter = server_s > self.at_least(received_s)
        has_jumped_back = server_s < self.at_least(sent_s)  # its host has slept or restarted
        if is_tighter or has_jumped_back:
            self._server_s, self._local_s = server_s, received_s


class Link:
    def __init__(self, address: str, keys: str | Path | None, timeout_s: float) -> None:
        host, port = protocol.resolve(address)
        self._address, self._timeout_s = address, timeout_s
        context = zmq.Context()  # its own, so that a forked worker can make one too
        self._socket = protocol.open_socket(context, zmq.DEALER, host, wire.MAX_BYTES)
        self._events = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | _REFUSED)
        self._pid = os.getpid()
        self._destroy = weakref.finalize(self, _destroy, self._socket, self._events, self._pid)
        self._lock = threading.RLock()
        self._closing = False
        self._clock = ServerClock()
        self._last_id = 0
        self._fresh_until_s = -math.inf
        self._session, self._max_delay_s = "", 0.0
        if keys is not None:
            secure_client(self._socket, keys)
        self._socket.connect(protocol.endpoint(host, port))

    def ask(self, method: str, **arguments: Any) -> Any:
        """Send a request that needs no control, and does no harm if it is repeated."""
        with self._lock:
            result = self._exchange(method, arguments, self._timeout_s, 0.0)
            self._take_events()  # the answer has put them out of date
            return result

    def claim(self, family: str, client: str) -> int:
        """Take or keep control. Returns the checksum of the served spaces."""
        self._session, self._max_delay_s, spaces_crc = self.ask("claim", family=family, client=client)
        return spaces_crc

    def command(self, method: str, timeout_s: float | None = None, **arguments: Any) -> Any:
        """Call the environment. It acts on the request at most once, and never after a time-out here."""
        if not self._session:
            raise gymnasium.error.ResetNeeded(f"call reset() before {method}()")
        timeout_s = timeout_s or self._timeout_s
        with self._lock:
            if time.monotonic() > self._fresh_until_s:  # the clocks have drifted, or the link has dropped
                self.ask("ping")
            return self._exchange(method, arguments, timeout_s, min(timeout_s, self._max_delay_s))

    def _exchange(self, method: str, arguments: dict[str, Any], timeout_s: float, lifetime_s: float) -> Any:
        """A request with no lifetime is outside the session, and is sent again if the connection drops."""
        self._check_open(method)
        self._last_id += 1
        sent_s = time.monotonic()
        session = self._session if lifetime_s else ""
        expires_s = self._clock.at_least(sent_s + lifetime_s)
        request = [protocol.VERSION, self._last_id, method, arguments, session, expires_s]
        data = wire.pack(request, protocol.MAX_REQUEST_OUTLINE_BYTES)
        if len(data) > protocol.MAX_REQUEST_BYTES:
            raise ValueError(
                f"a request of {len(data)} bytes is beyond the limit of {protocol.MAX_REQUEST_BYTES}"
            )
        self._fresh_until_s = -math.inf
        self._send(data)
        deadline_s, drops = sent_s + timeout_s, 0
        while (reply := self._receive()) is None:
            self._check_open(method)
            if events := self._take_events():
                drops += 1
                # A server that cannot read our greeting may just hang up, each time that we reconnect.
                if not lifetime_s and (events & _REFUSED or drops == _DROPS_OF_A_REFUSAL):
                    raise PermissionError(
                        f"{self._address} refused this client. "
                        "Give keys= if and only if the server has --keys, and take them from the same folder."
                    )
                if not lifetime_s:
                    self._send(data)
                else:  # it may yet arrive over a new connection, so wait until it has expired
                    deadline_s = sent_s + lifetime_s
            if time.monotonic() > deadline_s:
                raise self._no_answer(method, timeout_s, drops > 0)
        _, server_s, error, result = reply
        self._clock.update(sent_s, server_s, time.monotonic())
        self._fresh_until_s = sent_s + _FRESH_S
        if error:
            raise wire.rebuild_error(error)
        return result

    def _send(self, data: bytes) -> None:
        try:
            self._socket.send(data, zmq.DONTWAIT)
        except zmq.Again:  # nobody has been there for a long time, which the time-out will say
            return

    def _receive(self) -> list | None:
        """The reply, if it comes in the next moment. Probes and replies to earlier requests are dropped."""
        try:
            message = self._socket.recv(copy=False).buffer
        except zmq.Again:
            return None
        if not message:
            return None
        match reply := wire.unpack(message):
            case [request_id, float(), _, _]:
                return reply if request_id == self._last_id else None
        raise ValueError(f"malformed message: {self._address} is not an rtrl_ros server")

    def _take_events(self) -> int:
        """The ways in which the connection has failed since the last look, as bits."""
        events = 0
        while self._events.poll(0):
            events |= recv_monitor_message(self._events)["event"]
        return events

    def _no_answer(self, method: str, timeout_s: float, dropped: bool) -> OSError:
        if not dropped:
            return TimeoutError(
                f"no answer to '{method}' from {self._address} in {timeout_s:g} s. "
                "Is `rtrl serve` running there, and can this host reach it?"
            )
        return ConnectionError(
            f"lost the connection to {self._address} in '{method}'; call reset() once it is back"
        )

    def _check_open(self, method: str) -> None:
        if os.getpid() != self._pid:
            raise ConnectionError("a connection does not survive a fork; call connect() in the child")
        if self._closing and method != "release":
            raise gymnasium.error.ClosedEnvironmentError(f"the connection to {self._address} is closed")

    def close(self) -> None:
        """Give up control and hang up. A call that another thread is waiting in raises."""
        self._closing = True
        with self._lock:
            try:
                # Hanging up does the same, but the reply says that the next client is now welcome.
                if self._session and self._destroy.alive:
                    with suppress(OSError):
                        self._exchange("release", {}, _RELEASE_TIMEOUT_S, _RELEASE_TIMEOUT_S)
            finally:
                self._destroy()


def _destroy(sock: zmq.Socket, events: zmq.Socket, pid: int) -> None:
    if os.getpid() != pid:  # a fork has no ZeroMQ thread, and would wait for it for ever
        return
    sock.disable_monitor()
    events.close(linger=0)
    sock.close()
    sock.context.term()
