"""What both ends of a connection agree on.

A request is the `wire` message `[version, id, method, arguments, session, expires_s]`. The session is what
`claim` returned, or empty for a request that needs no control; `expires_s` is on the server's own clock.
Its reply is `[id, now_s, error, result]`. An empty message is a probe of the route, and has no effect.
The server sends one just before a step ends, and the client sends it back: that warms the CPUs' caches.
"""

import ipaddress
import socket
from urllib.parse import urlsplit

import zmq

VERSION = 2
DEFAULT_ADDRESS = "tcp://127.0.0.1:5555"
MAX_REQUEST_BYTES = 16 << 20
MAX_REQUEST_OUTLINE_BYTES = 256 << 10
"""All but the arrays. Even junk of this size is parsed in a moment."""
MAX_DELAY_S = 0.5
SILENCE_LIMIT_S = 2.0
"""A peer is gone when it leaves a heartbeat unanswered for this long."""
WAKE_MS = 25
"""An end that waits looks this often for lost peers, time-outs and a call to end."""

MOVING_METHODS = ("reset", "step", "act")
STOPPING_METHODS = ("pause", "release")
OPTIONAL_METHODS = ("act", "sense", "sense_wait", "check", "resetting")

DONT_WAIT, MORE_TO_COME = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)  # enums are slow to pass
_EVENTS, _READABLE = int(zmq.EVENTS), int(zmq.POLLIN)

Host = ipaddress.IPv4Address | ipaddress.IPv6Address


def resolve(address: str) -> tuple[Host, int]:
    """The IP address and port of `tcp://host:port` or `host:port`. Host `*` is all, and port `*` any."""
    try:
        parts = urlsplit("tcp://" + str(address).removeprefix("tcp://").replace(":*", ":0"))
        name, port = parts.hostname, parts.port
        if not name or port is None or parts.path:
            raise ValueError
        found = socket.getaddrinfo("0.0.0.0" if name == "*" else name, port, type=socket.SOCK_STREAM)
    except ValueError:
        raise ValueError(f"'{address}' is not an address such as {DEFAULT_ADDRESS}") from None
    except socket.gaierror as error:
        raise ConnectionError(f"cannot find the host of {address}: {error.strerror}") from None
    hosts = (ipaddress.ip_address(entry[4][0]) for entry in found)
    return min(hosts, key=lambda host: host.version), port


def endpoint(host: Host, port: int) -> str:
    return f"tcp://[{host}]:{port}" if host.version == 6 else f"tcp://{host}:{port}"


def has_message(sock: zmq.Socket) -> bool:
    return bool(sock.get(_EVENTS) & _READABLE)  # type: ignore[operator]


def open_socket(context: zmq.Context, kind: int, host: Host, max_message_bytes: int) -> zmq.Socket:
    sock = context.socket(kind)
    sock.ipv6 = host.version == 6
    sock.linger = 0
    sock.rcvtimeo = WAKE_MS
    sock.maxmsgsize = max_message_bytes
    # ZeroMQ's own thread answers heartbeats, so a busy agent or a long reset is not taken for a dead one.
    sock.heartbeat_ivl = 250
    sock.heartbeat_timeout = round(SILENCE_LIMIT_S * 1e3)
    # libzmq aborts the process if it sends a heartbeat to a lost peer whose queue is full.
    sock.rcvhwm = 0
    return sock
