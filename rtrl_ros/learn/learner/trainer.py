"""The learning side of a run: the algorithm, its checkpoints and its reports."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

from rtrl_ros.core.task import Task
from rtrl_ros.learn.curve import save_curve
from rtrl_ros.learn.folder import Manifest, RunFolder
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.learner.algorithms import make_algorithm
from rtrl_ros.learn.policy import acting_part, are_finite, weights_of
from rtrl_ros.learn.progress import Progress
from rtrl_ros.learn.recorded import foreign_segments, own_segments
from rtrl_ros.learn.segment import Segment, Weights
from rtrl_ros.learn.tensors import loaded_tensors, save_tensors

_CHECKPOINT_S, _CURVE_S = 5.0, 60.0


class Trainer:
    """It begins where the folder's checkpoint and bags leave off."""

    def __init__(self, folder: RunFolder, manifest: Manifest, task: Task) -> None:
        self._folder, self._manifest = folder, manifest
        interface = Interface(task.observation_space, task.action_space)
        self.algorithm = make_algorithm(interface, manifest.settings, manifest.seed, task.config.lockstep)
        if folder.checkpoint_file.exists():
            with loaded_tensors(folder.checkpoint_file) as state:
                self.algorithm.restore(state)
        for source in manifest.sources:
            steps = self._refill(foreign_segments(Path(source), task))
            print(f"read {steps} steps from {source}", file=sys.stderr)
        recorded_steps = sum(self._refill(own_segments(bag, task)) for bag in folder.bags())
        folder.write_manifest(manifest)  # only now: a source that cannot be read must not stay in it
        self._progress = Progress(folder, manifest.steps, recorded_steps)
        self.earlier_steps = self._progress.steps
        self.algorithm.model.set_logger(self._progress.logger)
        self._network = acting_part(self.algorithm.model.policy)
        self._handed_out_at = -1
        self._drawn_at = time.monotonic()
        self._save()

    def take(self, segment: Segment) -> None:
        self.algorithm.add(segment)
        self._progress.add(segment, self.algorithm.updates)
        if time.monotonic() - self._drawn_at >= _CURVE_S:
            self._draw()

    def update(self) -> None:
        try:
            self.algorithm.update()
        except ValueError as error:  # torch's, for a distribution with NaN in it
            raise self._divergence() from error
        if time.monotonic() - self._saved_at >= _CHECKPOINT_S:
            self._save()

    def new_weights(self) -> Weights | None:
        if self._handed_out_at == self.algorithm.updates:
            return None
        self._handed_out_at = self.algorithm.updates
        return self._finite_weights()

    def finish(self) -> str:
        """Save everything, and return a summary."""
        self._save()
        self._draw()
        return self._progress.finish(self.algorithm.updates)

    def _refill(self, segments: Iterable[Segment]) -> int:
        steps = 0
        for segment in segments:
            self.algorithm.add_recorded(segment)
            steps += len(segment)
        return steps

    def _save(self) -> None:
        self._finite_weights()
        save_tensors(self._folder.checkpoint_file, self.algorithm.state())
        save_tensors(self._folder.policy_file, self._network.state_dict())
        self._saved_at = time.monotonic()

    def _draw(self) -> None:
        if self._progress.history:
            save_curve(self._folder, self._progress.history, self._manifest.task)
        self._drawn_at = time.monotonic()

    def _finite_weights(self) -> Weights:
        weights = weights_of(self._network)
        if not are_finite(weights):
            raise self._divergence()
        return weights

    def _divergence(self) -> ValueError:
        return ValueError(
            "the learner diverged, and the last checkpoint was kept. Scale observations and rewards to "
            "about ±1, or lower --hyper learning_rate"
        )


class TrainerInStep(Trainer):
    """For lock-step: the simulator waits for every update, so a seed repeats the run."""

    def take(self, segment: Segment) -> None:
        super().take(segment)
        while self.algorithm.due:
            self.update()
