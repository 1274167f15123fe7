"""A run's policy as an ONNX file, from the task's observation to its action, with the task's metadata."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from gymnasium import spaces
from torch import Tensor

from rtrl_ros.core.step_spaces import leaves, nest
from rtrl_ros.env import RealTimeEnv
from rtrl_ros.learn.algorithms._td3.policy import MAX_DEVIATIONS, Td3Policy
from rtrl_ros.learn.algorithms.ppo import PpoPolicy
from rtrl_ros.learn.folder import RunFolder
from rtrl_ros.learn.resolved_task import task_of_bags
from rtrl_ros.learn.trained import TrainedPolicy, load_trained
from rtrl_ros.policies.observation import named_parts, zero_observation
from rtrl_ros.policies.onnx.metadata import metadata_of
from rtrl_ros.policies.onnx.policy import load_onnx
from rtrl_ros.system.files import replacing

_OPSET = 17
_USERS_CODE = re.compile(r"(?!rtrl_ros\.robots\.[\w.]+(?<!\.py):\w+$).+:[\w.]+")
_CHECKS = 16


def export_onnx(folder: str, out: Path | None, task: str | None) -> Path:
    """Returns the file. It is written only if it acts as the run does."""
    run = RunFolder(folder)
    if run.read_manifest().base:
        raise ValueError(f"{run.path} corrects a base policy, and one ONNX file cannot hold both")
    if run.encoder_file.exists():
        raise ValueError(f"{run.path} sees through an encoder, which is not exported: run it from its folder")
    env = RealTimeEnv(task or _own_task(run))
    policy = load_trained(run.path, env)
    model = _traced(policy, env)
    onnx.helper.set_model_props(model, metadata_of(env.task))
    out = out or run.path
    file = out if out.suffix.lower() == ".onnx" else out / "policy.onnx"
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        draft.write_bytes(model.SerializeToString())
        _compare(load_onnx(draft, env), policy, env)
    return file


def _own_task(run: RunFolder) -> dict[str, Any]:
    if not (resolved := run.read_manifest().resolved or task_of_bags(run.bags())):
        raise ValueError(f"{run.path} does not hold its task: give --task")
    config = {key: it for key, it in resolved.config.items() if key not in ("agent", "record")}
    if code := next(filter(_USERS_CODE.fullmatch, _texts(config)), None):
        raise ValueError(
            f"the task of {run.path} names {code!r:.200}, and a run never loads code: give --task"
        )
    return config


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


class _Graph(torch.nn.Module):
    """What `Interface` and the network do, on a batch of the observation's named parts."""

    def __init__(self, policy: TrainedPolicy, env: RealTimeEnv) -> None:
        super().__init__()
        self._actions, self._inputs = env.action_space, policy.interface.input_space
        self._parts = [part for part, _ in leaves(env.observation_space)]
        self._network: Any = policy.network
        self.images = getattr(policy.network, "images", None)

    def forward(self, *parts: Tensor) -> Tensor:
        inputs, state = {}, []
        for index, (space, part) in enumerate(zip(self._parts, parts, strict=True)):
            if f"image{index}" in self._inputs.spaces:
                inputs[f"image{index}"] = part.permute(0, 3, 1, 2)
            else:
                state.append(part.flatten(1).float() / (255 if space.dtype == np.uint8 else 1))
        unit = self._likeliest(inputs | ({"state": torch.cat(state, 1)} if state else {}))
        actions: Any = self._actions
        if isinstance(actions, spaces.Discrete):
            return (unit.argmax(1) + int(actions.start)).unsqueeze(1)
        low, high = (torch.tensor(side.ravel(), dtype=torch.float32) for side in (actions.low, actions.high))
        return (high / 2 + low / 2) + unit.clamp(-1, 1) * (high / 2 - low / 2)

    def _likeliest(self, inputs: dict[str, Tensor]) -> Tensor:
        network = self._network
        x = inputs["state"] if self.images is None else self.images(inputs)
        if isinstance(network, Td3Policy):
            mean, scale = (torch.from_numpy(network.weights[name]) for name in ("mean", "scale"))
            x = ((x - mean) * scale).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        for index, (weight, bias) in enumerate([*network.mlp.hidden, network.mlp.last]):
            x = getattr(x, network.mlp.activation)() if index else x
            x = x @ torch.from_numpy(weight.copy()) + torch.from_numpy(bias)
        return x if isinstance(network, PpoPolicy) else x.tanh()


def _traced(policy: TrainedPolicy, env: RealTimeEnv) -> onnx.ModelProto:
    space = env.observation_space
    parts = named_parts(space, zero_observation(space))
    if len(parts) != len(list(leaves(space))):
        raise ValueError(f"ONNX takes one array or a Dict of arrays, and this task observes {space}")
    names = list(parts) if isinstance(space, spaces.Dict) else ["obs"]
    packed: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of checks that tracing leaves out; `_compare` shows that it may
        torch.onnx.export(
            _Graph(policy, env).eval(),
            tuple(torch.from_numpy(part[None]) for part in parts.values()),
            packed,
            input_names=names,
            output_names=["actions"],
            opset_version=_OPSET,
            dynamo=False,  # the newer exporter needs one more library, and takes many seconds
        )
    return onnx.load_from_string(packed.getvalue())


def _compare(exported: Callable[[Any], Any], policy: TrainedPolicy, env: RealTimeEnv) -> None:
    rng, space = np.random.default_rng(0), env.observation_space

    def draw(part: Any) -> Any:
        is_real = isinstance(part, spaces.Box) and part.dtype.kind == "f"
        return rng.normal(size=part.shape).astype(part.dtype) if is_real else part.sample()

    space.seed(0)
    for _ in range(_CHECKS):
        observation = nest(space, draw)
        ours, theirs = (policy.interface.to_unit(act(observation)) for act in (policy, exported))
        if not np.allclose(ours, theirs, atol=1e-3):
            raise ValueError("this policy cannot be exported: as ONNX it would act differently")
