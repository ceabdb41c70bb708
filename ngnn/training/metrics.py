"""Scores of `[votes, graphs, outputs]` model outputs. A deterministic model casts one vote."""

from functools import cache
from typing import Any

import numpy as np

from ngnn.config.data import Metric
from ngnn.data.ogb_library import ogb_module
from ngnn.training.objective import Objective

# OGB makes its evaluators by data set. Each of these stands for its metric.
OGB_SETS = {"rocauc": "ogbg-molhiv", "ap": "ogbg-molpcba", "rmse": "ogbg-molesol"}


def scorable(metric: Metric, y: np.ndarray) -> np.ndarray:
    """Which columns have the labels that the metric needs."""
    if metric in ("rocauc", "ap"):
        return (y == 0).any(axis=0) & (y == 1).any(axis=0)
    return ~np.isnan(y).all(axis=0)


def score(metric: Metric, objective: Objective, outputs: np.ndarray, y: np.ndarray) -> float:
    """The mean of the metric over the scorable columns, or NaN if there are none."""
    columns = scorable(metric, y)
    if not columns.any():
        return float("nan")
    y, predicted = y[:, columns], _predicted(metric, objective, outputs)[:, columns]
    if metric in OGB_SETS:
        evaluator = _ogb_evaluator(OGB_SETS[metric], y.shape[1])
        return float(evaluator.eval({"y_true": y, "y_pred": predicted})[metric])
    known = ~np.isnan(y)
    entries = predicted == y if metric == "accuracy" else np.abs(predicted - y)
    return float(np.mean(entries, axis=0, where=known).mean())


def majority(logits: np.ndarray) -> np.ndarray:
    """The class that most votes put first; of tied classes, the lowest."""
    ballots = logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])
    return ballots.sum(axis=0).argmax(axis=-1)


def _predicted(metric: Metric, objective: Objective, outputs: np.ndarray) -> np.ndarray:
    if metric == "accuracy":
        return np.stack([majority(z) for z in objective.logits(outputs)], axis=1)
    mean = outputs.mean(axis=0)
    if metric in ("rocauc", "ap"):
        return np.stack([z[:, -1] - z[:, 0] for z in objective.logits(mean)], axis=1)
    return objective.values(mean)


@cache
def _ogb_evaluator(name: str, num_tasks: int) -> Any:
    evaluator = ogb_module("graphproppred").Evaluator(name)
    evaluator.num_tasks = num_tasks
    return evaluator
