"""What the Tasks of the bundled robots share."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from pydantic import BaseModel, ValidationError

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.task import Task

if TYPE_CHECKING:
    from rtrl_ros.robots.view import View

Params = TypeVar("Params", bound=BaseModel)


class RenderedTask(Task):
    """It draws its robot by posing a model from the sensors, so hardware is drawn as a simulator is."""

    model_file: ClassVar[Path]
    _view: "View | None" = None

    def pose(self, sensors: Sensors) -> tuple[ArrayLike, ArrayLike | None]:
        """The model's joint positions, and the target's place if there is one."""
        raise NotImplementedError

    def render(self, sensors: Sensors) -> np.ndarray:
        if self._view is None:
            from rtrl_ros.robots.view import View

            self._view = View(self.model_file)
        return self._view.render(*self.pose(sensors))

    def close(self) -> None:
        if self._view:
            self._view.close()
            self._view = None


def read_params(config: TaskConfig, model: type[Params]) -> Params:
    """The task's `params`, checked against `model`. Raises `ConfigError`."""
    try:
        return model.model_validate(config.params)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            message = f"needs '{problem['loc'][0]}': an override replaces all the file's params"
            raise config.error(message, "params") from None
        raise config.error(problem["msg"], "params", *problem["loc"]) from None


def symmetric_box(limit: float, size: int) -> spaces.Box:
    return spaces.Box(-limit, limit, (size,), np.float32)


def clipped(values: ArrayLike, limit: float) -> np.ndarray:
    """A new member of `symmetric_box(limit, len(values))`."""
    array = np.array(values, np.float32)
    return np.minimum(np.maximum(array, -limit, out=array), limit, out=array)  # np.clip is slower
