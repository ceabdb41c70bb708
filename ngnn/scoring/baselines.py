"""Scores methods without a GNN on the same held-out examples as the model."""

from collections.abc import Callable

import numpy as np

from ngnn.data.dataset import Dataset
from ngnn.data.links.examples import LinkExamples
from ngnn.runs.records import Scores
from ngnn.scoring import forest
from ngnn.scoring.held_out import HeldOut
from ngnn.scoring.metrics import Prediction
from ngnn.settings.root import Config

Source = Callable[[Config, Dataset, np.ndarray, np.ndarray], dict[str, list[Prediction]]]
"""A function from a fold's training indices and held-out indices to baselines' predictions.

It returns, by the baseline's name, one prediction per target. It returns an empty dictionary if it
does not apply to the run.
"""


def _link_heuristics(
    config: Config, dataset: Dataset, train_ids: np.ndarray, ids: np.ndarray
) -> dict[str, list[Prediction]]:
    if not isinstance(dataset, LinkExamples):
        return {}
    found = dataset.heuristic_scores(ids)
    return {name: [Prediction((score > 0).astype(int), score)] for name, score in found.items()}


SOURCES: tuple[Source, ...] = (_link_heuristics, forest.predictions)


def scores(
    config: Config, dataset: Dataset, train_ids: np.ndarray, held_out: HeldOut
) -> dict[str, Scores]:
    return {
        name: held_out.scores_of(predicted)
        for source in SOURCES
        for name, predicted in source(config, dataset, train_ids, held_out.ids).items()
    }
