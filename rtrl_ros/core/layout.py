"""The shape of a sensor's samples, and where each field lies in one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import did_you_mean


@dataclass(frozen=True)
class Layout:
    """An image is height × width × channels. Any other sample is a flat row of float64."""

    shape: tuple[int, ...]
    dtype: str = "float64"
    columns: Mapping[str, slice] = field(default_factory=dict)
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """For a field that is a message, the path of each number in it, such as `position.x`."""

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3


class Sample:
    """One sample: `sample.position`, `sample["twist.linear.x"]`, or all of it in `sample.values`."""

    def __init__(self, values: np.ndarray, columns: Mapping[str, slice]) -> None:
        self.values, self.columns = values, columns

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise KeyError(f"no field '{name}'." + did_you_mean(name, self.columns))
        return self.values[self.columns[name]]

    def __getattr__(self, name: str) -> np.ndarray:
        columns = self.__dict__.get("columns", {})
        if name not in columns:
            raise AttributeError(f"no field '{name}'." + did_you_mean(name, columns))
        return self.values[columns[name]]


def actuator_columns(config: TaskConfig) -> dict[str, slice]:
    """Where each actuator's values lie among all of them, in file order."""
    columns, start = {}, 0
    for name, actuator in config.actuators.items():
        columns[name] = slice(start, start + len(actuator.low))
        start += len(actuator.low)
    return columns
