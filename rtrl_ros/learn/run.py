"""One `rtrl train`, from its folder to its summary."""

import contextlib
import logging
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium import spaces

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.task import Task
from rtrl_ros.env.build import build_task
from rtrl_ros.learn.fleet.coordinator import Fleet
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.halt import call_person
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.learner.client import LearnerProcess
from rtrl_ros.learn.settings import DEFAULT_STEPS, IMAGE_BATCH_SIZE, choose_settings

_log = logging.getLogger("rtrl_ros")


@dataclass
class Plan:
    """What the command line asks for. What is None has its default, or with `resume` stays as it was."""

    name: str
    config: TaskConfig
    folder: RunFolder
    resume: bool
    steps: int | None
    algorithm: str | None
    hyper: Mapping[str, Any]
    seed: int | None
    sources: Sequence[str]
    retries: int
    on_halt: str | None


def train(plan: Plan, fleet: Fleet | None = None) -> None:
    """Carry out the plan. The run is saved and its summary printed, however it ends."""
    task, folder = build_task(plan.config), plan.folder
    manifest = _manifest(plan, task)
    with folder.claimed():
        print(f"training {manifest.settings.algorithm.upper()} in {folder.path}", file=sys.stderr)
        try:
            if plan.config.lockstep:
                _train_in_step(plan, manifest, task)
            else:
                _train_live(plan, manifest, task, fleet)
        except Exception as error:
            call_person(plan.on_halt, f"training in {folder.path} has ended: {error}")
            raise


def _train_in_step(plan: Plan, manifest: Manifest, task: Task) -> None:
    from rtrl_ros.learn.actor import gather
    from rtrl_ros.learn.learner.trainer import TrainerInStep

    trainer = TrainerInStep(plan.folder, manifest, task)
    _gather(plan, manifest, gather, trainer, trainer.earlier_steps)


def _train_live(plan: Plan, manifest: Manifest, task: Task, fleet: Fleet | None) -> None:
    with contextlib.closing(LearnerProcess(plan.folder, manifest, task)) as learner:
        if fleet:
            _gather(plan, manifest, fleet.gather, learner, learner.wait_ready())
        else:
            from rtrl_ros.learn.actor import gather  # only now, so that both processes import torch at once

            _gather(plan, manifest, gather, learner, learner.wait_ready())


def _gather(
    plan: Plan, manifest: Manifest, gather: Callable[..., None], learner: Any, earlier_steps: int
) -> None:
    job = Job(
        config=plan.config.as_plain(),
        folder=str(plan.folder.path),
        settings=manifest.settings,
        seed=manifest.seed + earlier_steps,  # or a resumed run would meet the same targets again
        steps=manifest.steps - earlier_steps,
        retries=plan.retries,
    )
    if plan.resume:
        rest = f"{job.steps} to go" if job.steps > 0 else "give a larger --steps to go on"
        print(f"resumed after {earlier_steps} steps: {rest}", file=sys.stderr)
    try:
        if job.steps > 0:
            gather(job, learner, partial(call_person, plan.on_halt))
    except BaseException:
        with contextlib.suppress(ValueError, ChildProcessError):  # the first error is the one to report
            print(learner.finish())
        raise
    print(learner.finish())


def _manifest(plan: Plan, task: Task) -> Manifest:
    interface = Interface(task.observation_space, task.action_space)
    manifest = _resumed_manifest(plan, interface) if plan.resume else _new_manifest(plan, interface)
    if plan.sources and manifest.settings.algorithm == "ppo":
        raise ValueError("PPO learns only from its own latest steps: --from needs --algo sac")
    return manifest.model_copy(
        update={
            "steps": plan.steps or manifest.steps,
            "seed": manifest.seed if plan.seed is None else plan.seed,
            "sources": _sources(plan, manifest.sources),
        }
    )


def _resumed_manifest(plan: Plan, interface: Interface) -> Manifest:
    earlier = plan.folder.read_fitting_manifest(interface, plan.config.dt)
    before = earlier.settings
    settings = choose_settings(before.algorithm, plan.config.dt, {**before.model_dump(), **plan.hyper})
    same_networks = (settings.layers, settings.image_features) == (before.layers, before.image_features)
    if plan.algorithm not in (None, before.algorithm) or not same_networks:
        raise ValueError(
            "a resumed run keeps its algorithm and networks: start a new one, with --from this one"
        )
    return earlier.model_copy(update={"settings": settings})


def _new_manifest(plan: Plan, interface: Interface) -> Manifest:
    if plan.folder.path.exists() and any(plan.folder.path.iterdir()):
        raise ValueError(f"{plan.folder.path} is not empty: give --resume to go on, or another --out")
    discrete = isinstance(interface.unit_space, spaces.Discrete)
    algorithm = plan.algorithm or ("ppo" if discrete else "sac")
    if discrete and algorithm == "sac":
        raise ValueError("SAC needs continuous actions: give --algo ppo")
    hyper = {"batch_size": IMAGE_BATCH_SIZE, **plan.hyper} if interface.has_images else plan.hyper
    return Manifest(
        task=plan.name,
        dt=plan.config.dt,
        interface=interface.describe(),
        settings=choose_settings(algorithm, plan.config.dt, hyper),
        steps=DEFAULT_STEPS,
        sources=[],
        seed=secrets.randbelow(1 << 31),
    )


def _sources(plan: Plan, earlier: list[str]) -> list[str]:
    """The bags to learn from beside the run's own, each once."""
    bags = []
    for bag in map(Path, earlier):
        if bag.exists():
            bags.append(bag)
        else:
            _log.warning("%s is gone: the run goes on without it", bag)
    for source in map(RunFolder, plan.sources):
        if not source.path.exists():
            raise ValueError(f"--from {source.path}: there is no such bag or run")
        bags += source.bags() or [source.path]
    own = {bag.resolve() for bag in plan.folder.bags()}
    return [str(bag) for bag in dict.fromkeys(map(Path.resolve, bags)) if bag not in own]
