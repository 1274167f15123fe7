"""Fits a detector to labelled episodes, chooses its threshold, and tests it on unseen ones."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash
from scipy.special import betaincinv

from rtrl_ros.vision.classifier import Classifier, fit

_CONFIDENCE = 0.95
_FOLDS = 5
_SUCCESS_S, _UNSURE_S = 0.3, 0.4  # before the end of a successful episode
_SAME_SCENE = 0.1  # of the farthest that an episode's features are from its last
_EARLY_SHARE, _MISSED_SHARES = 0.05, (0.1, 0.5)
_MOST_FRAMES = 8000  # without a success, in one fit


class Example(NamedTuple):
    """A labelled episode."""

    name: str
    success: bool
    features: np.ndarray
    """A row for each step."""
    dt: float


def train(examples: Sequence[Example]) -> tuple[Classifier, dict[str, Any]]:
    """A classifier whose scores pass above 0, and a report.

    Each episode is reported on by a classifier whose weights and threshold both come from the other folds.
    """
    # A copy of an episode, as from a bag that was given twice, would not be unseen.
    examples = list({xxhash.xxh3_128_digest(it.features.data): it for it in examples}.values())
    successes, failures = ([it for it in examples if it.success == outcome] for outcome in (True, False))
    if min(len(successes), len(failures)) < _FOLDS:
        raise ValueError(
            f"a detector needs at least {_FOLDS} successful and {_FOLDS} failed episodes, and there are "
            f"{len(successes)} and {len(failures)}. Record more, near misses among them, and label them with "
            "`rtrl episodes BAG --success N --failure N`"
        )
    folds = [successes[index::_FOLDS] + failures[index::_FOLDS] for index in range(_FOLDS)]

    @cache
    def fitted(indices: frozenset[int]) -> Classifier:
        return _fit([example for index in sorted(indices) for example in folds[index]])

    def calibrated(indices: frozenset[int]) -> Classifier:
        """Its threshold comes from scoring each of those folds with a fit to the others."""
        scored = [
            (it, fitted(indices - {index}).scores(it.features)) for index in indices for it in folds[index]
        ]
        return fitted(indices)._replace(bias=fitted(indices).bias - _threshold(scored))

    everything, passes = frozenset(range(_FOLDS)), []
    for index, fold in enumerate(folds):
        tested = calibrated(everything - {index})
        passes += [(example, tested.scores(example.features) > 0) for example in fold]
    return calibrated(everything), _report(passes)


def _threshold(scored: list[tuple[Example, np.ndarray]]) -> float:
    """Above every failure, and beyond that as high as most successes allow.

    One frame is enough to end an episode, so an episode counts by its highest score. Few failures say little
    of the worst to come, but each success was a near miss just before its end, and those count too.
    A success that is missed at one step can still be seen at the next.
    """
    failures = [scores.max() for it, scores in scored if not it.success]
    successes = [scores.max() for it, scores in scored if it.success]
    unfinished = [scores[: _steps_before_success(it)].max() for it, scores in scored if it.success]
    wanted = np.clip(np.quantile(unfinished, 1 - _EARLY_SHARE), *np.quantile(successes, _MISSED_SHARES))
    return float(max(max(failures) + 1, wanted))


def _report(passes: list[tuple[Example, np.ndarray]]) -> dict[str, Any]:
    failures = sum(not it.success for it, _ in passes)
    passed = [it.name for it, steps in passes if not it.success and steps.any()]
    wrong = len(passed)
    return {
        "failures": failures,
        "passed": passed,
        # Clopper and Pearson's, on one side
        "pass_rate_bound": float(betaincinv(wrong + 1, failures - wrong, _CONFIDENCE))
        if wrong < failures
        else 1.0,
        "confidence": _CONFIDENCE,
        "successes": len(passes) - failures,
        "missed": [it.name for it, steps in passes if it.success and not steps.any()],
        "early": [it.name for it, steps in passes if it.success and steps[: _steps_before_success(it)].any()],
    }


def _steps_before_success(example: Example) -> int:
    """How many of its first steps surely show none. A person may end an episode long after its success."""
    if not example.success:
        return len(example.features)
    distances = np.linalg.norm(example.features - example.features[-1], axis=1)
    differs = np.flatnonzero(distances > _SAME_SCENE * distances.max())
    unsure_from = len(distances) - math.ceil(_UNSURE_S / example.dt)
    return max(min(differs[-1] + 1 if differs.size else 0, unsure_from), 1)


def _fit(examples: list[Example]) -> Classifier:
    successes = [it.features[-max(round(_SUCCESS_S / it.dt), 1) :] for it in examples if it.success]
    others = [it.features[: _steps_before_success(it)] for it in examples]
    stride = math.ceil(sum(map(len, others)) / _MOST_FRAMES)
    return fit(successes, np.concatenate([frames[::-stride] for frames in others]))
