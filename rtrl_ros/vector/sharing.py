"""Which robots share a communicators' process."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.errors import ConfigError
from rtrl_ros.system.shared_child import SharedChild

_PARALLEL_PROCESSES = 4
_MOST_ROBOTS = 16
_DT_PER_ROBOT_S = 0.0025  # they take turns on one thread, for some 0.3 ms of each step
_MOST_FDS = 900  # select() takes none above 1023


def shared_processes(configs: Sequence[TaskConfig], robots_per_process: Any) -> dict[int, SharedChild]:
    """By robot. One that is left out has a process of its own."""
    if robots_per_process is None:
        robots_per_process = _default_size(len(configs), configs[0].dt)
    elif not isinstance(robots_per_process, int | np.integer) or robots_per_process < 1:
        raise ConfigError(f"robots_per_process is a whole number from 1 up, not {robots_per_process!r:.80}")
    alike: dict[Any, list[int]] = defaultdict(list)
    for index, config in enumerate(configs):
        if _may_share(config):
            alike[config.simulated, config.priority, tuple(config.cpus or ())].append(index)
    processes: dict[int, SharedChild] = {}
    for robots in alike.values():
        most = min(robots_per_process, max(1, _MOST_FDS // max(_fds(configs[index]) for index in robots)))
        for group in np.array_split(robots, math.ceil(len(robots) / most)):
            if len(group) > 1:
                processes |= dict.fromkeys(group.tolist(), SharedChild(len(group)))
    return processes


def _default_size(robots: int, dt: float) -> int:
    """Robots are spread over a few processes, each with a CPU, before any process gets many."""
    processes = min(_PARALLEL_PROCESSES, len(os.sched_getaffinity(0)))
    return min(math.ceil(robots / processes), _MOST_ROBOTS, max(1, round(dt / _DT_PER_ROBOT_S)))


def _may_share(config: TaskConfig) -> bool:
    """Code of the user's may hang, keep the GIL or crash, and must then cost no other robot its watchdog."""
    sensors, actuators = config.sensors.values(), config.actuators.values()
    has_users_code = (
        any(spec.communicator for spec in sensors)
        or any(spec.communicator or spec.finish for spec in actuators)
        or any(bound.function for spec in sensors for bound in spec.bounds.values())
        or bool(config.bounds and any(spec.code for spec in config.signals.values()))
    )
    return not (has_users_code or config.busy_loop)


def _fds(config: TaskConfig) -> int:
    """At most: a robot's sockets, and the rings, queues and eventfds of its topics."""
    return 25 + 8 * len(config.sensors) + 3 * len(config.actuators) + len(config.require)
