"""An ONNX file as a policy."""

import contextlib
import logging
import math
import timeit
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from rtrl_ros.policies.chunks import ChunkPolicy, as_action
from rtrl_ros.policies.observation import named_parts, zero_observation
from rtrl_ros.policies.onnx.metadata import read_metadata
from rtrl_ros.policies.onnx.misfits import misfits
from rtrl_ros.policies.onnx.model import Model
from rtrl_ros.policies.policy import FunctionPolicy, Policy, PolicyFault, action_size

_log = logging.getLogger("rtrl_ros")
_QUICK_S = 2e-4  # a slower model outgrows the CPU's caches, and is not worth running twice a step


def load_onnx(path: Path, env: gymnasium.Env) -> Policy:
    """Raises `ValueError` if the file is damaged, or `env` is not what it was made for."""
    model, space, size = Model(path), env.observation_space, action_size(env.action_space)
    zeros = named_parts(space, blank := zero_observation(space))
    model.connect(zeros)
    shape = model.run(zeros).shape  # the first call is slow, too
    *batch, steps, width = (1, 1, *shape)
    if width != size or np.prod(batch) != 1 or not steps:
        raise ValueError(f"{path} gives actions of shape {shape}, but this task takes {size} numbers a step")

    metadata, robot = read_metadata(model), env.unwrapped
    dt = env.get_wrapper_attr("dt") if env.has_wrapper_attr("dt") else None
    task = getattr(robot, "task", None) if hasattr(robot, "config") else None  # a remote one has none
    is_unwrapped = (space, env.action_space) == (robot.observation_space, robot.action_space)
    problems, unchecked = misfits(metadata, task if is_unwrapped else None, dt)
    if problems:
        raise ValueError(f"{path} was made for another task:" + "".join(f"\n  {it}" for it in problems))
    if unchecked:
        _log.warning("%s: compare these with its training yourself: %s", path, ", ".join(unchecked))

    def infer(observation: Any, remember: bool = True) -> np.ndarray:
        actions = model.run(named_parts(space, observation), remember)
        if not math.isfinite(sum(actions.ravel().tolist())):  # quicker than numpy's test
            raise PolicyFault(f"{path} gave actions that are not finite")
        return actions.reshape(-1, size)

    def act(observation: Any, remember: bool = True) -> Any:
        return as_action(env.action_space, infer(observation, remember))

    def warm_up() -> None:
        with contextlib.suppress(PolicyFault):  # it may divide by the zeros
            act(blank, remember=False)

    if steps > 1:
        return _OnnxChunks(env, infer, model)
    is_quick = min(timeit.repeat(warm_up, number=1, repeat=3)) < _QUICK_S
    return FunctionPolicy(env, act, model.forget, warm_up if is_quick else None)


class _OnnxChunks(ChunkPolicy):
    def __init__(self, env: gymnasium.Env, infer: Any, model: Model) -> None:
        super().__init__(env)
        self._function, self._model = infer, model

    def _infer(self, observation: Any) -> np.ndarray:
        return self._function(observation)

    def reset(self) -> None:
        super().reset()
        self._model.forget()
