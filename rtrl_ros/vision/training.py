"""Fits a detector to labelled episodes, chooses its threshold, and tests it on unseen ones."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash
from scipy.optimize import minimize
from scipy.special import betaincinv, expit

_FEWEST_EPISODES = 3
"""Of each outcome: to fit, to choose the threshold, and to test."""

_CONFIDENCE = 0.95
_FOLDS = 5
_SUCCESS_S, _UNSURE_S = 0.3, 0.6  # before the end of a successful episode
_SAME_SCENE = 0.1  # of the farthest that an episode's features are from its last
_MISSED_SHARE = 0.1
_WEIGHT_COST = 1e-5
_MOST_FRAMES = 8000  # of each label, in one fit


class Example(NamedTuple):
    """A labelled episode."""

    name: str
    success: bool
    features: np.ndarray
    """A row for each step."""
    dt: float


def train(examples: Sequence[Example]) -> tuple[np.ndarray, dict[str, Any]]:
    """The weights of a `Detector`, and a report.

    Each episode is reported on by a detector whose weights and threshold both come from the other folds.
    """
    # A copy of an episode, as from a bag that was given twice, would not be unseen.
    examples = list({xxhash.xxh3_128_digest(it.features.data): it for it in examples}.values())
    successes, failures = ([it for it in examples if it.success == outcome] for outcome in (True, False))
    if (fewest := min(len(successes), len(failures))) < _FEWEST_EPISODES:
        raise ValueError(
            f"a detector needs at least {_FEWEST_EPISODES} successes and as many failed episodes, "
            f"and there are {len(successes)} and {len(failures)}. Record more, near misses among them, and "
            "label them with `rtrl episodes BAG --success N --failure N`"
        )
    count = min(_FOLDS, fewest)
    folds = [successes[index::count] + failures[index::count] for index in range(count)]

    @cache
    def fitted(indices: frozenset[int]) -> np.ndarray:
        return _fit([example for index in sorted(indices) for example in folds[index]])

    def calibrated(indices: frozenset[int]) -> np.ndarray:
        """The mean of the fits that each leave out a fold, less the threshold that those folds call for."""
        fits = {index: fitted(indices - {index}) for index in sorted(indices)}
        peaks = [(it.success, _scores(fit, it).max()) for index, fit in fits.items() for it in folds[index]]
        weights = np.mean(list(fits.values()), axis=0)
        weights[-1] -= _threshold(peaks)
        return weights

    everything = frozenset(range(count))
    unseen = [calibrated(everything - {index}) for index in range(count)]
    passes = [(it, _scores(fit, it) > 0) for fit, fold in zip(unseen, folds, strict=True) for it in fold]
    return calibrated(everything), _report(passes)


def _threshold(peaks: list[tuple[bool, float]]) -> float:
    """Above every failure, and beyond that as high as most successes allow.

    One frame is enough to end an episode, so an episode counts by its highest score. Few failures say little
    of the worst to come, and a success that is missed at one step can still be seen at the next.
    """
    failures, successes = ([peak for it, peak in peaks if it == outcome] for outcome in (False, True))
    return max(max(failures) + 1, float(np.quantile(successes, _MISSED_SHARE)))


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


def _fit(examples: list[Example]) -> np.ndarray:
    """Logistic regression, in which both labels weigh the same."""
    positives = _joined([it.features[-max(round(_SUCCESS_S / it.dt), 1) :] for it in examples if it.success])
    negatives = _joined([it.features[: _steps_before_success(it)] for it in examples])
    x = np.concatenate([positives, negatives])
    signs = np.repeat([1.0, -1.0], [len(positives), len(negatives)])
    shares = np.where(signs > 0, 0.5 / len(positives), 0.5 / len(negatives))
    mean, deviation = x.mean(axis=0), x.std(axis=0)
    deviation += 0.1 * deviation.mean() + 1e-6  # a feature that has hardly varied so far must not decide
    x = (x - mean) / deviation

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = weights[:-1]
        margins = signs * (x @ slopes.astype(np.float32) + weights[-1])
        errors = -signs * shares * expit(-margins)
        gradient = np.append(errors.astype(np.float32) @ x + _WEIGHT_COST * slopes, errors.sum())
        return shares @ np.logaddexp(0, -margins) + _WEIGHT_COST / 2 * slopes @ slopes, gradient

    weights = minimize(
        loss, np.zeros(x.shape[1] + 1), jac=True, method="L-BFGS-B", options={"maxiter": 300}
    ).x
    slopes = weights[:-1] / deviation
    return np.append(slopes, weights[-1] - slopes @ mean).astype(np.float32)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    stride = math.ceil(sum(map(len, parts)) / _MOST_FRAMES)
    return np.concatenate([part[::-stride] for part in parts])


def _scores(weights: np.ndarray, example: Example) -> np.ndarray:
    return example.features @ weights[:-1] + weights[-1]
