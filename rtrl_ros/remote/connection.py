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

from rtrl_ros.errors import RobotFault
from rtrl_ros.ipc import wire
from rtrl_ros.remote import protocol, shortcut
from rtrl_ros.remote.keys import secure_client

_SLOWEST_RATE = 0.999  # of its clock against ours: NTP slews each of two clocks by 0.05% at most
_FRESH_S = 1.0
_RELEASE_TIMEOUT_S = 1.0
_STEPPING_METHODS = ("step", "act", "sense_wait")
_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_DROPS_OF_A_REFUSAL = 4


class ServerClock:
    """A bound that the server's clock has surely reached, from the readings in its replies.

    A deadline set by it can only come early, however the two clocks are set.
    """

    def __init__(self) -> None:
        self._offset_s = -math.inf

    def at_least(self, local_s: float) -> float:
        return self._offset_s + local_s * _SLOWEST_RATE

    def update(self, sent_s: float, server_s: float, received_s: float) -> None:
        """The server read `server_s` at some moment between our `sent_s` and `received_s`."""
        offset_s = server_s - received_s * _SLOWEST_RATE
        has_jumped_back = server_s < self.at_least(sent_s)  # its host has slept or restarted
        if offset_s > self._offset_s or has_jumped_back:
            self._offset_s = offset_s


class Connection:
    """A socket to one server. Threads take turns on it."""

    def __init__(self, address: str, keys: str | Path | None, timeout_s: float) -> None:
        host, port = protocol.resolve(address)
        self._address, self._timeout_s = address, timeout_s
        context = zmq.Context()  # its own, so that a forked worker can make one too
        self._socket = protocol.open_socket(context, zmq.DEALER, host, wire.MAX_BYTES)
        self._events = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | _REFUSED)
        self._pid, endpoint = os.getpid(), protocol.endpoint(host, port)
        self._shortcut = None
        if keys is None and host.is_loopback and shortcut.IS_AVAILABLE:
            self._shortcut = shortcut.Shortcut(self._socket, endpoint, is_server=False)
        self._destroy = weakref.finalize(
            self, _destroy, self._socket, self._events, self._shortcut, self._pid
        )
        self._lock = threading.RLock()
        self._closing = self.interrupted = False
        self._clock = ServerClock()
        self._last_id, self._sent_s = 0, 0.0
        self._fresh_until_s = -math.inf
        self._session, self._max_delay_s = "", 0.0
        if keys is not None:
            secure_client(self._socket, keys)
        self._socket.connect(endpoint)

    def ask(self, method: str, **arguments: Any) -> Any:
        """Send a request that needs no control. It is sent again if the connection drops."""
        with self._lock:
            self._send(method, arguments)
            deadline_s, drops = self._sent_s + self._timeout_s, 0
            while (reply := self._receive(method)) is None:
                if events := self._take_events():
                    drops += 1
                    # A server that cannot read our greeting may just hang up, each time that we reconnect.
                    if events & _REFUSED or drops == _DROPS_OF_A_REFUSAL:
                        raise PermissionError(
                            f"{self._address} refused this client. Give keys= if and only if the server "
                            "has --keys, and take them from the same folder."
                        )
                    self._send(method, arguments)
                if time.monotonic() > deadline_s:
                    raise self._no_answer(method, self._timeout_s, dropped=drops > 0)
            self._take_events()  # the answer has put them out of date
            return self._result(reply)

    def claim(self, family: str, client: str) -> int:
        """Take or keep control. Returns the checksum of the served spaces."""
        self._session, self._max_delay_s, spaces_crc = self.ask("claim", family=family, client=client)
        return spaces_crc

    def command(self, method: str, arguments: dict[str, Any], timeout_s: float | None = None) -> Any:
        """Call the environment. It acts on the request at most once, and never after a time-out here."""
        if not self._session:
            if method == "pause":
                return None
            raise gymnasium.error.ResetNeeded(f"call reset() before {method}()")
        timeout_s = timeout_s or self._timeout_s
        lifetime_s = min(timeout_s, self._max_delay_s)
        with self._lock:
            # The clocks may have drifted, or the link dropped. A release is not worth a wait.
            is_fresh = time.monotonic() <= self._fresh_until_s
            if not is_fresh and method != "release":
                self.ask("ping")
            self.refuse_if_interrupted(method)
            # After a gap, only a request through ZeroMQ shows the server which connection is ours.
            self._send(method, arguments, self._session, lifetime_s, is_fresh and method in _STEPPING_METHODS)
            dropped = False
            while (reply := self._receive(method)) is None:
                self.refuse_if_interrupted(method)
                dropped |= bool(self._take_events())
                # After a drop it may yet arrive over a new connection, so wait until it has expired.
                if time.monotonic() > self._sent_s + (lifetime_s if dropped else timeout_s):
                    raise self._no_answer(method, timeout_s, dropped)
            result = self._result(reply)
        if self.interrupted:  # while it was our turn on the socket
            self.refuse_if_interrupted(method)
            self.give_up()
        return result

    def interrupt(self) -> None:
        """From any thread: stop the robot, or have the thread whose turn it is do so."""
        self.interrupted = True
        if self._pid == os.getpid() and self._lock.acquire(blocking=False):
            try:
                self.give_up()
            finally:
                self._lock.release()

    def refuse_if_interrupted(self, method: str) -> None:
        if self.interrupted and method not in (*protocol.STOPPING_METHODS, "resetting", "render"):
            self.give_up()
            raise RobotFault(f"{method}() was interrupted: call reset()")

    def give_up(self) -> None:
        """Stop the robot and the call under way, with no wait for a server that may not be answering."""
        with self._lock:
            if self._session and not self._closing:
                self._send("pause", {}, self._session)

    def _send(
        self,
        method: str,
        arguments: dict[str, Any],
        session: str = "",
        lifetime_s: float = 0.0,
        may_take_shortcut: bool = False,
    ) -> None:
        self._check_open(method)
        self._last_id += 1
        self._sent_s = time.monotonic()
        expires_s = self._clock.at_least(self._sent_s + lifetime_s)
        request = [protocol.VERSION, self._last_id, method, arguments, session, expires_s]
        data = wire.pack(request, protocol.MAX_REQUEST_OUTLINE_BYTES)
        if len(data) > protocol.MAX_REQUEST_BYTES:
            raise ValueError(
                f"a request of {len(data)} bytes is beyond the limit of {protocol.MAX_REQUEST_BYTES}"
            )
        self._fresh_until_s = -math.inf
        self._transmit(data, self._shortcut if may_take_shortcut else None)

    def _transmit(self, data: bytes, way: shortcut.Shortcut | None) -> None:
        if not (way and way.send(data)):
            with suppress(zmq.Again):  # nobody has been there for a long time, which the time-out will say
                self._socket.send(data, protocol.DONT_WAIT)

    def _receive(self, method: str) -> list | None:
        """The reply, if it comes in the next moment. Probes and replies to earlier requests are dropped."""
        way = self._shortcut if self._shortcut and not protocol.has_message(self._socket) else None
        try:
            message = way.receive() if way else self._socket.recv()
        except zmq.Again:
            message = None
        if not message:
            self._check_open(method)
            if message is not None:
                self._transmit(message, way)
                wire.warm_caches()
            return None
        reply = wire.unpack(message)
        if type(reply) is not list or len(reply) != 4:
            raise ValueError(f"malformed message: {self._address} is not an rtrl_ros server")
        return reply if reply[0] == self._last_id else None

    def _result(self, reply: list) -> Any:
        _, server_s, error, result = reply
        self._clock.update(self._sent_s, server_s, time.monotonic())
        self._fresh_until_s = self._sent_s + _FRESH_S
        if error:
            raise wire.rebuild_error(error)
        return result

    def _take_events(self) -> int:
        """The ways in which the connection has failed since the last look, as bits."""
        events = 0
        while protocol.has_message(self._events):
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
                        self.command("release", {}, _RELEASE_TIMEOUT_S)
            finally:
                self._destroy()


def _destroy(sock: zmq.Socket, events: zmq.Socket, beside: shortcut.Shortcut | None, pid: int) -> None:
    if beside:
        beside.close()
    if os.getpid() != pid:  # a fork has no ZeroMQ thread, and would wait for it for ever
        return
    sock.disable_monitor()
    events.close(linger=0)
    sock.close()
    sock.context.term()
