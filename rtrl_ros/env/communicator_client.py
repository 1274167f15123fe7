"""The environment's side of the protocol: requests to the communicators, and their answers."""

import contextlib
import os
import select
import socket
import struct
import sys
import termios
import time
from collections.abc import Sequence

from rtrl_ros.communicators import protocol
from rtrl_ros.config import TaskConfig
from rtrl_ros.core.backend import Prefetch, Snapshot
from rtrl_ros.core.clock import Allowance, ns
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.system.process import wait_readable

_PATIENCE_S = 0.5
_SPIN_NS = ns(0.002)
_SEND_FLAGS = int(socket.MSG_NOSIGNAL)
_SILENCES_AT_START, _SILENCES = 240, 4  # counted, so that a pause of the whole machine is only one


class Gone(Exception):
    """The communicators have closed their end."""


class Hung(Gone):
    """They do not answer."""


def _blame(error: OSError) -> Exception:
    """One with no errno is not the socket's: a signal handler raised it, as those for SIGALRM do."""
    return error if error.errno is None else Gone()


class CommunicatorClient:
    def __init__(self, connection: socket.socket, config: TaskConfig) -> None:
        self._socket, self._codec = connection, protocol.Codec(config)
        # The kernel's time-out, not Python's, which would add a poll to every call.
        connection.setsockopt(
            socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, int(_PATIENCE_S * 1e6))
        )
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 2, 0))
        self._busy_loop, self._poll = config.busy_loop, select.poll()
        self._poll.register(connection, select.POLLIN)
        self._on_wall_clock = not config.use_sim_time
        self._stale_ns = max(ns(config.dt) // 2, ns(0.002))
        self._allowed_silences = _SILENCES_AT_START
        self._prefetch_time = Allowance()
        self._number = 0
        self._tick_number: int | None = None
        self._held_tick: bytes | None = None
        """One that came while another answer was awaited."""
        self._missed: Snapshot | None = None
        self.interruption = ""
        """While it is set, each request is made to fail with it."""

    def command(self, values: Sequence[float]) -> None:
        unread = self._tick_number
        self._tick_number = self._number = (self._number + 1) & 0xFFFFFFFF
        self._send(self._codec.command.pack(protocol.COMMAND, self._number, self._prefetch_time.ns, *values))
        if unread is not None:
            self._skip_tick()

    def _skip_tick(self) -> None:
        """Two actions with no wait between: the first one's tick, if it came, only lends its flags."""
        data, self._held_tick = self._held_tick, None
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while (
                head := self._socket.recv(protocol.HEADER.size, socket.MSG_DONTWAIT | socket.MSG_PEEK)
            ) and (protocol.HEADER.unpack(head)[1] != self._tick_number):
                answer = self._socket.recv(self._codec.max_bytes)
                data = answer if answer[0] == protocol.SNAPSHOT else data
        if data and data[0] == protocol.SNAPSHOT:
            self._missed = self._with_missed(self._codec.unpack_snapshot(data)[0])

    def tick(self, prefetch: Prefetch) -> Snapshot:
        number = self._tick_number if self._tick_number is not None else self._request(protocol.WAIT)
        data, self._held_tick, self._tick_number = self._held_tick, None, None
        snapshot, late_ns = self._snapshot(data or self._receive(number, prefetch))
        if late_ns > self._stale_ns:  # the agent was busy or suspended when the tick came
            self._missed, old = self._with_missed(snapshot), snapshot
            snapshot = self.ask(protocol.CATCH_UP)
            snapshot.overrun_ns, snapshot.reaction_ns = old.overrun_ns + late_ns, old.reaction_ns
        return self._with_missed(snapshot) if self._missed else snapshot

    def _with_missed(self, snapshot: Snapshot) -> Snapshot:
        if missed := self._missed:
            snapshot.stalled, snapshot.takeover = (
                snapshot.stalled or missed.stalled,
                snapshot.takeover or missed.takeover,
            )
        self._missed = None
        return snapshot

    def ask(self, kind: int, body: bytes = b"") -> Snapshot:
        if kind != protocol.PEEK:
            self._tick_number = self._held_tick = None
        if kind == protocol.PREPARE:
            self._missed = None
        number = self._request(kind, body)
        if self.interruption and kind != protocol.STOP:  # it may have come first, and a reset forgets faults
            self.fail(self.interruption)
        return self._snapshot(self._receive(number, None))[0]

    def fail(self, text: str) -> None:
        """From any thread."""
        self._tell(protocol.pack_text(protocol.FAIL, 0, text))

    def stall(self) -> None:
        """From any thread."""
        self._tell(protocol.HEADER.pack(protocol.STALL, 0))

    def stall_if_possible(self) -> None:
        """Like `stall`, but it never waits for room in the socket."""
        with contextlib.suppress(OSError):
            self._socket.send(protocol.HEADER.pack(protocol.STALL, 0), _SEND_FLAGS | socket.MSG_DONTWAIT)

    def end_episode(self) -> None:
        self._tell(protocol.HEADER.pack(protocol.END_EPISODE, 0))

    def _tell(self, data: bytes) -> None:
        with contextlib.suppress(Gone):
            self._send(data)

    def _request(self, kind: int, body: bytes = b"") -> int:
        self._number = (self._number + 1) & 0xFFFFFFFF
        self._send(protocol.HEADER.pack(kind, self._number) + body)
        return self._number

    def _send(self, data: bytes) -> None:
        try:
            self._socket.send(data, _SEND_FLAGS)
        except BlockingIOError:
            raise Hung from None
        except OSError as error:
            raise _blame(error) from None

    def _snapshot(self, data: bytes) -> tuple[Snapshot, int]:
        """The snapshot in an answer, and how long ago it was taken."""
        if data[0] in protocol.FAULTS:
            raise (EmergencyStop if data[0] == protocol.EMERGENCY else RobotFault)(protocol.unpack_text(data))
        snapshot, sent_ns = self._codec.unpack_snapshot(data)
        late_ns = time.monotonic_ns() - sent_ns
        if self._on_wall_clock:
            snapshot.time_ns += late_ns
        return snapshot, late_ns

    def _receive(self, number: int, prefetch: Prefetch | None) -> bytes:
        awaited, asking = protocol.HEADER.pack(protocol.SNAPSHOT, number), False
        while True:
            if asking:
                asking = self._listen_for_enter()
            if (data := self._next_answer()).startswith(awaited):
                return data
            kind, answers = protocol.HEADER.unpack_from(data)
            if kind in protocol.ANSWERS:
                if answers == number:
                    return data
                if answers == self._tick_number:
                    self._held_tick = data
            elif kind == protocol.SOON and prefetch:
                self._prefetch(data, prefetch)
            elif kind == protocol.ASK and answers == number:
                asking = True
                with contextlib.suppress(termios.error):
                    termios.tcflush(0, termios.TCIFLUSH)  # an Enter from before confirms nothing
                print(protocol.unpack_text(data), file=sys.stderr, flush=True)

    def _prefetch(self, data: bytes, prefetch: Prefetch) -> None:
        if not self._poll.poll(0):  # otherwise the tick, or a newer snapshot, is here already
            began_ns = time.monotonic_ns()
            prefetch(self._snapshot(data)[0])
            self._prefetch_time.add(time.monotonic_ns() - began_ns)

    def _next_answer(self) -> bytes:
        if self._busy_loop:
            self._spin()
        for _ in range(self._allowed_silences):
            try:
                data = self._socket.recv(self._codec.max_bytes)
            except BlockingIOError:
                continue
            except OSError as error:
                raise _blame(error) from None
            if not data:
                raise Gone
            self._allowed_silences = _SILENCES
            return data
        raise Hung

    def _spin(self) -> None:
        """Only for a moment, which after SOON is enough: DDS's threads and the robot need a core too."""
        until_ns = time.monotonic_ns() + _SPIN_NS
        while not self._poll.poll(0) and time.monotonic_ns() < until_ns:
            os.sched_yield()

    def _listen_for_enter(self) -> bool:
        """Until an answer can be read. Returns whether to go on listening."""
        if 0 not in wait_readable([0, self._socket.fileno()], _PATIENCE_S):
            return True
        with contextlib.suppress(OSError), open(0, "rb", buffering=0, closefd=False) as keyboard:
            if keyboard.readline():
                self._request(protocol.CONFIRM)
        return False
