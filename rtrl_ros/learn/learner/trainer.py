"""The learning side of a run: the algorithm, its checkpoints and its curve."""

import contextlib
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from rtrl_ros.core.switches import switches_of
from rtrl_ros.core.task import Task
from rtrl_ros.env import RealTimeEnv
from rtrl_ros.learn.algorithm import Algorithm, Origin
from rtrl_ros.learn.algorithms import algorithm_named
from rtrl_ros.learn.base import load_base
from rtrl_ros.learn.cameras import kept_encoder
from rtrl_ros.learn.curve import save_curve
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.recorded import foreign_segments, own_segments
from rtrl_ros.learn.segment import Report, Segment, Weights
from rtrl_ros.learn.settings import Settings
from rtrl_ros.learn.tensors import loaded_tensors, save_tensors
from rtrl_ros.learn.weights import are_finite, save_weights

_CHECKPOINT_S, _CURVE_S = 5.0, 60.0


def make_algorithm(interface: Interface, settings: Settings, seed: int, lockstep: bool) -> Algorithm:
    return algorithm_named(settings.algorithm)(interface, settings, seed, lockstep)


class Trainer:
    """It begins where the folder's checkpoint and bags leave off."""

    def __init__(self, folder: RunFolder, manifest: Manifest, task: Task) -> None:
        self._folder, self._manifest = folder, manifest
        base = (
            load_base(folder, manifest, RealTimeEnv(task.config)) if manifest.base else None
        )  # moves nothing
        with base or contextlib.nullcontext():
            interface = Interface(
                task.observation_space,
                task.action_space,
                base,
                switches_of(task),
                kept_encoder(folder, manifest),
            )
            self.algorithm = make_algorithm(interface, manifest.settings, manifest.seed, task.config.lockstep)
            if folder.checkpoint_file.exists():
                with loaded_tensors(folder.checkpoint_file) as state:
                    self.algorithm.restore(state)
                    self.algorithm.updates = int(state["updates"])
            self._read_sources(task, interface)
            self.recorded_steps = sum(
                self._refill(own_segments(bag, task, manifest.changed_at, interface), "recorded")[0]
                for bag in folder.bags()
            )
        folder.write_manifest(manifest)  # only now: a source that cannot be read must not stay in it
        self.algorithm.pretrain()
        self.pace = self.algorithm.pace
        self._handed_out_at = -1
        self._drawn_at = time.monotonic()
        self._save()

    def take(self, segment: Segment, origin: Origin) -> None:
        self.algorithm.add(segment, origin)
        if time.monotonic() - self._drawn_at >= _CURVE_S:
            self._draw()

    def update(self) -> None:
        try:
            self.algorithm.update()
        except ValueError as error:  # torch's, for a distribution with NaN in it
            raise self._divergence() from error
        if time.monotonic() - self._saved_at >= _CHECKPOINT_S:
            self._save()

    def report(self) -> Report | None:
        """None if nothing was learned since the last."""
        if self._handed_out_at == self.algorithm.updates:
            return None
        self._handed_out_at = self.algorithm.updates
        return Report(self._finite_weights(), self.algorithm.updates, self.algorithm.figures())

    def finish(self) -> int:
        """Save everything, and return the number of updates."""
        self._save()
        self._draw()
        return self.algorithm.updates

    def _read_sources(self, task: Task, interface: Interface) -> None:
        known = 0
        for source in map(Path, self._manifest.sources):
            is_a_runs = source.parent.name == "bags" and RunFolder(source.parents[1]).manifest_file.exists()
            origin: Origin = "other run" if is_a_runs else "demonstration"
            steps, unknown = self._refill(foreign_segments(source, task, interface), origin)
            known += steps - unknown
            left_out = f"; {unknown} have an unknown action, and are left out" if unknown else ""
            print(f"read {steps} steps from {source}{left_out}", file=sys.stderr)
        if not (known or self._manifest.steps):
            raise ValueError(
                "--steps 0 learns only from recorded steps, and there is none: give --from DEMOS"
            )

    def _refill(self, segments: Iterable[Segment], origin: Origin) -> tuple[int, int]:
        """How many steps there were, and how many of them had an unknown action."""
        steps = known = 0
        for segment in segments:
            self.algorithm.add(segment, origin)
            steps, known = steps + len(segment), known + int(segment.action_known.sum())
        return steps, steps - known

    def _save(self) -> None:
        weights = self._finite_weights()
        save_tensors(
            self._folder.checkpoint_file, self.algorithm.state() | {"updates": self.algorithm.updates}
        )
        save_weights(self._folder.policy_file, weights)
        self._folder.format_1_policy_file.unlink(missing_ok=True)
        self._saved_at = time.monotonic()

    def _draw(self) -> None:
        save_curve(self._folder, self._manifest.task)
        self._drawn_at = time.monotonic()

    def _finite_weights(self) -> Weights:
        weights = self.algorithm.weights()
        if not are_finite(weights):
            raise self._divergence()
        return weights

    def _divergence(self) -> ValueError:
        return ValueError(
            "the learner diverged, and the last checkpoint was kept. Lower --hyper learning_rate. SAC and "
            "PPO also need observations and rewards of about ±1"
        )


class TrainerInStep(Trainer):
    """For lock-step: the simulator waits for every update, so a seed repeats the run."""

    def take(self, segment: Segment, origin: Origin) -> None:
        super().take(segment, origin)
        while self.algorithm.due:
            self.update()
