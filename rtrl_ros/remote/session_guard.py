"""Which requests reach the environment. Plain logic that is handed the bytes and the clock."""

import logging
import secrets
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium

from rtrl_ros.core import stoppable
from rtrl_ros.core.step_spaces import space_as_plain, space_from_plain
from rtrl_ros.ipc import wire
from rtrl_ros.remote.protocol import (
    MAX_REQUEST_OUTLINE_BYTES,
    MOVING_METHODS,
    OPTIONAL_METHODS,
    STOPPING_METHODS,
    VERSION,
)

log = logging.getLogger(__name__)

_REQUEST_TYPES = [int, int, str, dict, str, float]


@dataclass
class _Session:
    family: str
    """Shared by a client and the copies made from its `spec`, which may take control from one another."""
    client: str
    token: str
    peer: bytes | None
    """None while the client is gone. It may come back, unless another has claimed control meanwhile."""
    last_id: int = 0
    stop_id: int = 0
    """Of a `pause` or `release` that has arrived, though it may still be waiting its turn."""
    was_reset: bool = False


class SessionGuard:
    """Lets one client at a time call `env`, with each request at most once and never late."""

    def __init__(
        self, env: gymnasium.Env, max_delay_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        if not max_delay_s > 0:
            raise ValueError(f"the longest delay must be above 0 seconds, not {max_delay_s}")
        self._env, self._clock = env, clock
        self._session: _Session | None = None
        self._may_be_moving = False
        self._methods: dict[str, Callable[..., Any]] = {
            name: getattr(env, name)
            for name in ("reset", "step", "render", *OPTIONAL_METHODS)
            if hasattr(env, name)
        }
        # Only this is taken from under wrappers: the others would bypass what those do to the data.
        self._methods["pause"] = partial(stoppable.pause, env)
        if "resetting" in self._methods:
            self._methods["resetting"] = partial(getattr, env, "resetting")
        spaces = _describe(env.observation_space), _describe(env.action_space)
        self._description = {
            "spaces": spaces,
            "spaces_crc": zlib.crc32(wire.pack(spaces)),
            "methods": list(self._methods),
            "names": [list(getattr(env, f"{part}_names", ())) for part in ("observation", "action")],
            "render_mode": env.render_mode,
            "render_fps": env.metadata.get("render_fps"),
            "nondeterministic": env.spec is None or env.spec.nondeterministic,
        }
        self._max_delay_s = max_delay_s

    @property
    def controller(self) -> bytes | None:
        """The peer that is in control."""
        return self._session.peer if self._session else None

    def answer(self, peer: bytes | None, data: bytes) -> bytes:
        """The reply to any bytes at all. With no `peer`, whose loss could be noticed, nothing is called."""
        request_id = None
        try:
            version, request_id, method, arguments, token, expires_s = _parse(data)
            if version != VERSION:
                raise ConnectionError(
                    f"the server speaks protocol {VERSION}; install the same rtrl_ros at both ends"
                )
            if token:
                result = self._call(self._admit(peer, token, request_id), method, arguments, expires_s)
            else:
                result = self._answer_anyone(peer, method, arguments)
            return wire.pack([request_id, self._clock(), None, result])
        except Exception as error:
            return wire.pack([request_id, self._clock(), wire.describe_error(error), None])

    def has_session(self, data: bytes) -> bool:
        """Whether it is a request of the client that is in control."""
        with suppress(ValueError):
            return self._session is not None and _parse(data)[4] == self._session.token
        return False

    def overhear(self, data: bytes) -> None:
        """Take note of a request that must wait for its `answer`."""
        with suppress(ValueError):
            _, request_id, method, _, token, _ = _parse(data)
            if (session := self._session) and token == session.token and method in STOPPING_METHODS:
                session.stop_id = max(session.stop_id, request_id)

    @property
    def is_asked_to_stop(self) -> bool:
        """Whether the controller has asked for a stop since the request that is being answered."""
        return self._session is not None and self._session.stop_id > self._session.last_id

    def cancel(self, is_pending: Callable[[], bool]) -> None:
        """From another thread: end the call under way, if the environment has the means."""
        _attempt(partial(stoppable.cancel, self._env, is_pending))

    def lose_controller(self) -> None:
        """Stop the robot, and let another client claim it."""
        self._stop()
        if self._session and self._session.peer is not None:
            self._session.peer = None
            log.info("The client has left.")

    def _answer_anyone(self, peer: bytes | None, method: str, arguments: dict[str, Any]) -> Any:
        match method, arguments:
            case "ping", _:
                return None
            case "describe", _:
                return self._description
            case "claim", {"family": str(family), "client": str(client)}:
                return self._claim(peer, family, client)
        raise ValueError("malformed message: the method is unknown, or needs a session")

    def _claim(self, peer: bytes | None, family: str, client: str) -> tuple[str, float, Any]:
        session = self._session
        if session and session.peer is not None and session.family != family:
            raise ConnectionRefusedError("another client controls this environment; close it first")
        if session is None or session.client != client:
            self.lose_controller()
            session = self._session = _Session(family, client, secrets.token_hex(8), peer)
            log.info("A client has taken control.")
        session.peer = peer
        return session.token, self._max_delay_s, self._description["spaces_crc"]

    def _admit(self, peer: bytes | None, token: str, request_id: int) -> _Session:
        session = self._session
        if session is None or session.token != token or peer is None:
            raise ConnectionResetError(
                "this client is not in control: another took over, or the server restarted; call reset()"
            )
        if request_id <= session.last_id:
            raise ValueError("the request was ignored: it is a repeat, or a later one has overtaken it")
        session.last_id, session.peer = request_id, peer
        return session

    def _call(self, session: _Session, method: str, arguments: dict[str, Any], expires_s: float) -> Any:
        if method == "release":
            return self.lose_controller()
        if method not in self._methods:
            raise ValueError(f"the served environment has no method {method[:40]!r}")
        if method in MOVING_METHODS and not self._clock() <= expires_s:  # a NaN is late too
            self._stop()
            raise TimeoutError(
                f"{method}() reached the server too late, so it was dropped and the robot was stopped; "
                "check the network and the load on both hosts"
            )
        # A new client must not go on with the last one's episode.
        if not session.was_reset and method not in ("reset", "pause", "resetting"):
            raise gymnasium.error.ResetNeeded(f"call reset() before {method}()")
        self._may_be_moving |= method in MOVING_METHODS
        if method in ("step", "act"):  # by position, since environments name it as they like
            if len(arguments) != 1 or "action" not in arguments:
                raise ValueError(f"malformed message: {method} takes an action and nothing else")
            return self._methods[method](arguments["action"])
        result = self._methods[method](**arguments)
        session.was_reset |= method == "reset"
        return result

    def _stop(self) -> None:
        if self._may_be_moving:
            _attempt(self._methods["pause"])
        self._may_be_moving = False


def _describe(space: gymnasium.Space) -> dict[str, Any]:
    if space != space_from_plain(plain := space_as_plain(space)):
        raise ValueError(f"{space} cannot be served; wrap the environment to convert it")
    return plain


def _parse(data: bytes) -> list[Any]:
    request = wire.unpack(data, MAX_REQUEST_OUTLINE_BYTES)
    if type(request) is not list or list(map(type, request)) != _REQUEST_TYPES:
        raise ValueError("malformed message: it is not a request")
    return request


def _attempt(stop: Callable[[], object]) -> None:
    try:
        stop()
    except Exception as error:  # nobody is there to be told, and the next client can reset
        log.error("The environment could not be stopped: %s", error)
