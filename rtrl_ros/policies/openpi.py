"""A client for openpi's policy server: msgpack over a WebSocket. docs/policies.md gives the options."""

import contextlib
import os
import re
import socket
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import gymnasium
import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from rtrl_ros.errors import did_you_mean
from rtrl_ros.policies.chunks import ChunkPolicy
from rtrl_ros.policies.observation import named_parts, zero_observation
from rtrl_ros.policies.policy import PolicyFault, action_size

MAX_REPLY_BYTES = 4 << 20
_TIME_OUTS_S = {"connect_timeout": 10.0, "first_timeout": 120.0, "timeout": 5.0}
_LONGEST_TIME_OUT_S = 3600
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_CLOSED = "it has closed the connection"


class OpenpiPolicy(ChunkPolicy):
    """It asks once when it is loaded, with zeros, so a model compiles and a misfit shows before motion."""

    def __init__(self, url: str, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._address, _, query = url.partition("?")
        self._name = f"the policy at {re.sub('//.*@', '//', self._address)}"
        self._size, self._observations = action_size(env.action_space), env.observation_space
        self._connection: ClientConnection | None = None
        self._opened = contextlib.ExitStack()
        try:
            if not (urlsplit(url).hostname and urlsplit(url).port != 0):
                raise ValueError("write ws://HOST:PORT")
            options = dict(parse_qsl(query, strict_parsing=True)) if query else {}
            self._time_outs_s = {key: _seconds(key, options.pop(key, it)) for key, it in _TIME_OUTS_S.items()}
            instruction = getattr(getattr(self._robot, "config", None), "instruction", None)
            self._request = _Request(options, self._observations, instruction)
        except ValueError as error:
            raise ValueError(f"{self._name}: {error}") from None
        try:
            self._chunk_for(zero_observation(self._observations), "first_timeout")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection = None
        self._opened.close()

    def _act(self, observation: Any) -> Any:
        if (connection := self._connection) and connection.close_code is not None:
            super().reset()  # a request that is under way may tell why
            self.close()
            why = self._asked.exception() if self._asked else None
            raise why or PolicyFault(f"{self._name} does not answer: {_CLOSED}")
        return super()._act(observation)

    def reset(self) -> None:
        super().reset()
        if self._connection and self._connection.close_code is not None:
            self.close()  # it may have been restarted between two episodes

    def _infer(self, observation: Any) -> np.ndarray:
        chunk = self._chunk_for(observation, "timeout")
        if not (np.abs(chunk) <= _LARGEST_FLOAT32).all():
            raise PolicyFault(f"{self._name} gave actions that are not finite")
        return chunk

    def _chunk_for(self, observation: Any, time_out: str) -> np.ndarray:
        request = msgpack.packb(self._request.of(observation), default=_packed_array)
        try:
            connection = self._connection or self._connect()
            with self._limited(connection, time_out):
                connection.send(request)
                reply = connection.recv()
        except (OSError, WebSocketException) as error:
            self.close()
            is_cut = isinstance(error, ConnectionClosed) and not error.sent
            raise PolicyFault(f"{self._name} does not answer: {_CLOSED if is_cut else error}") from None
        if isinstance(reply, str):
            self.close()
            last_line = "".join(reply.strip().splitlines()[-1:])
            raise PolicyFault(f"{self._name} failed with {last_line!r:.500}. It was sent {self._request}")
        try:
            chunk = _actions_in(reply)
        except (ValueError, TypeError, KeyError, OverflowError):
            raise PolicyFault(f"{self._name} did not answer with an array called `actions`") from None
        if chunk.ndim not in (1, 2) or chunk.shape[-1] != self._size or not chunk.size:
            raise PolicyFault(
                f"{self._name} gave actions of shape {chunk.shape}, but this task takes {self._size} a step"
            )
        return chunk.reshape(-1, self._size)

    def _connect(self) -> ClientConnection:
        key = os.environ.get("OPENPI_API_KEY")
        opening = connect(
            self._address,
            additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
            compression=None,
            proxy=None,
            max_size=MAX_REPLY_BYTES,
            open_timeout=self._time_outs_s["connect_timeout"],
            close_timeout=0.1,
            ping_interval=None,  # the server answers no ping while it infers
        )
        connection = self._connection = self._opened.enter_context(opening)
        with self._limited(connection, "connect_timeout"):
            connection.recv()  # its metadata, whose keys are the model's own
        return connection

    @contextlib.contextmanager
    def _limited(self, connection: ClientConnection, time_out: str) -> Iterator[None]:
        """It cuts the socket, since sending to a server that has hung blocks too."""
        seconds, is_over = self._time_outs_s[time_out], threading.Event()

        def cut() -> None:
            is_over.set()
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (OSError, WebSocketException):
            if is_over.is_set():
                raise TimeoutError(f"its {time_out} of {seconds:g} s has passed") from None
            raise
        finally:
            timer.cancel()


class _Request:
    """Which part of the observation goes under which of the model's keys."""

    def __init__(self, options: dict[str, str], space: gymnasium.Space, instruction: str | None) -> None:
        self._space, self._prompt = space, options.pop("prompt", instruction)
        if (channels := options.pop("channels", "last")) not in ("first", "last"):
            raise ValueError(f"channels is first or last, not '{channels}'")
        self._channels_first = channels == "first"
        parts = named_parts(space, zero_observation(space))
        self._sources: dict[str, tuple[str, slice]] = {}
        for key, text in (options or {f"observation/{name}": name for name in parts}).items():
            match = re.fullmatch(r"(.*)\[(\d{1,9})?(:)?(\d{1,9})?\]", text)
            name = match[1] if match else text
            if name not in parts:
                hint = did_you_mean(key, _TIME_OUTS_S) if text[:1].isdigit() else did_you_mean(name, parts)
                raise ValueError(f"in {key}={text}, '{name}' is no part of the observation.{hint}")
            start, stop = 0, len(parts[name])
            if match:
                start = int(match[2] or 0)
                stop = int(match[4] or stop) if match[3] else start + 1
            if not start < stop <= len(parts[name]):
                raise ValueError(f"in {key}={text}, {name} has {len(parts[name])} numbers, counted from 0")
            self._sources[key] = name, slice(start, stop)
        self._is_nested = bool(options)
        if clash := [key for key in options if any(other.startswith(f"{key}.") for other in options)]:
            raise ValueError(f"'{clash[0]}' cannot be both a value and a map")

    def of(self, observation: Any) -> dict[str, Any]:
        parts = named_parts(self._space, observation)
        request: dict[str, Any] = {"prompt": self._prompt} if self._prompt else {}
        for key, (name, share) in self._sources.items():
            *maps, last = key.split(".") if self._is_nested else [key]
            place, values = request, parts[name][share]
            for each in maps:
                place = place.setdefault(each, {})
            place[last] = values.transpose(2, 0, 1) if self._channels_first and values.ndim == 3 else values
        return request

    def __str__(self) -> str:
        keys = ", ".join([*self._sources, *(["prompt"] if self._prompt else [])])
        return f"{keys}. Name other keys in the address, as in ws://HOST:PORT?KEY=state"


def _seconds(key: str, text: str | float) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= _LONGEST_TIME_OUT_S:
            return float(text)
    raise ValueError(f"{key} needs seconds above 0 and up to {_LONGEST_TIME_OUT_S}, not '{text}'")


def _packed_array(array: np.ndarray) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _actions_in(reply: bytes) -> np.ndarray:
    """Only numbers are made of it, and no more than it has bytes for."""
    actions = msgpack.unpackb(reply, strict_map_key=False)["actions"]
    if isinstance(actions, list):
        return np.array(actions, float)
    if not re.fullmatch(r"[<>|=]?[fiu][1248]|float(16|32|64)", actions[b"dtype"]):
        raise ValueError
    return np.frombuffer(actions[b"data"], actions[b"dtype"]).reshape(actions[b"shape"]).astype(float)
