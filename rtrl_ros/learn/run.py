"""One `rtrl train`, from its folder to its summary."""

import contextlib
import logging
import secrets
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium import spaces

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.step_spaces import leaves
from rtrl_ros.core.task import Task
from rtrl_ros.env import RealTimeEnv
from rtrl_ros.learn.algorithms import algorithm_named, algorithm_names
from rtrl_ros.learn.base import base_name, is_kept_base, keep_base, load_base
from rtrl_ros.learn.cameras import kept_encoder, open_encoder
from rtrl_ros.learn.fleet.coordinator import Fleet
from rtrl_ros.learn.folder import FORMAT, Manifest, RunFolder
from rtrl_ros.learn.halt import call_person
from rtrl_ros.learn.interface import Interface, is_camera
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.learner.client import LearnerProcess
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.learn.resolved_task import ResolvedTask, meaning_of_steps
from rtrl_ros.learn.settings import DEFAULT_STEPS, IMAGE_BATCH_SIZE, choose_settings, rewards_of
from rtrl_ros.learn.training import Training
from rtrl_ros.vision import DEFAULT_ENCODER

if TYPE_CHECKING:
    from rtrl_ros.learn.learner.trainer import Trainer
    from rtrl_ros.vision.encoder import Encoder

_log = logging.getLogger("rtrl_ros")
_FIXED_SETTINGS = "layers", "image_features", "correction", "whiten"
_BY_PREFERENCE = "td3", "sac", "ppo"


@dataclass
class Plan:
    """What the command line asks for. What is None has its default, or with `resume` stays as it was."""

    name: str
    config: TaskConfig
    resolved: ResolvedTask
    folder: RunFolder
    resume: bool
    steps: int | None
    algorithm: str | None
    hyper: Mapping[str, Any]
    seed: int | None
    sources: Sequence[str]
    base: str | None
    encoder: str | None
    retries: int
    on_halt: str | None


def train(plan: Plan, fleet: Fleet | None = None) -> None:
    """Carry out the plan. The run is saved and its summary printed, however it ends."""
    with contextlib.ExitStack() as stack:
        # First, so that it imports torch while we prepare.
        process = None if plan.config.lockstep else stack.enter_context(contextlib.closing(LearnerProcess()))
        from rtrl_ros.learn.actor import gather

        env, folder = RealTimeEnv(plan.config), plan.folder  # it is never reset, so it moves nothing
        encoder = _encoder(plan, env)
        task, manifest = env.task, _manifest(plan, env, encoder)
        stack.enter_context(folder.claimed())
        if encoder and not plan.resume:
            encoder.save(folder.path)
        if plan.base and not plan.resume:
            keep_base(plan.base, folder)
        print(f"training {manifest.settings.algorithm.upper()} in {folder.path}", file=sys.stderr)
        try:
            learner = process.start(folder, manifest, task) if process else _in_step(folder, manifest, task)
            with Training(folder, manifest.steps, learner) as training:
                if (job := _job(plan, manifest, training.steps)).steps > 0:
                    (fleet.gather if fleet else gather)(job, training, partial(call_person, plan.on_halt))
        except Exception as error:
            call_person(plan.on_halt, f"training in {folder.path} has ended: {error}")
            raise


def _in_step(folder: RunFolder, manifest: Manifest, task: Task) -> "Trainer":
    from rtrl_ros.learn.learner.trainer import TrainerInStep  # live, only the learner's process imports torch

    return TrainerInStep(folder, manifest, task)


def _job(plan: Plan, manifest: Manifest, earlier_steps: int) -> Job:
    steps = manifest.steps - earlier_steps
    if plan.resume:
        rest = f"{steps} to go" if steps > 0 else "give a larger --steps to go on"
        print(f"resumed after {earlier_steps} steps: {rest}", file=sys.stderr)
    return Job(
        config=plan.config.as_plain(),
        folder=str(plan.folder.path),
        settings=manifest.settings,
        seed=manifest.seed + earlier_steps,  # or a resumed run would meet the same targets again
        steps=steps,
        retries=plan.retries,
        changed_at=manifest.changed_at,
        has_base=bool(manifest.base),
        encoder=plan.folder.encoder_file.read_bytes().hex() if "cameras" in manifest.interface else "",
    )


def _encoder(plan: Plan, env: RealTimeEnv) -> "Encoder | None":
    """Unless one is asked for, an algorithm that has convolutions of its own goes without."""
    if plan.resume:
        kept = kept_encoder(plan.folder, plan.folder.read_manifest())
        if plan.encoder and open_encoder(plan.encoder) is not kept:
            raise ValueError("a resumed run keeps its encoder: leave out --encoder")
        return kept
    if not any(is_camera(part) for part, _ in leaves(env.observation_space)):
        if plan.encoder:
            raise ValueError("this task observes no camera: leave out --encoder")
        return None
    algorithm = algorithm_named(plan.algorithm or _BY_PREFERENCE[0])
    if plan.encoder or (isinstance(env.action_space, spaces.Box) and not algorithm.takes_images):
        return open_encoder(plan.encoder or DEFAULT_ENCODER)
    return None


def _manifest(plan: Plan, env: RealTimeEnv, encoder: "Encoder | None") -> Manifest:
    if plan.resume:
        base = load_base(plan.folder, plan.folder.read_manifest(), env)
    else:
        base = load_policy(plan.base, env) if plan.base else None
    with base or contextlib.nullcontext():
        interface, meaning = (
            Interface(env.observation_space, env.action_space, base, encoder=encoder),
            meaning_of_steps(env.task),
        )
    manifest = _resumed_manifest(plan, interface) if plan.resume else _new_manifest(plan, interface)
    if objection := _objection(manifest.settings.algorithm, plan, interface):
        fitting = [name for name in algorithm_names() if not _objection(name, plan, interface)]
        raise ValueError(objection + (f": give --algo {' or '.join(fitting)}" if fitting else ""))
    if manifest.meaning_of_steps not in (None, meaning):
        manifest.changed_at = plan.folder.new_bag().name
    return manifest.model_copy(
        update={
            "format": FORMAT,
            "meaning_of_steps": meaning,
            "resolved": plan.resolved,
            "steps": manifest.steps if plan.steps is None else plan.steps,
            "seed": manifest.seed if plan.seed is None else plan.seed,
            "sources": _sources(plan, manifest.sources),
        }
    )


def _objection(name: str, plan: Plan, interface: Interface) -> str:
    """Why that algorithm cannot carry out the plan, if it cannot."""
    algorithm = algorithm_named(name)
    if isinstance(interface.unit_space, spaces.Discrete) and not algorithm.takes_discrete_actions:
        return f"{name.upper()} needs continuous actions"
    if plan.sources and not algorithm.learns_from_bags:
        return f"{name.upper()} learns only from its own latest steps, so not --from bags"
    if interface.has_images and not algorithm.takes_images:
        return f"{name.upper()} takes no images"
    if interface.base and not algorithm.corrects_a_base:
        return f"{name.upper()} cannot correct a --base policy"
    if plan.steps == 0 and not algorithm.learns_offline:
        return f"{name.upper()} learns only beside the robot, so not in --steps 0"
    return ""


def _resumed_manifest(plan: Plan, interface: Interface) -> Manifest:
    earlier = plan.folder.read_fitting_manifest(interface, plan.config.dt)
    before = earlier.settings
    settings = choose_settings(before.algorithm, plan.config.dt, {**before.model_dump(), **plan.hyper})
    same_networks = all(getattr(settings, key, None) == getattr(before, key, None) for key in _FIXED_SETTINGS)
    if plan.base and not is_kept_base(plan.base, plan.folder, earlier):
        raise ValueError("a resumed run keeps its base policy: leave out --base")
    if plan.algorithm not in (None, before.algorithm) or not same_networks:
        raise ValueError(
            "a resumed run keeps its algorithm and networks: start a new one, with --from this one"
        )
    return earlier.model_copy(update={"settings": settings})


def _new_manifest(plan: Plan, interface: Interface) -> Manifest:
    if plan.folder.path.exists() and any(plan.folder.path.iterdir()):
        raise ValueError(f"{plan.folder.path} is not empty: give --resume to go on, or another --out")
    if plan.steps == 0 and not plan.sources:
        raise ValueError("--steps 0 learns only from recorded steps: give --from DEMOS")
    fitting = (name for name in _BY_PREFERENCE if not _objection(name, plan, interface))
    algorithm = plan.algorithm or next(fitting, _BY_PREFERENCE[0])
    hyper = {"batch_size": IMAGE_BATCH_SIZE, **plan.hyper} if interface.has_images else plan.hyper
    return Manifest(
        task=plan.name,
        dt=plan.config.dt,
        interface=interface.describe(),
        settings=choose_settings(algorithm, plan.config.dt, hyper, rewards_of(plan.config)),
        steps=DEFAULT_STEPS,
        sources=[],
        base=base_name(plan.base) if plan.base else None,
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
