"""The loop of a task with a `teleop`, in which a person's action may take the place of the agent's."""

import copy
import logging
import time
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rtrl_ros.core.backend import Backend, Snapshot
from rtrl_ros.core.contract import checked_action, clipped, finite_values
from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.loop import Loop
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.task import Task
from rtrl_ros.core.teleop import TeleopReader
from rtrl_ros.core.terms.cartesian import Cartesian
from rtrl_ros.core.terms.commands import held_value

_log = logging.getLogger("rtrl_ros")
_PATIENCE_S = 3.0


class TakeoverLoop(Loop):
    """The person's action goes the way that the agent's would have, and is the step's `applied_action`."""

    _formed_for_person = _is_persons = False
    _agents_action: Any = None

    def _persons_action(self) -> Any:
        """None while the agent drives."""
        raise NotImplementedError

    def reset(self, seed: int, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._is_persons = False
        return super().reset(seed, options)

    def _form(self, action: Any) -> None:
        persons = None if self._early_end or self._refusal else self._persons_action()
        self._formed_for_person = persons is not None
        if persons is None:
            return super()._form(action)
        if action is not None:  # the Step will hold it
            checked_action(self.task.action_space, action)
        self._agents_action = persons if action is None else copy.copy(action)
        super()._form(persons)

    def _send(self) -> None:
        if self._formed:
            super()._send()
            self._is_persons = self._formed_for_person
            self._asked = self._agents_action if self._is_persons else self._asked

    def _label(self, task: Task, snapshot: Snapshot, sensors: Sensors, is_others: bool) -> dict[str, Any]:
        info = super()._label(task, snapshot, sensors, is_others)
        if self._is_persons and not is_others:
            info["takeover"], info["applied_action"] = True, np.array(self._action, float)
        return info


class TeleopLoop(TakeoverLoop):
    """With the reset option `demonstration`, the person drives alone, from their first move on."""

    def __init__(self, task: Task, backend: Backend, device: TeleopReader) -> None:
        super().__init__(task, backend)
        assert task.config.teleop and isinstance(task.action_space, Box)
        self._device, self._space, self._topic = device, task.action_space, task.config.teleop.topic
        self._controls = task.config.teleop.controls
        self._is_demonstration = False

    def _begin(self, refresh: bool, options: dict[str, Any]) -> Snapshot:
        self._is_demonstration = bool(options.get("demonstration"))
        self._device.read(time.monotonic_ns())  # what was pressed before counts for nothing
        if self._is_demonstration:
            self._wait_for_first_move()
        return super()._begin(refresh, options)

    def _wait_for_first_move(self) -> None:
        self.backend.stop()
        warn_at_s = time.monotonic() + _PATIENCE_S
        while not np.any(self._device.read(time.monotonic_ns(), consume=False)):
            self.backend.wait(lambda snapshot: None)
            if time.monotonic() > warn_at_s and not self._device.has_spoken:
                _log.warning("no message has come on %s yet. Is the device's node running?", self._topic)
                warn_at_s = np.inf

    def _persons_action(self) -> np.ndarray | None:
        values = self._device.read(time.monotonic_ns())
        if values is None and not self._is_demonstration:
            return None
        action, low, high = self._resting_action(), self._space.low.ravel(), self._space.high.ravel()
        driven = () if values is None else zip(self._controls.items(), values, strict=True)
        for (index, control), value in driven:
            if not control.toggle:
                action[index] = control.offset + control.scale * value
            elif value % 2:
                is_high = 2 * action[index] > low[index] + high[index]
                action[index] = low[index] if is_high else high[index]
        return clipped(self._space, action.reshape(self._space.shape))

    def _resting_action(self) -> np.ndarray:
        """The one that moves nothing: velocities are 0, and positions and grippers stay as they are."""
        sensors = self._fresh_sensors()
        command = sensors.applied
        for name, columns in actuator_columns(self._config).items():
            if (stop := self._config.actuators[name].stop) == "zero" or isinstance(stop, list):
                command[columns] = 0.0 if stop == "zero" else stop
            elif not self.moving and (held := held_value(self._scope, name)):
                command[columns] = held.read(sensors.rows)  # a reset's service may have moved the robot
        action = self._scratch_task().applied_action(self._released_action(), command)
        action = np.array(finite_values(action, self._space.shape, "what Task.applied_action gave"), float)
        if self._action_terms and not self._own_actuate:
            for part in self._action_terms.parts:
                if isinstance(part.term, Cartesian):
                    action[part.share] = 0.0  # the way back is only nearly so
        return action

    def _released_action(self) -> np.ndarray:
        """What the controls say when nobody touches them. A Task with no way back answers with this."""
        action = np.zeros(self._space.shape)
        for index, control in self._controls.items():
            is_kept = control.toggle and self._action is not None
            action.flat[index] = np.ravel(self._action)[index] if is_kept else control.offset
        return action


def check_teleop(task: Task) -> None:
    """Raises `ConfigError` unless the controls fit the action."""
    config, space = task.config, task.action_space
    if not (config.teleop and config.teleop.action):
        return
    if not isinstance(space, Box):
        raise config.error(f"needs a Box of actions, but the Task has {space}", "teleop", "action")
    if len(config.teleop.action) != space.low.size:
        message = f"has {len(config.teleop.action)} controls, but the action has {space.low.size} numbers"
        raise config.error(
            f"{message}: {', '.join(task.action_names)}. Mend it, or set `teleop` to null", "teleop", "action"
        )
    for index, control in config.teleop.controls.items():
        if control.toggle and not np.isfinite([space.low.flat[index], space.high.flat[index]]).all():
            raise config.error("needs an action with a low and a high", "teleop", "action", index, "toggle")
