"""What errors on held-out examples say about a new prediction."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ngnn.data import censoring

FOREIGN_SHARE = 0.01
"""A molecule is foreign if fewer than this share of the held-out ones were as far from training."""
LEAST_SCALE = 0.25
"""Of the mean error. Without it, a molecule that training saw could get an interval of no width."""


def errors_needed(coverage: float) -> int:
    return math.ceil(round(coverage / (1 - coverage), 9))


@dataclass(frozen=True)
class HeldOutErrors:
    """Values or bounds, their held-out predictions, and how like the training set each example was.

    Values are on the target's fitted scale. Graphs that are no molecules all have the similarity 1.
    """

    y: np.ndarray
    predicted: np.ndarray
    similarity: np.ndarray
    bounds: np.ndarray
    """As in `Dataset`."""

    @property
    def measured(self) -> np.ndarray:
        return self.bounds == 0

    def interval(
        self, predicted: np.ndarray, similarity: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split conformal prediction, with errors in units of what their similarity suggests."""
        scores = self._errors(self.predicted) / self._scale(self.similarity)
        half = self._conformal(scores, coverage) * self._scale(similarity)
        low, high = predicted - half, predicted + half
        # No held-out error speaks for these, so they also get the interval of a blind guess.
        foreign, middle = self.is_foreign(similarity), np.median(self.y)
        blind = self._conformal(self._errors(middle), coverage)
        low[foreign] = np.minimum(low[foreign], middle - blind)
        high[foreign] = np.maximum(high[foreign], middle + blind)
        return low, high

    def is_foreign(self, similarity: np.ndarray) -> np.ndarray:
        return (similarity < np.quantile(self.similarity, FOREIGN_SHARE)) | (similarity == 0)

    def _scale(self, similarity: np.ndarray) -> np.ndarray:
        """The error to expect: a straight line that never rises with the similarity."""
        errors, known = self._errors(self.predicted)[self.measured], self.similarity[self.measured]
        centred = known - known.mean()
        slope = min(centred @ errors / (centred @ centred), 0) if np.ptp(centred) else 0
        mean = errors.mean() or 1
        return np.maximum(mean + slope * (similarity - known.mean()), LEAST_SCALE * mean)

    def _errors(self, answers: np.ndarray) -> np.ndarray:
        """For a bound, the least that the error can be."""
        return np.abs(answers - censoring.nearest(answers, self.y, self.bounds))

    def _conformal(self, scores: np.ndarray, coverage: float) -> float:
        """A new score that is exchangeable with these is at most this, with that probability.

        A bound beyond it is a certain miss. One within it may be a miss too, so it does not count.
        """
        order = np.argsort(scores, kind="stable")
        hits = self.measured[order].cumsum()
        counted = hits + np.arange(len(scores))[::-1]
        return scores[order][np.argmax(hits >= np.round((counted + 1) * coverage, 9))]


@dataclass(frozen=True)
class Platt:
    """`slope * logits + offsets`. The slope is positive, so two classes keep their ranking."""

    slope: float = 1.0
    offsets: np.ndarray | float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return self.slope * logits + self.offsets

    @classmethod
    def fit(cls, logits: np.ndarray, y: np.ndarray) -> Platt:
        """The likeliest, under a standard normal prior on the slope's logarithm and the offsets.

        The prior leaves the logits almost alone if there are few, and keeps the slope finite if
        every one is right.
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
