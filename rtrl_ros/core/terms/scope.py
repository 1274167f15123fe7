"""All the values that a task file can name, and the signals' numbers for given samples."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.config.terms import SignalConfig, Term
from rtrl_ros.core.layout import Layout
from rtrl_ros.core.terms import signals
from rtrl_ros.core.terms.signals import Signal
from rtrl_ros.core.terms.values import (
    FEW_NUMBERS,
    LAST_ACTION,
    Source,
    Value,
    labelled,
    select,
    sensor_source,
)
from rtrl_ros.errors import ConfigError, did_you_mean
from rtrl_ros.vision import Camera

_MOST_NESTED = 32
_T = TypeVar("_T")


class Scope:
    """It needs no Task, so the communicators can have one. A signal is checked when it is first named.

    `action_names` is asked only if `last_action` is named.
    """

    def __init__(
        self,
        config: TaskConfig,
        layouts: Mapping[str, Layout],
        action_names: Callable[[], Sequence[str]] = lambda: (),
    ) -> None:
        self.config, self._layouts, self._action_names = config, layouts, action_names
        self.sources = {name: sensor_source(config, name, layout) for name, layout in layouts.items()}
        self.signals: dict[str, tuple[Signal, list[Value]]] = {}
        """Each with its inputs."""
        self.constants: dict[str, Sequence[float]] = {}
        self._unfinished: list[str] = []

    def value(self, text: str | list[float], *keys: str | int, images: bool = False) -> Value:
        """Raises a `ConfigError` that blames `keys`."""
        if isinstance(text, list):
            self._add(str(text), constant := signals.Constant(text), [])
            self.constants[str(text)] = constant.formula()
            return Value(str(text), self.sources[str(text)], slice(0, len(text)))
        names = [*self.config.sensors, *self.config.signals, LAST_ACTION]
        owners = [name for name in names if text == name or text.startswith((f"{name}.", f"{name}["))]
        if not owners:
            names += [f"{name}.{part}" for name, source in self.sources.items() for part in source.parts]
            message = f"'{text}' is no sensor's field and no signal." + did_you_mean(text, names)
            raise self.config.error(message, *keys)
        source = self._source(max(owners, key=len), keys)
        if source.is_image and not (images and text == source.name):
            raise self.config.error(f"'{source.name}' is a camera, and numbers are needed here", *keys)
        with self.config.blame(*keys):
            return select(text, source)

    def check_signals(self) -> None:
        for name in self.config.signals:
            self._source(name, ("signals", name))

    def draw(self, seed: int) -> dict[str, np.ndarray]:
        """An episode's random signals. Each has a stream of its own, so adding one changes no other."""
        return {
            name: signal.draw(np.random.default_rng([seed, 2, *name.encode()]))
            for name, (signal, _) in self.signals.items()
            if isinstance(signal, signals.Random)
        }

    def rows(self, samples: Mapping[str, Any]) -> "Rows":
        """From a sample of each sensor that is needed. `value.read(rows)` then gives a value's numbers."""
        return Rows(self, {name: np.asarray(sample, float) for name, sample in samples.items()}, {})

    def _source(self, name: str, keys: Sequence[str | int]) -> Source:
        if name in self.sources:
            return self.sources[name]
        if name in self._unfinished:
            cycle = " → ".join([*self._unfinished[self._unfinished.index(name) :], name])
            raise self.config.error(f"the signals form a cycle: {cycle}", *keys)
        if len(self._unfinished) >= _MOST_NESTED:
            raise self.config.error(f"signals may build on each other at most {_MOST_NESTED} deep", *keys)
        self._unfinished.append(name)
        try:
            if name == LAST_ACTION:
                if not (labels := self._action_names()):
                    raise self.config.error("last_action cannot be used here", *keys)
                self.sources[name] = Source(name, len(labels), labelled(labels), needs_episode=True)
            else:
                self._add(name, *self._make_signal(name, self.config.signals[name]))
        finally:
            self._unfinished.pop()
        return self.sources[name]

    def _add(self, name: str, signal: Signal, inputs: list[Value]) -> None:
        self.signals[name] = signal, inputs
        is_small = all(it.size <= FEW_NUMBERS for it in inputs)
        self.sources[name] = Source(
            name,
            signal.size,
            labelled(signal.labels),
            frozenset(sensor for value in inputs for sensor in value.source.sensors),
            isinstance(signal, signals.Random) or any(value.source.needs_episode for value in inputs),
            runs_own_code=type(signal).__module__ != signals.__name__
            or any(value.source.runs_own_code for value in inputs),
            formula=signal.formula if isinstance(signal, signals.Formula) and is_small else None,
            reduction=signal.compute if isinstance(signal, signals.Min | signals.Norm) else None,
            inputs=inputs,
        )

    def _make_signal(self, name: str, spec: SignalConfig) -> tuple[Signal, list[Value]]:
        config, kind, where = self.config, spec.kind, ("signals", name)
        if spec.random:
            return signals.Random(spec.random.low, spec.random.high), []
        if spec.detector:
            with config.blame(*where, "detector"):
                detected = signals.Detected(Path(spec.detector), cameras_of(config, self._layouts))
            return detected, [self.value(name, *where, images=True) for name in detected.cameras]
        if spec.code:
            inputs = [self.value(it, *where, "inputs", i, images=True) for i, it in enumerate(spec.inputs)]
            signal = own_term(config, spec, Signal, where)
            if signal.labels:
                signal.size = len(signal.labels)
            return signal, inputs
        if spec.link and spec.joints:
            with config.blame(*where, "link"):
                chain = signals.chain_to(spec.link, config.description)
            joints = self.value(spec.joints, *where, "joints")
            with config.blame(*where, "joints"):
                return signals.LinkPose(chain, joints), [joints]

        operands = getattr(spec, kind)
        inputs = [self.value(it, *where, kind) for it in (operands if kind in _PAIRS else [operands])]
        if spec.frame:
            inputs.append(self.value(spec.frame, *where, "in"))
        makers: dict[str, Callable[..., Signal]] = {
            "of": signals.Relative,
            "difference": lambda a, b: signals.Difference(a, b, config.continuous_joints),
            "norm": lambda _: signals.Norm(),
            "min": lambda _: signals.Min(),
            "gravity": signals.Gravity,
            "angle": signals.Angle,
        }
        with config.blame(*where, kind):
            return makers[kind](*inputs), inputs


_PAIRS = ("difference", "angle")


def cameras_of(config: TaskConfig, layouts: Mapping[str, Layout]) -> dict[str, Camera]:
    return {
        name: Camera(tuple(layout.shape), layout.dtype != "uint8", tuple(config.sensors[name].crop or ()))
        for name, layout in layouts.items()
        if layout.is_image
    }


class Rows(dict[str, np.ndarray]):
    """The numbers of each source at one instant. Those that are not `known` are found when first read."""

    __slots__ = ("_plain", "_scope", "_sensors")

    def __init__(self, scope: Scope, known: Mapping[str, np.ndarray], sensors: Mapping[str, Any]) -> None:
        self.update(known)
        self._scope, self._sensors, self._plain = scope, sensors, scope.constants.copy()

    def numbers(self, value: Value) -> Sequence[float]:
        """`value.read(self)` as plain numbers."""
        source, plain = value.source, self._plain
        if (name := source.name) in plain:
            return plain[name][value.columns]
        if source.formula:
            numbers = source.formula(*map(self.numbers, source.inputs))
        elif source.size > FEW_NUMBERS:
            return self[name][value.columns].tolist()
        elif source.reduction:
            numbers = source.reduction(source.inputs[0].read(self))
        else:
            numbers = (self._sensors[name].window[-1] if name in self._sensors else self[name]).tolist()
        plain[name] = numbers
        return numbers[value.columns]

    def __missing__(self, name: str) -> np.ndarray:
        if name in self._sensors:
            row = self._sensors[name].window[-1]
        elif (source := self._scope.sources[name]).formula:
            row = np.array(self.numbers(source.whole), float)
        else:
            signal, inputs = self._scope.signals[name]
            row = computed(name, signal, [value.read(self) for value in inputs])
        self[name] = row
        return row


def computed(name: str, signal: Signal, inputs: Sequence[np.ndarray]) -> np.ndarray:
    row = np.array(signal.compute(*inputs), float, ndmin=1)
    if row.shape != (signal.size,):
        raise ConfigError(f"signal '{name}' gave shape {row.shape}, but its class has size = {signal.size}")
    return row


def own_term(config: TaskConfig, spec: Term, base: type[_T], where: Sequence[str], **attributes: Any) -> _T:
    """An instance of the user's class, which has `attributes` before its `__init__` runs."""
    with config.blame(*where, "class"):
        cls: Any = load_code(spec.code or "")
        if not (isinstance(cls, type) and issubclass(cls, base)):
            raise ConfigError(f"'{spec.code}' is no subclass of rtrl_ros.{base.__name__}")
    term = cls.__new__(cls)
    vars(term).update(attributes)
    try:
        term.__init__(**spec.options)  # type: ignore[misc]
    except (TypeError, ValueError) as error:
        raise config.error(f"{cls.__name__} refuses them: {error}", *where, "options") from error
    return term
