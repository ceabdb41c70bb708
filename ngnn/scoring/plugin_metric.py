"""Calls the user's function that `dataset.metric=max:PATH` or `min:PATH` names."""

import inspect
import math

import numpy as np

from ngnn.engine.losses import imported
from ngnn.errors import UserError
from ngnn.settings.data import metric_function

PROBABILITY_NAMES = ("y_score", "y_prob", "y_proba", "probabilities")
"""A function gets probabilities if its second parameter has one of these names."""


class PluginMetric:
    """Scores one target with a function of the labels and the predictions, as in scikit-learn.

    Args:
        metric: The value of `dataset.metric`.
    """

    def __init__(self, metric: str) -> None:
        self.name = metric
        self.function = imported("dataset.metric", str(metric_function(metric)))
        try:
            signature = inspect.signature(self.function)
            bound = signature.bind(None, None)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"dataset.metric={metric} must take the labels and the predictions: {error}"
            ) from None
        self.takes_probabilities = list(bound.arguments)[-1] in PROBABILITY_NAMES

    def __call__(
        self, y: np.ndarray, answer: np.ndarray, probabilities: np.ndarray | None, classes: int
    ) -> float:
        """Return the score over the known labels, or NaN if it is undefined."""
        if not (known := ~np.isnan(y)).any():
            return math.nan
        kind = int if classes else float
        predicted = answer[known].astype(kind)
        if classes and self.takes_probabilities:
            if probabilities is None:  # a link heuristic only ranks
                return math.nan
            predicted = probabilities[known, 1] if classes == 2 else probabilities[known]
        try:
            score = float(self.function(y[known].astype(kind), predicted))
        except Exception as error:
            raise UserError(
                f"dataset.metric={self.name} must return one number, or NaN where it is "
                f"undefined. On {known.sum()} labels it gave {type(error).__name__}: {error}"
            ) from error
        return score if math.isfinite(score) else math.nan
