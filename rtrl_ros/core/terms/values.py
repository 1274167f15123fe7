"""A value: numbers that a task file names. It is a sensor, a signal or `last_action`, or a part of one."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.errors import ConfigError, did_you_mean

LAST_ACTION = "last_action"
FEW_NUMBERS = 16  # up to here, a loop over plain numbers is quicker than numpy
POINT = ("x", "y", "z")
POSE = (*(f"position.{axis}" for axis in POINT), *(f"orientation.{axis}" for axis in (*POINT, "w")))


@dataclass
class Source:
    """A sensor, a signal or the last action: one row of numbers, with names for its parts."""

    name: str
    size: int
    spans: Sequence[tuple[str, slice]]
    """Dotted names below `name`, with their columns. A later one names its numbers more closely."""
    sensors: frozenset[str] = frozenset()
    """Those that it is computed from."""
    needs_episode: bool = False
    """It depends on a random draw, the last action or a camera, which only the Task's process has."""
    joints: Mapping[int, str] = field(default_factory=dict)
    """By column, where that is a joint's position."""
    is_image: bool = False
    runs_own_code: bool = False
    formula: Callable[..., Sequence[float]] | None = None
    """Of a signal that is quicker to compute on the plain numbers of its `inputs` than in numpy."""
    reduction: Callable[[np.ndarray], Any] | None = None
    """Of a signal that makes one plain number, in a tuple, of the array of its one input."""
    inputs: Sequence["Value"] = ()

    @cached_property
    def whole(self) -> "Value":
        return Value(self.name, self, slice(0, self.size))

    @cached_property
    def parts(self) -> dict[str, slice]:
        """The spans, and each beginning of their names whose numbers lie side by side."""
        parts: dict[str, slice] = {}
        scattered = set()
        for name, columns in self.spans:
            for prefix in (name[: match.start()] for match in re.finditer(r"(?<=.)[.\[]|$", name)):
                known = parts.setdefault(prefix, columns)
                if columns.start > known.stop:
                    scattered.add(prefix)
                parts[prefix] = slice(known.start, max(known.stop, columns.stop))
        return {name: columns for name, columns in parts.items() if name not in scattered} | dict(self.spans)

    @cached_property
    def names(self) -> list[str]:
        names = numbered(self.name, self.size)
        for name, columns in self.spans:
            names[columns] = numbered(f"{self.name}.{name}", columns.stop - columns.start)
        return names


@dataclass(frozen=True)
class Value:
    text: str
    source: Source
    columns: slice

    def read(self, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        return rows[self.source.name][self.columns]

    @cached_property
    def size(self) -> int:
        return self.columns.stop - self.columns.start

    @cached_property
    def is_whole(self) -> bool:
        return self.size == self.source.size

    @property
    def names(self) -> list[str]:
        return self.source.names[self.columns]

    @property
    def joints(self) -> list[str]:
        """For each number, the joint whose position it is, or else an empty text."""
        return [self.source.joints.get(index, "") for index in range(self.columns.start, self.columns.stop)]

    def expect(self, what: str, *sizes: int) -> None:
        if self.size not in sizes:
            raise ConfigError(f"needs {what}, but {self.text} has {self.size} numbers")
        if any(self.joints) or (self.size == 7 and re.search(r"(orientation|rotation)\.x$", self.names[0])):
            raise ConfigError(f"needs {what}, but {self.text} holds {', '.join(self.names)}")


def numbered(name: str, size: int) -> list[str]:
    return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]


def labelled(labels: Iterable[str], start: int = 0) -> list[tuple[str, slice]]:
    """Spans of one number each."""
    return [(label, slice(index, index + 1)) for index, label in enumerate(labels, start)]


def one_each(numbers: Sequence[float], size: int, what: str) -> list[float]:
    """One number stands for all."""
    if len(numbers) not in (1, size):
        raise ConfigError(f"has {len(numbers)} values, but {what} has {size}")
    return list(numbers) * (size // len(numbers))


def sensor_source(config: TaskConfig, name: str, layout: Layout) -> Source:
    if layout.is_image:
        return Source(name, layout.shape[0], [], needs_episode=True, is_image=True)
    joints = config.sensors[name].joints
    spans = list(layout.columns.items())
    positions: dict[int, str] = {}
    for path, columns in layout.columns.items():
        labels, size = list(layout.labels.get(path, ())), columns.stop - columns.start
        if joints and size == len(joints) * len(labels):
            labels = labels if len(joints) == 1 else [f"{joint}.{it}" for joint in joints for it in labels]
        elif size == len(joints):
            labels = joints
            if not re.search("veloc|effort|accel", path):
                positions.update(enumerate(joints, columns.start))
        if size == len(labels):
            spans += labelled((f"{path}.{label}" for label in labels), columns.start)
    return Source(name, layout.shape[0], spans, frozenset([name]), joints=positions)


def select(text: str, source: Source) -> Value:
    """The part of `source` that `text` names, which begins with the source's name."""
    known = {source.name: slice(0, source.size)}
    known |= {f"{source.name}.{name}": columns for name, columns in source.parts.items()}
    for name, columns in list(known.items()):
        if columns.stop - columns.start == 7 and columns.start not in source.joints:
            known.setdefault(f"{name}.position", slice(columns.start, columns.start + 3))
            known.setdefault(f"{name}.orientation", slice(columns.start + 3, columns.stop))
    if text in known:
        return Value(text, source, known[text])
    match = re.fullmatch(r"(.*?)\[ *(-?\d{1,9})? *(:)? *(-?\d{1,9})? *\]", text)
    name = match[1] if match else text
    if not match or name not in known:
        raise ConfigError(f"'{name}' is no sensor's field and no signal." + did_you_mean(name, known))
    numbers = range(known[name].start, known[name].stop)
    first, last = (None if index is None else int(index) for index in (match[2], match[4]))
    if match[3]:
        chosen = numbers[first:last]
    else:
        chosen = numbers[first:][:1] if first is not None and last is None else range(0)
    if not chosen or any(abs(index or 0) > len(numbers) for index in (first, last)):
        raise ConfigError(f"'{text}' is out of range: {name} has {len(numbers)} numbers, counted from 0")
    return Value(text, source, slice(chosen.start, chosen.stop))
