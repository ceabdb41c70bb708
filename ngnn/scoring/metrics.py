"""Computes the metrics of one target. NaN stands for a score that is undefined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ngnn.data import censoring
from ngnn.data.dataset import Target
from ngnn.data.targets import applicable
from ngnn.engine.objective import Objective
from ngnn.scoring.predictions import softmax


class Prediction(NamedTuple):
    """Holds the predictions for one target. Each array has one row per example."""

    answer: np.ndarray
    """The predicted class or value."""
    confidence: np.ndarray
    """The score that ROC-AUC and AP rank by, such as the log-odds of the last class."""
    probabilities: np.ndarray | None = None
    """The `[examples, classes]` probabilities, which only a user's metric reads."""

    @classmethod
    def always(cls, answer: float, count: int) -> "Prediction":
        """Return the same prediction for `count` examples."""
        return cls(np.full(count, answer), np.zeros(count))

    def take(self, rows: np.ndarray) -> "Prediction":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Prediction(self.answer[rows], self.confidence[rows], probabilities)


def predictions(
    objective: Objective, outputs: np.ndarray, with_probabilities: bool = False
) -> list[Prediction]:
    """Turn outputs of the shape `[votes, examples, outputs]` into one prediction per target."""
    return [
        Prediction(
            majority(z),
            (z[..., -1] - z[..., 0]).mean(axis=0),
            softmax(z.mean(axis=0)) if with_probabilities else None,
        )
        if target.classes
        else Prediction(target.mean(z), target.mean(z))
        for target, z in zip(objective.targets, objective.answers(outputs), strict=True)
    ]


def majority(logits: np.ndarray) -> np.ndarray:
    """Return the class with the most votes. The lowest class wins a tie."""
    ballots = logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])
    return ballots.sum(axis=0).argmax(axis=-1)


def constant(target: Target, metric: str, y: np.ndarray, bounds: np.ndarray | None = None) -> float:
    """Return the constant prediction that scores best by `metric` on one target's labels `y`."""
    sides = np.zeros(len(y)) if bounds is None else bounds
    known = ~np.isnan(y) & ((sides == 0) | (metric != "r2"))
    y, sides = y[known], sides[known]
    if not len(y):
        return 0.0
    if target.classes:
        return float(np.bincount(y.astype(int)).argmax())
    return censoring.median(y, sides) if metric == "mae" else censoring.filled(y, sides).mean()


def score(
    metric: str, predicted: Prediction, y: np.ndarray, bounds: np.ndarray | None = None
) -> float:
    """Compute one metric over the labelled examples.

    A label that is a bound, such as `>10`, adds error only if the prediction is on its wrong side.
    R² and Spearman's ρ ignore such labels.
    """
    if bounds is not None and metric in ("r2", "spearman"):
        y = np.where(bounds == 0, y, np.nan)
    y = censoring.nearest(predicted.answer, y, bounds)
    known = ~np.isnan(y)
    needs_variety = metric in ("rocauc", "ap", "r2", "spearman")
    if not known.any() or (needs_variety and np.ptp(y[known]) == 0):
        return np.nan
    values = predicted.confidence if metric in ("rocauc", "ap") else predicted.answer
    return float(METRICS[metric](values[known], y[known]))


def relative_error(
    target: Target,
    predicted: Prediction,
    constant: Prediction,
    y: np.ndarray,
    bounds: np.ndarray | None = None,
) -> float:
    """Return the model's error divided by a constant prediction's.

    The error is the MAE for values, 1 - ROC-AUC for two classes, and 1 - accuracy for more.
    """
    metric = applicable(target)[0]
    ours, theirs = (score(metric, each, y, bounds) for each in (predicted, constant))
    if target.classes:
        ours, theirs = 1 - ours, 1 - theirs
    return ours / theirs if theirs > 0 else np.nan


def _ranked(confidence: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the positives and the negatives at each distinct confidence, highest first."""
    level = np.unique(-confidence, return_inverse=True)[1]
    return np.bincount(level, y), np.bincount(level, 1 - y)


def _rocauc(confidence: np.ndarray, y: np.ndarray) -> float:
    positives, negatives = _ranked(confidence, y)
    return negatives @ (positives.cumsum() - positives / 2) / (positives.sum() * negatives.sum())


def _average_precision(confidence: np.ndarray, y: np.ndarray) -> float:
    positives, negatives = _ranked(confidence, y)
    return positives @ (positives.cumsum() / (positives + negatives).cumsum()) / positives.sum()


def _mean_ranks(values: np.ndarray) -> np.ndarray:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[level]


def _spearman(answer: np.ndarray, y: np.ndarray) -> float:
    """Return SciPy's `spearmanr`, but 0 for a constant prediction, so that it can be compared."""
    return np.corrcoef(_mean_ranks(answer), _mean_ranks(y))[0, 1] if np.ptp(answer) else 0.0


# These match scikit-learn's metrics, whose import and input checks would slow down small runs.
METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float | np.floating]] = {
    "rocauc": _rocauc,
    "ap": _average_precision,
    "accuracy": lambda answer, y: np.mean(answer == y),
    "balanced_accuracy": lambda answer, y: np.mean([np.mean(answer[y == c] == c) for c in set(y)]),
    "mae": lambda answer, y: np.abs(answer - y).mean(),
    "rmse": lambda answer, y: np.square(answer - y).mean() ** 0.5,
    "r2": lambda answer, y: 1 - np.square(answer - y).mean() / y.var(),
    "spearman": _spearman,
}
