"""Chooses the examples of a fold to train and score on, and scores a model's outputs."""

import warnings
from typing import NamedTuple

import numpy as np
import torch

from ngnn.data import censoring
from ngnn.data.dataset import Dataset, Split
from ngnn.engine.objective import Objective, Scale
from ngnn.runs.records import Score, Scores, has_unit
from ngnn.scoring import metrics
from ngnn.scoring.metrics import Prediction
from ngnn.scoring.plugin_metric import PluginMetric
from ngnn.settings.data import RELATIVE_ERROR, metric_function
from ngnn.settings.training import TrainSettings

STANDARD_UNIT = "standard deviations"
"""Errors of several targets are averaged in this unit, so that none outweighs the others."""


def training_ids(dataset: Dataset, split: Split, settings: TrainSettings) -> np.ndarray:
    """Return the training examples, at most `train.limit`. The run's seed does not affect them."""
    if settings.limit_to == "first" or len(split.train) <= (settings.limit or np.inf):
        return split.train[: settings.limit]
    # NumPy promises the same stream in all versions for RandomState, but not for Generator.
    shuffled = np.random.RandomState(np.random.PCG64(0)).permutation(split.train)
    if not any(target.classes for target in dataset.targets):
        return np.sort(shuffled[: settings.limit])
    return np.sort(_stratified_sample(shuffled, dataset.y[shuffled], settings.limit))


def held_out_ids(dataset: Dataset, split: Split, settings: TrainSettings) -> list[np.ndarray]:
    """Return the validation examples and the test examples that are scored."""
    return [
        _stratified_sample(ids, dataset.y[ids, :1], settings.eval_limit)
        for ids in (split.valid, split.test)
    ]


def _stratified_sample(ids: np.ndarray, labels: np.ndarray, limit: int | None) -> np.ndarray:
    """Return at most `limit` examples, evenly spaced by label so that rare classes are kept."""
    if limit is None or limit >= len(ids):
        return ids
    return ids[np.lexsort(labels.T[::-1])[np.linspace(0, len(ids) - 1, limit, dtype=int)]]


class EpochScores(NamedTuple):
    valid_loss: float
    valid_score: float
    test_score: float


class HeldOut:
    """Scores a model's outputs on a fold's validation and test examples.

    `ids` lists both kinds of example together, and `valid` and `test` are positions in it, which
    may overlap. Outputs have the shape `[votes, len(ids), outputs]`. A vote is one forward pass
    with newly sampled subgraphs; a deterministic model has one.
    """

    def __init__(self, dataset: Dataset, split: Split, objective: Objective) -> None:
        settings = objective.settings
        valid, test = held_out_ids(dataset, split, settings)
        self.ids, rows = np.unique(np.concatenate([valid, test]), return_inverse=True)
        self.valid, self.test = np.split(rows, [len(valid)])
        self.y, self.metric, self.objective = dataset.y[self.ids], dataset.metric, objective
        self.bounds, trained = dataset.bounds_of(self.ids), training_ids(dataset, split, settings)
        y, bounds = dataset.y[trained], dataset.bounds_of(trained)
        self._error_units = Scale.of(censoring.filled(y, bounds), len(dataset.targets) > 1).spread
        self._constants = [
            {
                name: metrics.constant(t, name, y[:, i], None if bounds is None else bounds[:, i])
                for name in metrics.applicable(t)
            }
            for i, t in enumerate(dataset.targets)
        ]
        self._plugin = PluginMetric(self.metric) if metric_function(self.metric) else None
        self._training_labels = y if self._plugin else y[:0]

    @property
    def has_valid_score(self) -> bool:
        scores = self._by_target(self.metric, None, self.valid)
        if self._plugin:  # a correlation, for example, is undefined only for a constant
            scores += self._by_target(self.metric, self._perfect_predictions(), self.valid)
        return not np.isnan(scores).all()

    def score(self, outputs: np.ndarray) -> EpochScores:
        mean = torch.from_numpy(outputs[:, self.valid].mean(axis=0))
        loss = self.objective.loss(mean, self.objective.labels(self.y, self.bounds)[self.valid])
        predicted = self._predictions(outputs)
        valid, test = (
            self._mean(self.metric, self._by_target(self.metric, predicted, rows))
            for rows in (self.valid, self.test)
        )
        return EpochScores(loss.item(), valid, test)

    def all_scores(self, outputs: np.ndarray) -> Scores:
        return self.scores_of(self._predictions(outputs))

    def scores_of(self, predicted: list[Prediction]) -> Scores:
        """Compute every applicable metric from one prediction per target, ordered like `ids`."""
        targets = self.objective.targets
        mixed = self.metric == RELATIVE_ERROR
        names = (RELATIVE_ERROR,) if mixed else min(map(metrics.applicable, targets), key=len)
        names = (self.metric, *names) if self._plugin else names
        parts: dict[str, tuple[list[Prediction] | None, np.ndarray]] = {
            "valid": (predicted, self.valid),
            "test": (predicted, self.test),
            "constant": (None, self.test),
        }
        found = {
            part: {name: self._by_target(name, *arguments) for name in names}
            for part, arguments in parts.items()
        }
        means = {
            part: {name: self._mean(name, values) for name, values in scores.items()}
            for part, scores in found.items()
        }
        each = {
            target.name: {
                part: {name: found[part][name][i] for name in names}
                | {m: self._score(m, i, *parts[part]) for m in metrics.applicable(target) if mixed}
                for part in parts
            }
            for i, target in enumerate(targets if len(targets) > 1 else ())
        }
        return Scores.model_validate({**means, "targets": each})

    def _predictions(self, outputs: np.ndarray) -> list[Prediction]:
        return metrics.predictions(self.objective, outputs, self._plugin is not None)

    def _perfect_predictions(self) -> list[Prediction]:
        return [
            Prediction(y, y, np.eye(len(t.classes))[y.astype(int)] if t.classes else None)
            for t, y in zip(self.objective.targets, np.nan_to_num(self.y).T, strict=True)
        ]

    def _plugin_score(
        self, column: int, predicted: list[Prediction] | None, rows: np.ndarray
    ) -> float:
        """Score one target by the user's function.

        The constant prediction is the training labels' mean, or their most common class with the
        classes' frequencies as its probabilities.
        """
        assert self._plugin is not None
        classes = len(self.objective.targets[column].classes)
        if predicted is not None:
            answer, _, probabilities = predicted[column].take(rows)
        else:
            answer = np.full(len(rows), self._constants[column]["accuracy" if classes else "rmse"])
            counts = (self._training_labels[:, column, None] == np.arange(classes)).sum(axis=0)
            probabilities = np.tile(counts / max(counts.sum(), 1), (len(rows), 1))
        bounds = None if self.bounds is None else self.bounds[rows, column]
        y = censoring.nearest(answer, self.y[rows, column], bounds)
        with warnings.catch_warnings(action="ignore" if predicted is None else None):
            return self._plugin(y, answer, probabilities, classes)

    def _by_target(
        self, metric: str, predicted: list[Prediction] | None, rows: np.ndarray
    ) -> list[float]:
        return [self._score(metric, column, predicted, rows) for column in range(self.y.shape[1])]

    def _score(
        self, metric: str, column: int, predicted: list[Prediction] | None, rows: np.ndarray
    ) -> float:
        """Score one target's predictions, or the best constant prediction if given None."""
        if self._plugin and metric == self.metric:
            return self._plugin_score(column, predicted, rows)
        target, y = self.objective.targets[column], self.y[rows, column]
        bounds = None if self.bounds is None else self.bounds[rows, column]
        own_metric = metrics.applicable(target)[0] if metric == RELATIVE_ERROR else metric
        constant = Prediction.always(self._constants[column][own_metric], len(rows))
        ours = constant if predicted is None else predicted[column].take(rows)
        if metric == RELATIVE_ERROR:
            return metrics.relative_error(target, ours, constant, y, bounds)
        return metrics.score(metric, ours, y, bounds)

    def _mean(self, metric: str, scores: list[float]) -> float:
        """Average the targets' scores, leaving out those that are undefined."""
        return Score.of(
            np.divide(scores, self._error_units if has_unit(metric) else 1).tolist()
        ).mean
