"""What a user subclasses to say what the robot should do."""

import copy
import math
from collections import deque
from collections.abc import Generator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.code import load_code
from rtrl_ros.core.contract import clipped
from rtrl_ros.core.layout import Layout, actuator_columns
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.step_spaces import stored_size
from rtrl_ros.core.terms.commands import value_names
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.core.terms.terms import Terms
from rtrl_ros.core.terms.values import numbered
from rtrl_ros.errors import ConfigError

Packets = Mapping[str, ArrayLike]
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class StepResult(NamedTuple):
    """What `step` returns."""

    observation: Any
    reward: Any
    terminated: Any
    truncated: bool
    info: dict[str, Any]


class Task:
    """Sensor windows in, observations and rewards out; actions in, packets out.

    Every method and both spaces have a default that comes from the task file. Set a space as a class
    attribute, a property, or in `__init__`, which takes no arguments and may read `self.config`.

    A Task that takes its randomness from `rng` and its time from `sensors.time` gives the same results
    live, in lock-step and on a bag.
    """

    config: TaskConfig
    layouts: Mapping[str, Layout]
    sensors_before: Sensors
    """The sensors at the start of the step in progress: those that `actuate` is given."""

    def reset(
        self, sensors: Sensors, rng: np.random.Generator, options: dict[str, Any]
    ) -> Generator[Packets, Sensors, None] | None:
        """Begin an episode. To drive the robot, write `sensors = yield {actuator: packet}` for each step.

        Actuators that are left out get their stop command.
        """
        return None

    def observe(self, sensors: Sensors) -> Any:
        """The observation: a new array, or a dict of them."""
        state = self._file_terms.observation.read(sensors)
        if not self._cameras:
            return state
        observation = {"state": state} if state.size else {}
        for name in self._cameras:
            observation[name] = sensors[name].stacked
        return observation

    def evaluate(self, sensors: Sensors) -> tuple[Any, Any]:
        """The reward, and whether the task has ended. Either may be a vector; any end ends the episode."""
        return self._file_terms.reward(sensors), False

    def actuate(self, action: Any, sensors: Sensors) -> Packets:
        """The values for each actuator, in its own units. Limits are applied afterwards."""
        if self._file_terms.action:
            values = self._file_terms.action.command(np.asarray(action), sensors)
            return {
                name: values[it] for name, it in self._actuators.items() if not np.isnan(values[it.start])
            }
        return {name: action[columns] for name, columns in self._actuators.items()}

    def applied_action(self, action: Any, applied: np.ndarray) -> Any:
        """The action that would have sent `applied`: the inverse of `actuate`, for learners.

        A Task with its own `actuate` should override it. Otherwise its asked `action` is reported,
        clipped to the action space, and a step that a person took over has no known action.
        """
        if type(self).actuate is Task.actuate:
            if endless := self._file_terms.endless_columns:
                applied = applied.copy()
                for column, low, high in endless:
                    if not low <= applied[column] <= high:
                        applied[column] = low + (applied[column] - low) % math.tau
            terms = self._file_terms.action
            return terms.action_for(applied, self.sensors_before) if terms else applied
        space = self.action_space
        return clipped(space, action) if isinstance(space, spaces.Box) else action

    @cached_property
    def has_way_back(self) -> bool:
        """Whether a person's commands can be told as actions of this Task."""
        cls = type(self)
        return cls.actuate is Task.actuate or cls.applied_action is not Task.applied_action

    def render(self, sensors: Sensors) -> np.ndarray | None:
        """An RGB picture of the robot as `sensors` show it. By default, the first colour camera's."""
        for name in self._cameras:
            if self.layouts[name].shape[2] == 3:
                return sensors[name].values.copy()
        return None

    def close(self) -> None:
        """Free what the Task holds, such as a renderer."""

    @cached_property
    def observation_space(self) -> Space:
        windows = {name: sensor.window for name, sensor in self.config.sensors.items()}
        size = self._file_terms.observation.size
        state = spaces.Box(-_FLOAT32_MAX, _FLOAT32_MAX, (size,), np.float32)
        if not self._cameras:
            return state
        if "state" in self._cameras:
            raise self.config.error("'state' names the other sensors' values: rename it", "sensors", "state")
        entries: dict[str, Space] = {"state": state} if size else {}
        for name in self._cameras:
            (height, width, channels), dtype = self.layouts[name].shape, np.dtype(self.layouts[name].dtype)
            high = 255 if dtype == np.uint8 else _FLOAT32_MAX
            entries[name] = spaces.Box(0, high, (height, width, channels * windows[name]), dtype.type)
        return spaces.Dict(entries)

    @cached_property
    def action_space(self) -> Space:
        if terms := self._file_terms.action:
            return spaces.Box(terms.low.astype(np.float32), terms.high.astype(np.float32))
        actuators = self.config.actuators.values()
        low = np.array([value for actuator in actuators for value in actuator.low], np.float32)
        high = np.array([value for actuator in actuators for value in actuator.high], np.float32)
        return spaces.Box(low, high)

    @cached_property
    def observation_names(self) -> list[str]:
        """A name for each number of the observation, images aside. Set it if `observe` is your own."""
        if type(self).observe is Task.observe:
            return self._file_terms.observation.names
        return numbered("observation", size) if (size := stored_size(self.observation_space)) else []

    @cached_property
    def action_names(self) -> list[str]:
        """A name for each number of the action. Set it if `actuate` is your own."""
        if type(self).actuate is not Task.actuate:
            return numbered("action", size) if (size := stored_size(self.action_space)) else []
        if self._file_terms.action:
            return self._file_terms.action.names
        return [name for it in self.config.actuators for name in value_names(self._file_terms.scope, it, it)]

    def _bind(self, config: TaskConfig, layouts: Mapping[str, Layout]) -> None:
        self.config, self.layouts = config, layouts
        self._cameras = [name for name, layout in layouts.items() if layout.is_image]
        self._actuators = actuator_columns(config)
        self._file_terms = Terms(Scope(config, layouts, lambda: self.action_names))


def make_task(config: TaskConfig, layouts: Mapping[str, Layout]) -> Task:
    """The Task that `config` names, or the default one."""
    try:
        cls = load_code(config.task) if config.task else Task
    except ConfigError as error:
        raise config.error(str(error), "task") from error.__cause__
    if not (isinstance(cls, type) and issubclass(cls, Task)):
        raise config.error(f"'{config.task}' is no subclass of rtrl_ros.Task", "task")
    task = cls.__new__(cls)
    task._bind(config, layouts)  # first, so that __init__ can read the config and need not call super
    task.__init__()  # type: ignore[misc]
    task._file_terms.check()
    shape = task._file_terms.action.low.shape if task._file_terms.action else (config.command_size,)
    if cls.actuate is Task.actuate and task.action_space.shape != shape:
        message = (
            f"its action_space is {task.action_space}, but the actuators take {shape}: give it an `actuate`"
        )
        raise config.error(message, "task")
    return task


def number_names(task: Task) -> dict[str, Any]:
    """The names of the numbers of the `observation` and `action`, as a Step holds them, and of `signals`."""
    sources = task._file_terms.scope.sources
    names = {"observation": list(task.observation_names), "action": list(task.action_names)}
    for part, space in (("observation", task.observation_space), ("action", task.action_space)):
        if len(names[part]) != stored_size(space):
            message = f"has {len(names[part])} {part}_names for {stored_size(space)} numbers"
            raise task.config.error(message, "task")
    return names | {"signals": {name: sources[name].names for name in task.config.signals}}


def scratch_copy(task: Task) -> Task:
    """For a snapshot between steps, which must leave alone what the Task keeps from one to the next.

    Not a deep copy: a Task may hold a model, a renderer or a lock.
    """
    scratch = copy.copy(task)
    for name, value in vars(task).items():
        if isinstance(value, list | dict | set | deque | np.ndarray):
            vars(scratch)[name] = copy.copy(value)
        elif isinstance(value, np.random.Generator):
            vars(scratch)[name] = copy.deepcopy(value)
    return scratch


def overrides(task: Task, name: str) -> bool:
    if name.endswith("_space"):
        return getattr(task, name) != getattr(Task, name).func(task)
    return getattr(type(task), name) is not getattr(Task, name)
