import sys

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ngnn.config.training import TrainSettings
from ngnn.data import Target
from ngnn.training.metrics import score
from ngnn.training.objective import Objective

BINARY = Target("a", ("0", "1"))


def scored(metric, targets, outputs, y, **settings):
    y = np.array(y, float)
    objective = Objective.fit(targets, TrainSettings(standardize=False, **settings), y)
    return score(metric, objective, np.array(outputs, float), y)


@pytest.mark.parametrize(
    ("metric", "reference"), [("rocauc", roc_auc_score), ("ap", average_precision_score)]
)
def test_ranking_metrics_skip_missing_labels_and_columns_that_lack_a_class(metric, reference):
    random = np.random.default_rng(0)
    outputs, y = random.normal(size=(40, 4)), random.integers(2, size=(40, 4)).astype(float)
    y[:10, 0], y[:, 2], y[:, 3] = np.nan, np.nan, 1
    expected = (reference(y[10:, 0], outputs[10:, 0]) + reference(y[:, 1], outputs[:, 1])) / 2
    assert scored(metric, (BINARY,) * 4, [outputs], y) == pytest.approx(expected)
    assert sys.modules["outdated"] is None, "ogb must not be able to look for updates"


def test_a_split_of_one_class_has_no_rocauc():
    assert np.isnan(scored("rocauc", (BINARY,), [[[0.3], [0.1]]], [[1], [1]]))


def test_two_logits_rank_by_their_difference():
    outputs = [[[5, 4], [0, 1], [-3, 0]]]
    assert scored("rocauc", (BINARY,), outputs, [[0], [1], [1]], binary_logits=2) == 1


def test_accuracy_takes_the_majority_of_votes_rather_than_their_mean():
    assert scored("accuracy", (BINARY,), [[[0.1]], [[0.1]], [[-9]]], [[1]]) == 1


def test_tied_votes_go_to_the_lowest_class():
    votes = [[[0, 0, 9]], [[0, 1, 0]]]
    assert scored("accuracy", (Target("a", ("x", "y", "z")),), votes, [[1]]) == 1


def test_errors_average_the_votes_and_then_the_columns():
    votes = [[[0, 0], [0, 0]], [[2, 2], [2, 2]]]
    y, targets = [[4, 2], [5, np.nan]], (Target("a"), Target("b"))
    assert scored("mae", targets, votes, y) == pytest.approx((3.5 + 1) / 2)
    assert scored("rmse", targets, votes, y) == pytest.approx((12.5**0.5 + 1) / 2)
