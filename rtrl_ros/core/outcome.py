"""A step's reward, and whether and why the episode ends with it."""

import math
from typing import Any

import numpy as np

from rtrl_ros.core.sensors import Sensors
from rtrl_ros.core.task import Task
from rtrl_ros.errors import ConfigError


class Outcomes:
    """The cause is the first of: a person's verdict, a bound, an end, the Task's own end, the step limit."""

    def __init__(self, task: Task) -> None:
        self._config, self._ends = task.config, task._file_terms.ends
        self._knows_success = task.config.knows_success
        self._step_limit = task.config.episode_steps or math.inf

    def would_end(self, task: Task, sensors: Sensors) -> bool:
        return _evaluate(task, sensors)[2] or bool(self._ends and self._ends.fired(sensors))

    def of(
        self, task: Task, sensors: Sensors, steps: int, verdict: str, breach: str, info: dict[str, Any]
    ) -> tuple[Any, Any, bool]:
        """The reward, `terminated` and `truncated`. `info` gets its `cause` and `is_success`."""
        config, truncated = self._config, False
        reward, terminated, ended = _evaluate(task, sensors)

        if verdict == "discard":
            info["cause"], truncated = verdict, not ended
        elif verdict:
            info["cause"] = verdict
            reward, terminated = reward + config.verdict_reward(verdict), terminated | True
        elif breach:
            info["cause"] = f"bounds: {breach}"
            bound = config.all_bounds.get(breach.rpartition(" is ")[0].rpartition("[")[0])
            if (penalty := config.penalty_of(bound)) is None:
                truncated = not ended
            else:
                reward, terminated = reward - penalty, terminated | True
        elif self._ends and (name := self._ends.fired(sensors)):
            info["cause"] = name
            reward, terminated = reward + config.ends[name].reward, terminated | True
        elif ended:
            info["cause"] = "task"
        elif steps >= self._step_limit:  # it is passed if the last step raised an error
            info["cause"], truncated = "step limit", True
        if self._knows_success or verdict:
            info["is_success"] = config.is_success(info["cause"]) if info["cause"] else False
        return reward, terminated, truncated


def _evaluate(task: Task, sensors: Sensors) -> tuple[Any, Any, bool]:
    """The reward and `terminated`, each a plain value or an array, and whether any part has ended."""
    answer = task.evaluate(sensors)
    if not isinstance(answer, (tuple, list)) or len(answer) != 2:
        raise ConfigError(f"Task.evaluate must return (reward, terminated), not {answer!r:.80}")
    reward, terminated = answer
    is_scalar = isinstance(reward, float) or not np.ndim(reward)
    reward = float(reward) if is_scalar else np.array(reward, np.float64)
    if type(terminated) is bool:
        return reward, terminated, terminated
    ended = bool(np.any(terminated))
    return reward, np.array(terminated, bool) if np.ndim(terminated) else ended, ended
