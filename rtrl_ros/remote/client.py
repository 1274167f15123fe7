"""A served environment, as the agent sees it."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rtrl_ros.core.step_spaces import space_from_plain
from rtrl_ros.core.stoppable import Stoppable
from rtrl_ros.remote.connection import Connection
from rtrl_ros.remote.protocol import DEFAULT_ADDRESS, OPTIONAL_METHODS

_RESET_POLL_S = 0.005


def connect(
    address: str = DEFAULT_ADDRESS,
    *,
    keys: str | Path | None = None,
    timeout_s: float = 10.0,
    reset_timeout_s: float = 300.0,
    render_mode: str | None = None,
) -> "RemoteEnv":
    """Take control of the environment that `rtrl serve` offers at `address`.

    `keys` is the folder from `rtrl keys`, or a client's secret file in it. A call raises TimeoutError
    after `timeout_s`; a reset, which may drive the robot or wait for a person, after `reset_timeout_s`.
    A lost server raises ConnectionError within seconds, and `reset()` recovers from either.
    """
    env = RemoteEnv(address, keys, timeout_s, reset_timeout_s, render_mode, family=secrets.token_hex(8))
    try:
        env._claim()
    except BaseException:  # or the claim might yet succeed, and lock others out
        env.close()
        raise
    return env


def _stops_on_ctrl_c(method: Callable[..., Any]) -> Callable[..., Any]:
    """A notebook lives on after Ctrl-C, so the server would not see its client leave."""

    @wraps(method)
    def guarded(env: "RemoteEnv", /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(env, *args, **kwargs)
        except KeyboardInterrupt:
            env._connection.give_up()
            raise

    return guarded


class RemoteEnv(gymnasium.Env, Stoppable):
    """What `connect` returns.

    It has `act`, `sense`, `sense_wait` and `resetting` where the served environment has them.
    A copy made from its `spec`, as Gymnasium's checker makes them, takes control only when it is reset.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi", "human"]}  # noqa: RUF012
    _offered: frozenset[str] = frozenset()
    resets = 0

    def __init__(
        self,
        address: str,
        keys: str | Path | None,
        timeout_s: float,
        reset_timeout_s: float,
        render_mode: str | None,
        family: str,
    ) -> None:
        if not (timeout_s > 0 and reset_timeout_s > 0):
            raise ValueError(f"time-outs must be above 0 seconds, not {timeout_s} and {reset_timeout_s}")
        self._reset_timeout_s = reset_timeout_s
        self._family, self._name = family, secrets.token_hex(8)
        self._reset_pending = False
        self._connection = Connection(address, keys, timeout_s)
        served = self._connection.ask("describe")
        if render_mode not in (None, served["render_mode"]):
            raise ValueError(f"{address} has the render mode {served['render_mode']}, not {render_mode}")
        self.observation_space, self.action_space = map(space_from_plain, served["spaces"])
        self.observation_names, self.action_names = served["names"]
        """Of their numbers, images aside. Empty if the served environment has none."""
        self._spaces_crc = served["spaces_crc"]
        self._offered = frozenset(OPTIONAL_METHODS).intersection(served["methods"])
        self.render_mode = render_mode
        modes = [render_mode] if render_mode else []
        self.metadata = {"render_modes": modes, "render_fps": served["render_fps"]}
        self.spec = EnvSpec(
            "rtrl_ros/Remote-v0",
            entry_point=f"{__name__}:RemoteEnv",
            nondeterministic=served["nondeterministic"],
            order_enforce=False,
            disable_env_checker=True,
            kwargs={
                "address": address,
                "keys": keys,
                "timeout_s": timeout_s,
                "reset_timeout_s": reset_timeout_s,
                "render_mode": render_mode,
                "family": family,
            },
        )

    @_stops_on_ctrl_c
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None, blocking: bool = True
    ) -> Any:
        super().reset(seed=seed)
        self.resets += 1
        self._withdraw_interrupt()
        self._claim()
        if "resetting" not in self._offered:
            if not blocking:
                raise ValueError("the served environment has no reset(blocking=False)")
            try:
                return self._connection.command(
                    "reset", {"seed": seed, "options": options}, self._reset_timeout_s
                )
            except TimeoutError:  # it may be driving the robot
                self._connection.give_up()
                raise
        # Never blocking there: the server should be free to answer others, and a reset may take minutes.
        self._reset_pending = True
        self._connection.command("reset", {"seed": seed, "options": options, "blocking": False})
        if blocking:
            observation, *_, info = self._call("sense_wait")
            return observation, info

    def step(self, action: Any) -> Any:
        return self._send_action("step", action)

    def render(self) -> Any:
        return self._call("render")

    def pause(self) -> None:
        self._connection.command("pause", {})  # it ends a reset, and so must not wait for one

    def interrupt(self) -> None:
        self._connection.interrupt()

    def _clear_interrupt(self) -> None:
        self._connection.interrupted = False

    def close(self) -> None:
        """Stop the robot and leave it to the next client. The server keeps running."""
        self._connection.close()

    def __getattr__(self, name: str) -> Any:
        if name not in self._offered:
            raise AttributeError(f"the remote environment has no attribute '{name}'")
        match name:
            case "resetting":
                return self._connection.command(name, {})
            case "act":
                return partial(self._send_action, name)
        return partial(self._call, name)

    def _claim(self) -> None:
        if self._connection.claim(self._family, self._name) != self._spaces_crc:
            self.close()
            raise ConnectionError("the server now offers an environment with other spaces; connect() again")

    def _send_action(self, method: str, action: Any) -> Any:
        if not isinstance(action, (np.ndarray, np.generic)) and hasattr(action, "__array__"):  # a tensor
            action = np.asarray(action)
        try:
            return self._call(method, action=action)
        except ValueError:  # also for an action that could not be sent, of which the server knows nothing
            with suppress(OSError):  # then the server, or the watchdog, stops it
                self.pause()
            raise

    @_stops_on_ctrl_c
    def _call(self, method: str, **arguments: Any) -> Any:
        if self._reset_pending:
            self._wait_for_reset()
        return self._connection.command(method, arguments)

    def _wait_for_reset(self) -> None:
        deadline_s = time.monotonic() + self._reset_timeout_s
        while self.resetting:
            self._connection.refuse_if_interrupted("reset")
            if time.monotonic() > deadline_s:
                self.pause()
                raise TimeoutError(f"the reset took more than {self._reset_timeout_s:g} s and was stopped")
            time.sleep(_RESET_POLL_S)
        self._reset_pending = False
