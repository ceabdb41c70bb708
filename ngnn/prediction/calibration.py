"""Prediction intervals and calibrated probabilities, fitted to held-out predictions."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ngnn.data import censoring

OUTLIER_QUANTILE = 0.01
"""A molecule is an outlier if its similarity to the training set is below this quantile of the
held-out molecules' similarities."""
MIN_SCALE_FRACTION = 0.25
"""The least expected error, as a fraction of the mean error, so that no interval has zero width."""


def errors_needed(coverage: float) -> int:
    """Return how many held-out errors a conformal interval with this coverage needs."""
    return math.ceil(round(coverage / (1 - coverage), 9))


@dataclass(frozen=True)
class HeldOutErrors:
    """Holds held-out labels, their predictions, and each example's similarity to the training set.

    Values are on the target's fitted scale. Graphs other than molecules all have the similarity 1.
    """

    y: np.ndarray
    predicted: np.ndarray
    similarity: np.ndarray
    bounds: np.ndarray
    """The side of each censored label, as in `Dataset.bounds`."""

    @property
    def measured(self) -> np.ndarray:
        return self.bounds == 0

    def interval(
        self, predicted: np.ndarray, similarity: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return split conformal intervals, which are wider for less similar molecules."""
        scores = self._errors(self.predicted) / self._scale(self.similarity)
        half = self._conformal(scores, coverage) * self._scale(similarity)
        low, high = predicted - half, predicted + half
        # Held-out errors say little about outliers, so also cover the interval around the median.
        outlier, middle = self.is_outlier(similarity), np.median(self.y)
        naive = self._conformal(self._errors(middle), coverage)
        low[outlier] = np.minimum(low[outlier], middle - naive)
        high[outlier] = np.maximum(high[outlier], middle + naive)
        return low, high

    def is_outlier(self, similarity: np.ndarray) -> np.ndarray:
        return (similarity < np.quantile(self.similarity, OUTLIER_QUANTILE)) | (similarity == 0)

    def _scale(self, similarity: np.ndarray) -> np.ndarray:
        """Return the expected error, from a linear fit that never rises with the similarity."""
        errors, known = self._errors(self.predicted)[self.measured], self.similarity[self.measured]
        centred = known - known.mean()
        slope = min(centred @ errors / (centred @ centred), 0) if np.ptp(centred) else 0
        mean = errors.mean() or 1
        return np.maximum(mean + slope * (similarity - known.mean()), MIN_SCALE_FRACTION * mean)

    def _errors(self, answers: np.ndarray) -> np.ndarray:
        """Return absolute errors. For a censored label, this is the least possible error."""
        return np.abs(answers - censoring.nearest(answers, self.y, self.bounds))

    def _conformal(self, scores: np.ndarray, coverage: float) -> float:
        """Return the threshold that a new score stays within with probability `coverage`.

        A censored label's score is only a lower bound. Above the threshold it counts as a miss.
        Below the threshold it may be a hit or a miss, so it is left out.
        """
        order = np.argsort(scores, kind="stable")
        hits = self.measured[order].cumsum()
        counted = hits + np.arange(len(scores))[::-1]
        return scores[order][np.argmax(hits >= np.round((counted + 1) * coverage, 9))]


@dataclass(frozen=True)
class Platt:
    """Calibrates logits as `slope * logits + offsets`, with a positive slope (Platt scaling)."""

    slope: float = 1.0
    offsets: np.ndarray | float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return self.slope * logits + self.offsets

    @classmethod
    def fit(cls, logits: np.ndarray, y: np.ndarray) -> Platt:
        """Fit by maximum a posteriori, with a standard normal prior on log(slope) and the offsets.

        The prior leaves the logits almost unchanged if there are few examples, and keeps the slope
        finite if every prediction is right.
        """
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        truth = np.eye(logits.shape[1])[y.astype(int)]

        def cost(free: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = np.exp(free[0]) * logits
            log_p = log_softmax(scaled + free[1:], axis=1)
            miss = np.exp(log_p) - truth
            gradient = np.append((miss * scaled).sum(), miss.sum(axis=0))
            return free @ free / 2 - (truth * log_p).sum(), free + gradient

        free = minimize(cost, np.zeros(1 + logits.shape[1]), jac=True, method="L-BFGS-B").x
        return cls(float(np.exp(free[0])), free[1:])
