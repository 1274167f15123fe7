"""A served environment, as the agent sees it."""

import secrets
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rtrl_ros.remote.link import Link
from rtrl_ros.remote.protocol import DEFAULT_ADDRESS, OPTIONAL_METHODS
from rtrl_ros.remote.spaces import rebuild_space


def connect(
    address: str = DEFAULT_ADDRESS,
    *,
    keys: str | Path | None = None,
    timeout_s: float = 10.0,
    reset_timeout_s: float = 300.0,
) -> "RemoteEnv":
    """Take control of the environment that `rtrl serve` offers at `address`.

    `keys` is the folder from `rtrl keys`, or a client's secret file in it. A call raises TimeoutError
    after `timeout_s`; a reset, which may drive the robot or wait for a person, after `reset_timeout_s`.
    A lost server raises ConnectionError within seconds either way, and `reset()` recovers from both.
    """
    env = RemoteEnv(address, keys, timeout_s, reset_timeout_s, family=secrets.token_hex(8))
    try:
        env._claim()
    except BaseException:
        env.close()
        raise
    return env


class RemoteEnv(gymnasium.Env):
    """What `connect` returns. It has `act`, `sense`, `sense_wait` and `pause` if the served one has them.

    A copy made from its `spec`, as Gymnasium's checker makes them, takes control only when it is reset.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi", "human"]}  # noqa: RUF012

    def __init__(
        self,
        address: str,
        keys: str | Path | None,
        timeout_s: float,
        reset_timeout_s: float,
        family: str,
        render_mode: str | None = None,
    ) -> None:
        if not (timeout_s > 0 and reset_timeout_s > 0):
            raise ValueError(f"time-outs must be above 0 seconds, not {timeout_s} and {reset_timeout_s}")
        self._reset_timeout_s = reset_timeout_s
        self._family, self._name = family, secrets.token_hex(8)
        self._link = Link(address, keys, timeout_s)
        try:
            served = self._link.ask("describe")
            if render_mode not in (None, served["render_mode"]):
                raise ValueError(f"{address} has the render mode {served['render_mode']}, not {render_mode}")
        except BaseException:
            self._link.close()
            raise
        self.observation_space, self.action_space = map(rebuild_space, served["spaces"])
        self._spaces_crc = served["spaces_crc"]
        self.render_mode = served["render_mode"]
        self.metadata = {
            "render_modes": [self.render_mode] if self.render_mode else [],
            "render_fps": served["render_fps"],
        }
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
                "family": family,
            },
        )
        for method in set(OPTIONAL_METHODS) & set(served["methods"]):
            setattr(
                self, method, partial(_send_action if method == "act" else Link.command, self._link, method)
            )

    def _claim(self) -> None:
        if self._link.claim(self._family, self._name) != self._spaces_crc:
            self.close()
            raise ConnectionError("the server now offers an environment with other spaces; connect() again")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None, blocking: bool = True
    ) -> Any:
        super().reset(seed=seed)
        self._claim()
        more = {} if blocking else {"blocking": False}  # most environments have no such keyword
        return self._link.command("reset", self._reset_timeout_s, seed=seed, options=options, **more)

    def step(self, action: Any) -> Any:
        return _send_action(self._link, "step", action)

    def render(self) -> Any:
        return self._link.command("render") if self.render_mode else None

    def close(self) -> None:
        """Stop the robot and leave it to the next client. The server keeps running."""
        self._link.close()


def _send_action(link: Link, method: str, action: Any) -> Any:
    if hasattr(action, "__array__") and not isinstance(action, np.generic):  # a tensor, say
        action = np.asarray(action)
    return link.command(method, action=action)
