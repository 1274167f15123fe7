"""Tells a success from a frame's features: a logistic regression that distrusts what it has never seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit

MOST_KEPT_FRAMES = 256

_WEIGHT_COST = 1e-6
_FAMILIAR_SHARE, _LEAST_RADIUS = 0.9, 0.05
_NOVELTY_COST = 15.0  # of score, for each radius beyond the first


class Classifier(NamedTuple):
    """A linear score rises without end, so some scene unlike any in training would pass.

    It is therefore lowered for a frame that is farther from the kept successes than they are from each other.
    """

    mean: np.ndarray
    scale: np.ndarray
    slopes: np.ndarray
    bias: np.ndarray
    successes: np.ndarray
    """Normalized features of some of their frames."""
    radius: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The log-odds of success, for each row."""
        x = (features - self.mean) * self.scale
        novelty = np.maximum(_distances(x, self.successes).min(axis=1) / self.radius - 1, 0)
        return (x * self.slopes).sum(axis=1) + self.bias - _NOVELTY_COST * novelty

    @staticmethod
    def shapes(size: int, kept_frames: int) -> list[tuple[int, ...]]:
        return [(size,), (size,), (size,), (1,), (kept_frames, size), (1,)]


def fit(successes: Sequence[np.ndarray], others: np.ndarray) -> Classifier:
    """`successes` has the frames that show one, for each of two or more episodes."""
    x = np.concatenate([*successes, others])
    episodes = np.repeat(range(len(successes)), [len(frames) for frames in successes])
    mean, deviation = x.mean(axis=0), x.std(axis=0)
    scale = 1 / (deviation + 0.1 * deviation.mean() + 1e-6)  # what has hardly varied so far must not decide
    x = (x - mean) * scale
    weights = _regress(x, len(episodes))

    kept = np.linspace(0, len(episodes) - 1, min(len(episodes), MOST_KEPT_FRAMES)).round().astype(int)
    apart = np.where(episodes[kept, None] == episodes[kept], np.inf, _distances(x[kept], x[kept]))
    radius = max(np.quantile(apart.min(axis=1), _FAMILIAR_SHARE), _LEAST_RADIUS)
    return Classifier(mean, scale, weights[:-1], weights[-1:], x[kept], np.array([radius], np.float32))


def _regress(x: np.ndarray, positives: int) -> np.ndarray:
    """The slopes, and then the bias. The first rows are the positives, and they weigh as much as the rest."""
    signs = np.where(np.arange(len(x)) < positives, 1.0, -1.0)
    shares = 0.5 / np.where(signs > 0, positives, len(x) - positives)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = weights[:-1]
        margins = signs * (x @ slopes.astype(np.float32) + weights[-1])
        errors = -signs * shares * expit(-margins)
        gradient = np.append(errors.astype(np.float32) @ x + _WEIGHT_COST * slopes, errors.sum())
        return shares @ np.logaddexp(0, -margins) + _WEIGHT_COST / 2 * slopes @ slopes, gradient

    found = minimize(loss, np.zeros(x.shape[1] + 1), jac=True, method="L-BFGS-B", options={"maxiter": 300})
    return found.x.astype(np.float32)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cdist(first, second, "sqeuclidean") / first.shape[1]
