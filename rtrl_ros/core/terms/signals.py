"""The kinds of signal. Each is made from the values that it reads, and then computes from their numbers."""

import math
from collections.abc import Mapping, Sequence
from operator import sub
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtrl_ros import vision
from rtrl_ros.config.urdf import Urdf
from rtrl_ros.core.terms.geometry import Vector, inverse, multiply, short_way, unit
from rtrl_ros.core.terms.kinematics import Chain
from rtrl_ros.core.terms.values import POINT, POSE, Value
from rtrl_ros.errors import ConfigError, did_you_mean


class Signal:
    """Subclass it for a signal of your own. `__init__` gets the task file's `options` as keywords.

    `compute` must depend on its arguments alone: it runs on any sample, and in more than one process.
    """

    size = 1
    """How many numbers `compute` gives."""
    labels: Sequence[str] = ()
    """A name for each of them, if they have any."""
    vectorized = False
    """`compute` also takes many samples at once, one in each column, and answers in the same way."""

    def compute(self, *inputs: Any) -> ArrayLike:
        """The signal, from an array for each of its `inputs`."""
        raise NotImplementedError


class Formula(Signal):
    """A signal in plain arithmetic, which works on numbers, and on arrays with an entry for each sample."""

    vectorized = True

    def formula(self, *inputs: Any) -> Vector:
        raise NotImplementedError

    def compute(self, *inputs: Any) -> ArrayLike:
        return self.formula(*[array.tolist() if array.ndim == 1 else list(array) for array in inputs])


class LinkPose(Formula):
    size, labels = 7, POSE

    def __init__(self, chain: Chain, joints: Value) -> None:
        self.chain, self.joints = chain, joints
        needed, given = [joint.name for joint in chain.joints], joints.joints
        if not any(given):
            if joints.size != len(needed) or "velocit" in joints.text or "effort" in joints.text:
                raise ConfigError(
                    f"needs the positions of {', '.join(needed)}, and {joints.text} is not that"
                )
            given = needed
        for name in needed:
            if name not in given:
                hint = did_you_mean(name, given).replace("Did you mean", "Is it misspelt as")
                raise ConfigError(f"the link is moved by joint '{name}', which {joints.text} lacks.{hint}")
        self.order = [given.index(name) for name in needed]

    def formula(self, joints: Vector) -> Vector:
        return self.chain.pose([joints[index] for index in self.order])

    def compute(self, joints: np.ndarray) -> ArrayLike:
        return self.formula(joints.tolist()) if joints.ndim == 1 else self.chain.poses(joints[self.order])


class Relative(Formula):
    """A point of two numbers lies at the frame's own height."""

    def __init__(self, of: Value, frame: Value) -> None:
        of.expect("a point of 2 or 3 numbers, or a pose of 7", 2, 3, 7)
        frame.expect("a pose of 7 numbers in `in`", 7)
        self.size, self.labels = of.size, POSE if of.size == 7 else POINT[: of.size]

    def formula(self, it: Vector, frame: Vector) -> Vector:
        """It has `rotate(inverse(unit(orientation)), way)` written out, which halves its time."""
        size, (fx, fy, fz, x, y, z, w) = self.size, frame
        px, py, pz = it[0] - fx, it[1] - fy, it[2] - fz if size > 2 else 0.0
        square = x * x + y * y + z * z + w * w
        two = 2.0 / (square + (square == 0.0))
        tx, ty, tz = two * (y * pz - z * py), two * (z * px - x * pz), two * (x * py - y * px)
        point = px - w * tx + y * tz - z * ty, py - w * ty + z * tx - x * tz, pz - w * tz + x * ty - y * tx
        return (*point, *multiply(inverse(unit(frame[3:])), unit(it[3:]))) if size == 7 else point[:size]


class Difference(Formula):
    def __init__(self, first: Value, second: Value, continuous: frozenset[str]) -> None:
        if first.size != second.size and 1 not in (first.size, second.size):
            raise ConfigError(f"{first.text} has {first.size} numbers, but {second.text} has {second.size}")
        self.size = max(first.size, second.size)
        whole = [value for value in (first, second) if value.size == self.size]
        named = [value.joints for value in whole if all(value.joints)]
        if len(named) == 2 and named[0] != named[1] and sorted(named[0]) == sorted(named[1]):
            raise ConfigError(f"{first.text} and {second.text} list their joints in different orders")
        self._wrapped = sorted(
            {i for it in whole for i, joint in enumerate(it.joints) if joint in continuous}
        )
        for value in whole:
            labels = [name.rpartition(".")[2] for name in value.names]
            if self.size > 1 and len(set(labels)) == self.size and "[" not in labels[0]:
                self.labels = labels

    def formula(self, first: Any, second: Any) -> Vector:
        if len(first) != len(second):  # one number stands for all
            first, second = first * (self.size // len(first)), second * (self.size // len(second))
        difference = list(map(sub, first, second))
        for index in self._wrapped:
            difference[index] = short_way(difference[index])
        return difference

    def compute(self, first: np.ndarray, second: np.ndarray) -> ArrayLike:
        difference = first - second
        if self._wrapped:
            difference[self._wrapped] = short_way(difference[self._wrapped])
        return difference


class Norm(Formula):
    def formula(self, value: Vector) -> Vector:
        return (math.hypot(*value),)

    def compute(self, value: np.ndarray) -> ArrayLike:
        return (math.sqrt(value.dot(value)) if value.ndim == 1 else np.sqrt((value * value).sum(axis=0)),)


class Min(Formula):
    def formula(self, value: Vector) -> Vector:
        return (min(value),)

    def compute(self, value: np.ndarray) -> ArrayLike:
        return (value.item(value.argmin()) if value.ndim == 1 else value.min(axis=0),)  # argmin is quicker


class Gravity(Formula):
    size, labels = 3, POINT

    def __init__(self, orientation: Value) -> None:
        orientation.expect("a quaternion of 4 numbers, or a pose of 7", 4, 7)

    def formula(self, orientation: Vector) -> Vector:
        x, y, z, w = orientation[-4:]
        square = x * x + y * y + z * z + w * w
        two = 2.0 / (square + (square == 0.0))
        return two * (w * y - x * z), -two * (w * x + y * z), two * (x * x + y * y) - 1.0


class Angle(Formula):
    def __init__(self, *orientations: Value) -> None:
        for orientation in orientations:
            orientation.expect("quaternions of 4 numbers, or poses of 7", 4, 7)

    def formula(self, first: Vector, second: Vector) -> Vector:
        x, y, z, w = multiply(inverse(unit(first[-4:])), unit(second[-4:]))
        atan2: Any = math.atan2 if type(w) is float else np.arctan2
        return (2 * atan2((x * x + y * y + z * z) ** 0.5, abs(w)),)


class Constant(Formula):
    def __init__(self, numbers: Sequence[float]) -> None:
        self.size, self._numbers = len(numbers), tuple(map(float, numbers))

    def formula(self) -> Vector:
        return self._numbers


class Random(Signal):
    """It is not computed: the reset draws it."""

    def __init__(self, low: Sequence[float], high: Sequence[float]) -> None:
        self.size, self._low, self._high = len(low), low, high

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(self._low, self._high)


class Detected(Signal):
    """The probability of success, from the latest frame of each of the detector's cameras."""

    def __init__(self, folder: Path, cameras: Mapping[str, vision.Camera]) -> None:
        try:
            vision.require_libraries()
            from rtrl_ros.vision.detector import load_detector

            self._detector = load_detector(folder)
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self.cameras = list(self._detector.cameras)
        for name, known in self._detector.cameras.items():
            if name not in cameras:
                raise ConfigError(f"needs the camera '{name}'." + did_you_mean(name, cameras))
            if cameras[name] != known:
                raise ConfigError(
                    f"was trained on camera '{name}' with {known}, but here it has {cameras[name]}. "
                    "Train it again, with --task this file"
                )

    def compute(self, *frames: np.ndarray) -> ArrayLike:
        return self._detector.probability(frames)


def chain_to(link: str, urdf: Urdf | None) -> Chain:
    if urdf is None:
        raise ConfigError("needs the robot's description: add `urdf: FILE` at the top level")
    if not (chain := Chain(urdf, link)).joints:
        raise ConfigError(f"no joint moves '{link}': write its pose as a list of numbers where it is used")
    return chain
