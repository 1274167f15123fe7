"""An ONNX file's graph, with its inputs and outputs sorted by their roles."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

_DTYPES = {"float": "f4", "double": "f8", "float16": "f2", "uint8": "u1", "int32": "i4", "int64": "i8"}
_MOST_VALUES = 1 << 27
_ACTIONS = ("actions", "action", "continuous_actions", "deterministic_continuous_actions")
_Converter = Callable[[Mapping[str, np.ndarray]], np.ndarray]


class Model:
    """An input that an output feeds at the next step is memory. The other inputs take the observation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool spins between steps, on the cores that the robot needs
        options.log_severity_level = 4  # its errors are raised too
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        except Exception as error:  # its own have no common base
            with path.open("rb") as file:
                is_pointer = file.read(64).startswith(b"version https://git-lfs")
            why = "it is a Git LFS pointer, so run `git lfs pull`" if is_pointer else f"{error!s:.300}"
            raise ValueError(f"{path} is no ONNX model that can be run: {why}") from None
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if not (inputs and outputs):
            raise ValueError(f"{path} is no policy: it has no input or no output")
        named = [it for name in _ACTIONS for it in outputs if it.name == name]
        self._fed_by = _memory(inputs, [it for it in outputs if it not in named])
        self._action = [*named, *(it for it in outputs if it.name not in self._fed_by.values()), outputs[0]][
            0
        ]
        self._inputs = {it.name: it for it in inputs}
        self._observed = [it for it in inputs if it.name not in self._fed_by]
        self._outputs = [self._action.name, *self._fed_by.values()]
        self._converters: dict[str, _Converter] = {}
        self.forget()

    @property
    def observation_size(self) -> int | None:
        """If the observation is one input of a known size."""
        first, *others = self._observed
        return (
            None
            if others or not (first.shape and isinstance(first.shape[-1], int))
            else math.prod(_shape(first))
        )

    @property
    def action_size(self) -> int | None:
        return size if self._action.shape and isinstance(size := self._action.shape[-1], int) else None

    def forget(self) -> None:
        self._memory = {}
        for name in self._fed_by:
            if math.prod(shape := _shape(self._inputs[name])) > _MOST_VALUES:
                raise ValueError(f"{self.path}: its input '{name}' has more than {_MOST_VALUES} values")
            self._memory[name] = np.zeros(shape, self._dtype(self._inputs[name]))

    def connect(self, parts: Mapping[str, np.ndarray]) -> None:
        """Choose each input's parts of the observation: by name, or else the only ones that are left."""
        left = [name for name in parts if name not in [it.name for it in self._observed]]
        for node in self._observed:
            is_image = len(node.shape) == 4 or (len(node.shape) == 3 and node.shape[0] == 3)
            names = [name for name in left if (parts[name].ndim == 3) == is_image]
            names = [node.name] if node.name in parts else names
            if not names or (is_image and len(names) > 1):
                raise ValueError(
                    f"{self.path} takes {', '.join(it.name for it in self._observed)}, and the task observes "
                    f"{', '.join(parts)}. Nothing fits '{node.name}': name each sensor after its input"
                )
            left = [name for name in left if name not in names]
            self._converters[node.name] = self._converter(node, names, [parts[it] for it in names], is_image)

    def run(self, parts: Mapping[str, np.ndarray], remember: bool = True) -> np.ndarray:
        feed = self._memory.copy()
        for name, convert in self._converters.items():
            feed[name] = convert(parts)
        try:
            action, *memory = self._session.run(self._outputs, feed)
        except Exception as error:
            raise ValueError(f"{self.path} cannot run on this task's observation: {error!s:.300}") from None
        if memory and remember:
            self._memory = dict(zip(self._fed_by, memory, strict=True))
        return action

    def _converter(self, node: Any, names: list[str], given: list[np.ndarray], is_image: bool) -> _Converter:
        dtype, shape, first = self._dtype(node), _shape(node), names[0]
        if is_image:
            for order in ((0, 1, 2), (2, 0, 1)):
                have = given[0].transpose(order).shape
                if all(a == b or not isinstance(a, int) for a, b in zip(node.shape[-3:], have, strict=True)):
                    top = 255 if given[0].dtype == np.uint8 and dtype.kind == "f" else 1
                    shape = [*shape[:-3], *have]
                    return lambda parts: (parts[first].transpose(order) / top).astype(dtype).reshape(shape)
            raise ValueError(f"{self.path} takes {node.shape} as '{node.name}', not {given[0].shape} pixels")
        size = sum(part.size for part in given)
        if shape and not isinstance(node.shape[-1], int):
            shape[-1] = size
        if math.prod(shape) != size:
            raise ValueError(
                f"{self.path} takes {math.prod(shape)} numbers as '{node.name}', but the task observes {size}"
            )
        if len(names) == 1:
            return lambda parts: parts[first].astype(dtype).reshape(shape)
        return lambda parts: np.concatenate([parts[it] for it in names], None).astype(dtype).reshape(shape)

    def _dtype(self, node: Any) -> np.dtype:
        if not (code := _DTYPES.get(node.type.removeprefix("tensor(").removesuffix(")"))):
            raise ValueError(
                f"{self.path}: its input '{node.name}' is a {node.type}, and no array of numbers"
            )
        return np.dtype(code)


def _shape(node: Any) -> list[int]:
    """An axis of no fixed length is the batch, or time."""
    return [size if isinstance(size, int) else 1 for size in node.shape]


def _memory(inputs: list[Any], outputs: list[Any]) -> dict[str, str]:
    """The output that feeds each input: `h_out` for `h_in`, `hn` for `h0`, `next_state` for `state`."""

    def stem(name: str) -> str:
        return re.sub(r"^(in|out|next|new|prev)_|_(in|out|next|new|prev|0|n)$|(?<=^[hc])[0nx]$", "", name)

    pairs: dict[str, str] = {}
    for node in inputs[1:] + inputs[:1]:
        twins = [it.name for it in outputs if stem(it.name) == stem(node.name)]
        if twins and len(pairs) + 1 < len(inputs):  # one is left for the observation
            pairs[node.name] = twins[0]
    return pairs
