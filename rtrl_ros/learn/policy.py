"""Any kind of policy by its name. Only the kind that is asked for is imported."""

import os
import re
from pathlib import Path

import gymnasium

from rtrl_ros.errors import ConfigError
from rtrl_ros.policies.agents import agent_policy
from rtrl_ros.policies.policy import Policy
from rtrl_ros.system.extras import require_extra


def load_policy(reference: str | os.PathLike[str], env: gymnasium.Env) -> Policy:
    """A function from `env`'s observation to an action. It moves nothing.

    `reference` is a run's folder, a kept checkpoint, a `.onnx` file, `ws://…` for an openpi server,
    `module:callable`, `agent` for the task's own, or `random`. Raises `ValueError` if the policy is damaged
    or does not fit `env`, and `RobotFault` if its server does not answer.
    """
    text = os.fspath(reference)
    path = Path(os.path.expanduser(text))
    if isinstance(reference, str) and not os.path.exists(path):
        if re.match(r"wss?://", text):
            from rtrl_ros.policies.openpi import OpenpiPolicy

            return OpenpiPolicy(text, env)
        if text == "agent":
            return agent_policy(_own_agent(env), env)
        if re.fullmatch(r"random|([\w.]+|.+\.py):[A-Za-z_][\w.]*", text):
            return agent_policy(text, env)
    if not os.path.exists(path):
        raise ValueError(
            f"there is no policy '{text}': give a folder that `rtrl train` wrote, a .onnx file, "
            "ws://HOST:PORT or module:callable"
        )
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        require_extra("onnx", "onnxruntime")
        from rtrl_ros.policies.onnx.policy import load_onnx

        return load_onnx(path, env)
    from rtrl_ros.learn.trained import load_trained

    try:
        return load_trained(path, env)
    except ModuleNotFoundError as error:  # which libraries it needs depends on its algorithm
        raise ValueError(f"{path} needs {error.name}: pip install 'rtrl_ros[train]'") from None


def _own_agent(env: gymnasium.Env) -> str:
    if agent := getattr(getattr(env.unwrapped, "config", None), "agent", None):
        return agent
    raise ConfigError("this task has no `agent` of its own")
