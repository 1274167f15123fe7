"""The statistics by which LeRobot normalizes a feature."""

from typing import Any

import numpy as np

_PERCENTS = (1, 10, 50, 90, 99)
_SAMPLED_VALUES = 1 << 18


class Stats:
    """Of rows of numbers, in bounded memory. The quantiles are those of an even sample."""

    def __init__(self, is_image: bool) -> None:
        self._is_image, self._rng = is_image, np.random.default_rng(0)
        self._frames = self._rows = 0
        self._mean: Any = 0.0
        self._squares: Any = 0.0
        self._min: Any = np.inf
        self._max: Any = -np.inf
        self._sample: list[np.ndarray] = []
        self._sampled_values, self._share = 0, 1.0

    def add(self, rows: np.ndarray, frames: int) -> None:
        """An image has a row for each pixel."""
        columns = np.ascontiguousarray(rows.T, np.float64)
        mean, total = columns.mean(axis=1), self._rows + len(rows)
        shift = mean - self._mean
        self._squares += columns.var(axis=1) * len(rows) + shift**2 * self._rows * len(rows) / total
        self._mean += shift * len(rows) / total
        self._min, self._max = (
            np.minimum(self._min, columns.min(axis=1)),
            np.maximum(self._max, columns.max(axis=1)),
        )
        self._rows, self._frames = total, self._frames + frames

        self._sample.append(
            columns if self._share == 1 else columns[:, self._rng.random(len(rows)) < self._share]
        )
        self._sampled_values += self._sample[-1].size
        while self._sampled_values > max(_SAMPLED_VALUES, 200 * len(columns)):
            sample = np.concatenate(self._sample, axis=1)
            self._sample, self._share = [sample[:, self._rng.random(sample.shape[1]) < 0.5]], self._share / 2
            self._sampled_values = self._sample[0].size

    def as_plain(self) -> dict[str, list[Any]]:
        quantiles = np.percentile(np.concatenate(self._sample, axis=1), _PERCENTS, axis=1)
        figures = {
            "min": self._min,
            "max": self._max,
            "mean": self._mean,
            "std": np.sqrt(self._squares / self._rows),
        }
        figures |= {f"q{percent:02}": values for percent, values in zip(_PERCENTS, quantiles, strict=True)}
        shape = (-1, 1, 1) if self._is_image else (-1,)
        return {name: values.reshape(shape).tolist() for name, values in figures.items()} | {
            "count": [self._frames]
        }
