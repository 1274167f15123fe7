"""Several robots in real time: all are commanded, then all are waited for."""

import os
import time
import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from posixpath import join
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.config.load import ConfigLike
from rtrl_ros.errors import ConfigError
from rtrl_ros.system.scheduling import claim_cpu
from rtrl_ros.vector import arguments
from rtrl_ros.vector.batch import BatchEnv, Steps
from rtrl_ros.vector.call import Job
from rtrl_ros.vector.fault_monitor import WatchedEnv, start_fault_monitor
from rtrl_ros.vector.sharing import shared_processes

# On one host Fast DDS finds only the first 32 participants of a domain, and a simulated robot has two.
_SIMULATORS_A_DOMAIN = 8
_DOMAINS = 233
_STARTS_A_CPU = 4
_THREADS_A_SWITCH_INTERVAL = 8
_LONGEST_SWITCH_INTERVAL_S = 0.001


class RealTimeVectorEnv(BatchEnv):
    """What `gymnasium.make_vec` returns. Nothing is started or sent before the first `reset()`.

    `config` is one task for all or a list with one each, and `overrides` replace top-level keys of all.
    Real robots that share a task need `namespaces`. With `record=DIR`, robot 0 writes `DIR/robot0`.
    """

    envs: list[WatchedEnv]  # type: ignore[assignment]
    _closes_by_force = False

    def __init__(
        self,
        num_envs: int,
        config: ConfigLike | Sequence[ConfigLike] | None = None,
        namespaces: Sequence[str] | None = None,
        *,
        copy: bool = True,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        robots_per_process: int | None = None,
        **overrides: Any,
    ) -> None:
        self._configs = _configs(arguments.count(num_envs), config, namespaces, overrides)
        first = self._configs[0]
        self.dt = first.dt
        self._pauses_for_resets = not first.lockstep
        # Simulators in this process would only fight for the GIL.
        self._threads = not first.lockstep or first.run_mode == "multiprocess"
        self._shares_a_clock = _shares_a_clock(first, num_envs)
        self._unstarted = [i for i, own in enumerate(self._configs) if own.simulated and self._shares_a_clock]
        self._reset_at_s: dict[int, float] = {}
        self._has_started = self._all_paused = False
        self._end_fault_monitor: Job = lambda: None
        processes = shared_processes(self._configs, robots_per_process)
        envs = [
            partial(WatchedEnv, own, render_mode, processes.get(i)) for i, own in enumerate(self._configs)
        ]
        super().__init__(envs, copy=copy, autoreset_mode=autoreset_mode)

    def _finish_step(self, timeout_s: float | None) -> Steps:
        steps = super()._finish_step(timeout_s)
        stalled = steps[4]["stalled"]
        began_together, self._all_paused = self._all_paused, False
        # A stop restarts a robot's ticks, and all must tick together.
        if stalled.any() and not stalled.all() and not began_together:
            self.pause()
        return steps

    def pause(self) -> None:
        super().pause()
        self._all_paused = True

    def close_extras(self, **_: Any) -> None:
        self._end_fault_monitor()
        super().close_extras()

    def _label(self, index: int) -> str:
        return f"robot {index} ({self._configs[index].namespace or '/'})"

    def _step_jobs(self, actions: Mapping[int, Any]) -> dict[int, Job]:
        for index, action in actions.items():
            with self._pool.blaming(index):
                self.envs[index].form(action)
        for index in actions:
            with self._pool.blaming(index):
                self.envs[index].send()
        return {index: self.envs[index].sense_wait for index in actions}

    def _reset(self, chosen: Mapping[int, dict[str, Any]], infos: dict[int, Any]) -> None:
        # Simulators are started first, a few at a time. If that reset were the real one, the first
        # pendulum would have fallen long before the last one stood.
        while group := self._unstarted[: _starts_at_once()]:
            self._pool.run({index: partial(self._reset_one, index, **chosen[index]) for index in group})
            del self._unstarted[: len(group)]
        super()._reset(chosen, infos)
        if not self._has_started and not self._configs[0].lockstep:
            self._has_started = True
            if self._shares_a_clock:
                self._end_fault_monitor = weakref.finalize(self, start_fault_monitor(self.envs).set)
            claim_cpu(self._configs[0])  # this is the thread that sends

    def _reset_one(self, index: int, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        first = super()._reset_one(index, seed, options)
        self._reset_at_s[index] = time.monotonic()
        return first

    def _have_waited(self, indices: Sequence[int], infos: dict[int, Any]) -> None:
        """Look again, so that the next action does not answer a motion that has long since stopped."""
        reset_at_s, self._reset_at_s, self._all_paused = self._reset_at_s, {}, False
        if not self._pauses_for_resets:
            return
        early = [index for index, at_s in reset_at_s.items() if time.monotonic() - at_s > 2 * self.dt]
        senses = self._pool.run({index: self.envs[index].sense for index in {*indices, *early}})
        for index, (observation, *_, info) in senses.items():
            self._observations[index] = observation
            infos[index] = infos.get(index, {}) | {"age": info["age"], "stalled": index in indices}


def _shares_a_clock(config: TaskConfig, num_envs: int) -> bool:
    return num_envs > 1 and not config.lockstep


def _starts_at_once() -> int:
    """How many robots can start together within the default `connect_timeout`."""
    return _STARTS_A_CPU * len(os.sched_getaffinity(0))


def _configs(num_envs: int, config: Any, namespaces: Any, overrides: dict[str, Any]) -> list[TaskConfig]:
    if config is None:
        raise ConfigError("give config=: a task as for gymnasium.make, or a list with one for each robot")
    if isinstance(config, list | tuple):
        tasks = [load_config(own, **overrides) for own in arguments.one_each(config, num_envs, "tasks")]
    else:
        tasks = [load_config(config, **overrides)] * num_envs
    if namespaces is not None and np.shape(namespaces) != (num_envs,):
        raise ConfigError(
            f"namespaces needs a list of {num_envs} names, one for each robot, not {namespaces!r:.80}"
        )

    configs = []
    for index, task in enumerate(tasks):
        for key in ("dt", "lockstep", "use_sim_time"):
            if getattr(task, key) != getattr(tasks[0], key):
                raise task.error(
                    f"robots that step together need the same, but robots 0 and {index} differ", key
                )
        keys = _own_keys(task, index, num_envs, namespaces, overrides)
        configs.append(load_config(task, **keys))
    _check_apart(configs)
    return configs


def _own_keys(
    task: TaskConfig, index: int, num_envs: int, namespaces: Sequence[str] | None, overrides: dict[str, Any]
) -> dict[str, Any]:
    """What changes in a task because its robot is one of several."""
    keys: dict[str, Any] = {}
    if namespaces is not None:
        keys["namespace"] = namespaces[index]
    elif task.simulated:
        keys["namespace"] = f"{task.namespace}/robot{index}"
    if task.record:
        keys["record"] = task.record.model_copy(update={"path": str(Path(task.record.path, f"robot{index}"))})
    if _shares_a_clock(task, num_envs):
        # The sensors of different robots drift apart, and a step can follow only one clock: ours.
        keys |= {"follow_sensor": False, "sync": overrides.get("sync", False)}
        if "connect_timeout" not in task.model_fields_set:
            # All start their processes and discover one another at once, each with a share of a CPU.
            keys["connect_timeout"] = task.connect_timeout * max(1, num_envs / _starts_at_once())
    if task.switch_interval and num_envs > _THREADS_A_SWITCH_INTERVAL:
        # At each tick all robots' threads want the GIL, and each wakes once an interval until it has it.
        scaled_s = task.switch_interval * num_envs / _THREADS_A_SWITCH_INTERVAL
        keys["switch_interval"] = max(task.switch_interval, min(scaled_s, _LONGEST_SWITCH_INTERVAL_S))
    if task.simulated and index >= _SIMULATORS_A_DOMAIN:
        first = int(os.environ.get("ROS_DOMAIN_ID") or 0) if task.domain_id is None else task.domain_id
        keys["domain_id"] = (first + index // _SIMULATORS_A_DOMAIN) % _DOMAINS
        keys["stop_domain_id"] = first if task.stop_domain_id is None else task.stop_domain_id
    return keys


def _check_apart(configs: Sequence[TaskConfig]) -> None:
    owners: dict[tuple[int | None, str], int] = {}
    for index, config in enumerate(configs):
        for name, actuator in config.actuators.items():
            if config.simulated or not actuator.target:
                continue
            target = join(config.namespace or "/", actuator.target)
            if (owner := owners.setdefault((config.domain_id, target), index)) != index:
                raise config.error(
                    f"robots {owner} and {index} would both command {target}. Give namespaces=[…], one for "
                    "each robot, and keep the task's names relative (no leading /)",
                    "actuators",
                    name,
                )
