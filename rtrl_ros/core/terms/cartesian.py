"""An action that moves a tool in small steps along the root's axes, for four kinds of driver."""

import math
from collections.abc import Sequence

import numpy as np

from rtrl_ros.config.terms import AXES
from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.terms.action_term import ActionTerm
from rtrl_ros.core.terms.commands import command_kind, commanded_joints
from rtrl_ros.core.terms.equivalents import Equivalents
from rtrl_ros.core.terms.geometry import Vector, displaced, displacement, shrunk, unit
from rtrl_ros.core.terms.inverse_kinematics import InverseKinematics
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.signals import LinkPose
from rtrl_ros.core.terms.values import Value
from rtrl_ros.errors import ConfigError

_TWIST = [f"{part}.{axis}" for part in ("linear", "angular") for axis in "xyz"]
_RETURN_SPEED = (0.05, 0.3)  # m/s and rad/s, at least, back into the box or to a held axis's place
_BRAKING_S = (
    0.2  # a velocity closes a gap in this time or more, so that a driver that lags does not overshoot
)
_LIMIT_MARGIN = 0.005  # of a joint's range, for a driver that takes velocities to brake in
_BOX_TOLERANCE_M = 2e-4


class Cartesian(ActionTerm):
    """A step starts from the last commanded pose, so a lagging or sagging arm loses none of it.

    A driver that takes velocities has no such pose. Its steps start from the measured one.
    """

    takes_velocity = False

    def __init__(self, scope: Scope, name: str, tool: Value, indices: list[int]) -> None:
        config = scope.config
        spec = config.action[name]
        self.actuator, self.indices, self._tool, self._dt = (
            config.actuators[spec.actuator],
            indices,
            tool,
            config.dt,
        )
        self._first_column = actuator_columns(config)[spec.actuator].start
        self.labels = list(spec.step)
        self.low, self.high = [-1.0] * len(spec.step), [1.0] * len(spec.step)
        self._axes = [(AXES.index(axis), step) for axis, step in spec.step.items()]
        self._steps = steps = [spec.step.get(axis, 0.0) for axis in AXES]
        linear, angular = (speed * config.dt for speed in _RETURN_SPEED)
        self._most = [max(*steps[:3], linear)] * 3 + [max(*steps[3:], angular)] * 3
        self._box = list(zip(spec.box.low, spec.box.high, strict=True)) if spec.box else []
        self._lead = spec.lead or max(3.0, 0.3 / config.dt)
        self._held_pose: Vector = ()
        self._sent_at_rest: list[float] | None = None
        self._commands = 0

    def restart(self, sensors: Sensors) -> None:
        self._held_pose, self._sent_at_rest = self._measured(sensors), self._sent(sensors)
        self._commands = 0

    def command(self, action: np.ndarray, sensors: Sensors) -> Sequence[float]:
        self._commands += 1
        start, gain = self._start(sensors), self._gain(sensors)
        errors = displacement(start, self._held_pose)
        errors = [0.0 if step else error for error, step in zip(errors, self._steps, strict=True)]
        self._held_pose = displaced(start, errors)  # it follows the tool along the axes that are not held
        move = [gain * error for error in errors]
        ahead = displacement(self._measured(sensors), start)
        for (axis, step), amount in zip(self._axes, action.tolist(), strict=True):
            lead = self._lead * step  # a blocked tool is pressed no harder, but is not pulled back either
            move[axis] = _clip(amount * step, min(0.0, -lead - ahead[axis]), max(0.0, lead - ahead[axis]))
        for axis, (low, high) in enumerate(self._box):
            move[axis] = _clip(move[axis], gain * (low - start[axis]), gain * (high - start[axis]))
        move = [_clip(amount, -most, most) for amount, most in zip(move, self._most, strict=True)]
        return self._command(start, move, sensors)

    def action_for(self, command: np.ndarray, sensors: Sensors) -> list[float]:
        move = self._move(self._start(sensors), command, sensors)
        return [move[axis] / step for axis, step in self._axes]

    def _measured(self, sensors: Sensors) -> Vector:
        pose = sensors.rows.numbers(self._tool)
        return *pose[:3], *unit(pose[3:])

    def _sent(self, sensors: Sensors) -> list[float]:
        return [sensors.applied_values[self._first_column + index] for index in self.indices]

    def _last_command(self, sensors: Sensors) -> list[float] | None:
        """None if there was none since the robot was at rest, when somebody may have moved it."""
        sent = self._sent(sensors)
        return None if self.takes_velocity or (self._commands < 2 and sent == self._sent_at_rest) else sent

    def _gain(self, sensors: Sensors) -> float:
        """The share of a gap that one step may close."""
        if not self.takes_velocity:
            return 1.0
        braking_s = max(_BRAKING_S, 2 * self._dt)
        if rates := self.actuator.max_rate:
            speeds = zip(self.indices, self._sent(sensors), strict=True)
            braking_s += max(abs(speed) / rates[index] for index, speed in speeds)
        return self._dt / braking_s

    def _within_limits(self, velocities: np.ndarray, sensors: Sensors) -> np.ndarray:
        """All are slowed alike. The actuator would clip each by itself, and so bend the tool's path."""
        low, high = (np.take(limit, self.indices) for limit in (self.actuator.low, self.actuator.high))
        velocities = shrunk(velocities, np.where(velocities < 0, -low, high))
        if not self.actuator.max_rate:
            return velocities
        sent = np.array(self._sent(sensors))
        return sent + shrunk(velocities - sent, np.take(self.actuator.max_rate, self.indices) * self._dt)

    def _start(self, sensors: Sensors) -> Vector:
        return self._measured(sensors)

    def _command(self, start: Vector, move: list[float], sensors: Sensors) -> Sequence[float]:
        raise NotImplementedError

    def _move(self, start: Vector, command: np.ndarray, sensors: Sensors) -> Sequence[float]:
        """The inverse of `_command`."""
        raise NotImplementedError


class ToPose(Cartesian):
    """The driver takes a pose, or only its position."""

    def __init__(self, scope: Scope, name: str, tool: Value, indices: list[int]) -> None:
        super().__init__(scope, name, tool, indices)
        if len(indices) != 7 and (len(indices) != 3 or any(self._steps[3:])):
            raise ConfigError(f"a pose needs 7 values, or 3 if no step turns it, but this has {len(indices)}")

    def _start(self, sensors: Sensors) -> Vector:
        measured, sent = self._measured(sensors), self._last_command(sensors)
        return (*sent[:3], *unit(sent[3:] or measured[3:])) if sent else measured

    def _command(self, start: Vector, move: list[float], sensors: Sensors) -> Sequence[float]:
        return displaced(start, move)[: len(self.indices)]

    def _move(self, start: Vector, command: np.ndarray, sensors: Sensors) -> Sequence[float]:
        return displacement(start, [*command.tolist(), *start[len(command) :]])


class ToTwist(Cartesian):
    takes_velocity = True

    def __init__(self, scope: Scope, name: str, tool: Value, indices: list[int]) -> None:
        super().__init__(scope, name, tool, indices)
        fields = [f"{field}.".removeprefix("twist.") for field in self.actuator.fields]
        order = [axis for field in fields for axis, it in enumerate(_TWIST) if f"{it}.".startswith(field)]
        self._order = order or list(range(6))
        if len(self._order) != len(indices):
            raise ConfigError(f"a twist needs fields out of {', '.join(_TWIST)}")
        for axis, _ in self._axes:
            if axis not in self._order:
                raise ConfigError(f"a step in {AXES[axis]} needs the field {_TWIST[axis]}")

    def _command(self, start: Vector, move: list[float], sensors: Sensors) -> Sequence[float]:
        return self._within_limits(np.take(move, self._order) / self._dt, sensors).tolist()

    def _move(self, start: Vector, command: np.ndarray, sensors: Sensors) -> Sequence[float]:
        move = np.zeros(6)
        move[self._order] = command * self._dt
        return move.tolist()


class _ToJoints(Cartesian):
    """Joints of the chain that the actuator does not command stay as they are measured."""

    def __init__(self, scope: Scope, name: str, tool: Value, indices: list[int]) -> None:
        link = scope.signals.get(tool.source.name, (None,))[0]
        if not isinstance(link, LinkPose):
            raise ConfigError(
                f"takes joint commands, so '{tool.text}' must be a signal with `link` and `joints`"
            )
        self._link, self._chain, actuator = link, link.chain, scope.config.action[name].actuator
        names, size = [joint.name for joint in link.chain.joints], len(scope.config.actuators[actuator].low)
        measured = link.joints.joints if any(link.joints.joints) else names
        joints = commanded_joints(scope, actuator) or (measured if len(measured) == size else [])
        if not (indices := [index for index in indices if joints and joints[index] in names]):
            raise ConfigError(f"'{actuator}' needs `joints`, with one value for each of {', '.join(names)}")
        super().__init__(scope, name, tool, indices)
        self._moved = np.array([names.index(joints[index]) for index in indices])
        self._unmoved = np.setdiff1d(range(len(names)), self._moved)
        self._low = np.array([joint.low for joint in link.chain.joints])
        self._high = np.array([joint.high for joint in link.chain.joints])
        self._solver = InverseKinematics(link.chain, len(indices))
        # Away from a singularity, no step needs more of a joint than this.
        ample = 10 * math.hypot(*self._most[:3]) / link.chain.reach_m + 2 * math.hypot(*self._steps[3:])
        self._most_change = np.array([min(joint.max_speed * self._dt, ample) for joint in link.chain.joints])

    def _positions(self, sensors: Sensors) -> np.ndarray:
        """Where a step starts."""
        positions = self._link.joints.read(sensors.rows)[self._link.order]
        if sent := self._last_command(sensors):
            positions[self._moved] = sent
        return positions

    def _start(self, sensors: Sensors) -> Vector:
        return self._chain.pose(self._positions(sensors).tolist())

    def _change(self, positions: np.ndarray, start: Vector, move: list[float], gain: float) -> np.ndarray:
        least = np.minimum(self._low - positions, 0.0) * gain
        most = np.maximum(self._high - positions, 0.0) * gain
        least[self._unmoved] = most[self._unmoved] = 0.0
        change = self._solver.change(positions, displaced(start, move), least, most, self._most_change)
        if not self._box:
            return change
        # A target that cannot be reached may leave the tool somewhere else, and that must be in the box too.
        allowed = max(self._outside(start), _BOX_TOLERANCE_M)
        for share in (1.0, 0.5, 0.25):
            if self._outside(self._chain.pose((positions + share * change).tolist())) <= allowed:
                return share * change
        return 0.0 * change

    def _outside(self, pose: Vector) -> float:
        return math.hypot(*(pose[axis] - _clip(pose[axis], *sides) for axis, sides in enumerate(self._box)))


class ToJointPositions(_ToJoints):
    def __init__(self, scope: Scope, name: str, tool: Value, indices: list[int]) -> None:
        super().__init__(scope, name, tool, indices)
        spec, endless = self.actuator, Equivalents(scope, scope.config.action[name].actuator).endless
        for joint, index in zip(self._moved, self.indices, strict=True):
            if index not in endless:
                self._low[joint] = max(self._low[joint], spec.low[index])
                self._high[joint] = min(self._high[joint], spec.high[index])
            if spec.max_rate:
                self._most_change[joint] = min(self._most_change[joint], spec.max_rate[index] * self._dt)

    def _command(self, start: Vector, move: list[float], sensors: Sensors) -> Sequence[float]:
        positions = self._positions(sensors)
        return (positions + self._change(positions, start, move, 1.0))[self._moved].tolist()

    def _move(self, start: Vector, command: np.ndarray, sensors: Sensors) -> Sequence[float]:
        positions = self._positions(sensors)
        positions[self._moved] = command
        return displacement(start, self._chain.pose(positions.tolist()))


class ToJointVelocities(_ToJoints):
    takes_velocity = True

    def __init__(self, scope: Scope, name: str, tool: Value, indices: list[int]) -> None:
        super().__init__(scope, name, tool, indices)
        margin = _LIMIT_MARGIN * np.minimum(self._high - self._low, math.tau)
        self._low, self._high = self._low + margin, self._high - margin

    def _command(self, start: Vector, move: list[float], sensors: Sensors) -> Sequence[float]:
        change = self._change(self._positions(sensors), start, move, self._gain(sensors))
        return self._within_limits(change[self._moved] / self._dt, sensors).tolist()

    def _move(self, start: Vector, command: np.ndarray, sensors: Sensors) -> Sequence[float]:
        positions = self._positions(sensors)
        positions[self._moved] += command * self._dt
        return displacement(start, self._chain.pose(positions.tolist()))


def make_cartesian(scope: Scope, name: str, indices: list[int]) -> tuple[Cartesian, list[int]]:
    """The term, and those of the actuator's `indices` that it takes."""
    config, spec = scope.config, scope.config.action[name]
    tool = scope.value(spec.cartesian or "", "action", name, "cartesian")
    with config.blame("action", name, "cartesian"):
        tool.expect("a pose of 7 numbers", 7)
    kinds = {"position": ToJointPositions, "velocity": ToJointVelocities, "pose": ToPose, "twist": ToTwist}
    with config.blame("action", name, "actuator"):
        if (kind := command_kind(config, spec.actuator)) not in kinds:
            raise ConfigError(
                f"'{spec.actuator}' seems to take efforts. If it does not, say so with `command`"
            )
        term = kinds[kind](scope, name, tool, indices)
    return term, term.indices


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
