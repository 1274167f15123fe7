"""The action of a task file: its terms side by side, each with its share of the actuators' values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtrl_ros.config.terms import ActionConfig
from rtrl_ros.core.contract import finite_values
from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.action_term import ActionTerm, Scaled
from rtrl_ros.core.terms.cartesian import make_cartesian
from rtrl_ros.core.terms.commands import command_kind, commanded_joints, held_value, value_names
from rtrl_ros.core.terms.scope import Scope, own_term
from rtrl_ros.core.terms.values import Value, numbered, one_each
from rtrl_ros.errors import did_you_mean


class _Part(NamedTuple):
    term: ActionTerm
    share: slice
    """Of the action."""
    columns: np.ndarray
    """Of all actuators' values."""
    own: str
    """The name, if it is the user's class, whose answers are checked."""


class Action:
    def __init__(self, scope: Scope) -> None:
        self._scope, config = scope, scope.config
        self._columns = actuator_columns(config)
        self._free = {name: list(range(len(spec.low))) for name, spec in config.actuators.items()}
        choosers_first = sorted(config.action.items(), key=lambda it: not (it[1].cartesian or it[1].joints))
        made = {name: self._make(name, spec) for name, spec in choosers_first}

        self.names: list[str] = []
        self.parts: list[_Part] = []
        for name, spec in config.action.items():
            term, indices = made[name]
            share = slice(len(self.names), len(self.names) + len(term.low))
            columns = np.array(indices) + self._columns[spec.actuator].start
            self.parts.append(_Part(term, share, columns, name if spec.code else ""))
            self.names += [f"{name}.{label}" for label in term.labels] or numbered(name, len(term.low))
        self.low = np.concatenate([part.term.low for part in self.parts], dtype=float)
        self.high = np.concatenate([part.term.high for part in self.parts], dtype=float)

        self._idle = np.full(config.command_size, np.nan)  # NaN stands for an actuator's stop
        self._held: list[tuple[int, Value, int]] = []
        for name, free in self._free.items():
            if 0 < len(free) < len(config.actuators[name].low):
                self._fill_in(name, free)

    def restart(self, sensors: Sensors) -> None:
        for column, measured, index in self._held:
            self._idle[column] = measured.read(sensors.rows)[index]
        for part in self.parts:
            part.term.restart(sensors)

    def command(self, action: np.ndarray, sensors: Sensors) -> np.ndarray:
        """All actuators' values, in file order."""
        values = self._idle.copy()
        for term, share, columns, own in self.parts:
            command = term.command(action[share], sensors)
            values[columns] = _checked(command, len(columns), own, "command") if own else command
        return values

    def action_for(self, applied: np.ndarray, sensors: Sensors) -> np.ndarray:
        action = np.empty(len(self.low))
        for term, share, columns, own in self.parts:
            part = term.action_for(applied[columns], sensors)
            action[share] = _checked(part, len(term.low), own, "action_for") if own else part
        return self.clipped(action)

    def clipped(self, action: ArrayLike) -> np.ndarray:
        return np.minimum(np.maximum(action, self.low), self.high)

    def _make(self, name: str, spec: ActionConfig) -> tuple[ActionTerm, list[int]]:
        """The term, and which of its actuator's values it gives."""
        scope, config, where = self._scope, self._scope.config, ("action", name)
        actuator, free = config.actuators[spec.actuator], self._free[spec.actuator]
        joints = commanded_joints(scope, spec.actuator)
        for joint in spec.joints:
            if joint not in joints:
                hint = did_you_mean(joint, joints) or " List its `joints`."
                raise config.error(
                    f"actuator '{spec.actuator}' has no joint '{joint}'.{hint}", *where, "joints"
                )
        indices = [joints.index(joint) for joint in spec.joints] or list(free)
        if not indices or not set(indices) <= set(free):
            raise config.error(f"another term commands '{spec.actuator}' already", *where, "actuator")

        term: ActionTerm
        if spec.cartesian:
            term, indices = make_cartesian(scope, name, indices)
        elif spec.code:
            term = own_term(config, spec, ActionTerm, where, actuator=actuator)
            if problem := _problem_with(term):
                raise config.error(problem, *where, "class")
        else:
            numbers = [[actuator.low[i] for i in indices], [actuator.high[i] for i in indices]]
            for key in ("offset", "scale"):
                with config.blame(*where, key):
                    numbers.append(one_each(getattr(spec, key), len(indices), "this term"))
            term, names = Scaled(*numbers), value_names(scope, spec.actuator, "")
            if len(indices) > 1 and names[0].startswith("."):
                term.labels = [names[index][1:] for index in indices]
        self._free[spec.actuator] = [index for index in free if index not in indices]
        return term, indices

    def _fill_in(self, name: str, free: list[int]) -> None:
        """Values that no term gives, of an actuator that is commanded, stay at rest."""
        config, measured = self._scope.config, held_value(self._scope, name)
        stop, start = config.actuators[name].stop, self._columns[name].start
        for index in free:
            if measured:
                self._held.append((start + index, measured, index))
            elif command_kind(config, name) == "position":
                message = f"no term commands {value_names(self._scope, name, name)[index]}: add one"
                raise config.error(f"{message}, or give '{name}' a stop of {{hold: …}}", "action")
            else:
                self._idle[start + index] = stop[index] if isinstance(stop, list) else 0.0


def _problem_with(term: ActionTerm) -> str:
    for method in ("command", "action_for"):
        if getattr(type(term), method) is getattr(ActionTerm, method):
            return f"an action term needs the method `{method}`"
    low, high = (np.asarray(getattr(term, key, ()), float) for key in ("low", "high"))
    if low.ndim != 1 or not low.size or low.shape != high.shape or not (low <= high).all():
        return "an action term needs `low` and `high`: two lists of the same length, with low ≤ high"
    return "it needs one of `labels` for each number" if len(term.labels) not in (0, low.size) else ""


def _checked(numbers: object, size: int, name: str, method: str) -> list[float]:
    return finite_values(
        np.ravel(np.asarray(numbers)), (size,), f"what `{method}` of action term '{name}' gave"
    )
