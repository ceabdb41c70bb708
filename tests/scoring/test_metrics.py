import numpy as np
import pytest
from sklearn import metrics as reference

from ngnn.data import Target
from ngnn.engine.objective import Objective
from ngnn.scoring import metrics
from ngnn.scoring.metrics import Prediction
from ngnn.settings.training import TrainSettings

BINARY = Target("a", ("0", "1"))


def scored(metric, target, outputs, y, **settings):
    y = np.array(y, float)
    objective = Objective.fit((target,), TrainSettings(standardize=False, **settings), y)
    (predicted,) = metrics.predictions(objective, np.array(outputs, float))
    return metrics.score(metric, predicted, y[:, 0])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("rocauc", reference.roc_auc_score),
        ("ap", reference.average_precision_score),
        ("accuracy", reference.accuracy_score),
        ("balanced_accuracy", reference.balanced_accuracy_score),
        ("mae", reference.mean_absolute_error),
        ("rmse", reference.root_mean_squared_error),
        ("r2", reference.r2_score),
    ],
)
def test_each_score_is_scikit_learns_with_ties_and_missing_labels(metric, expected):
    random = np.random.default_rng(0)
    values = random.integers(2 if "accuracy" in metric else 9, size=60).astype(float)
    y = (random.random(60) < 0.3).astype(float)
    y[:10] = np.nan
    ours = metrics.score(metric, Prediction(values, values), y)
    assert ours == pytest.approx(expected(y[10:], values[10:]))


def test_a_split_of_one_class_has_no_rocauc():
    assert np.isnan(scored("rocauc", BINARY, [[[0.3], [0.1]]], [[1], [1]]))


def test_two_logits_rank_by_their_difference():
    outputs = [[[5, 4], [0, 1], [-3, 0]]]
    assert scored("rocauc", BINARY, outputs, [[0], [1], [1]], binary_logits=2) == 1


def test_accuracy_takes_the_majority_of_votes_rather_than_their_mean():
    assert scored("accuracy", BINARY, [[[0.1]], [[0.1]], [[-9]]], [[1]]) == 1


def test_tied_votes_go_to_the_lowest_class():
    votes = [[[0, 0, 9]], [[0, 1, 0]]]
    assert scored("accuracy", Target("a", ("x", "y", "z")), votes, [[1]]) == 1


def test_errors_are_those_of_the_mean_vote():
    assert scored("mae", Target("a"), [[[0], [0]], [[2], [2]]], [[4], [5]]) == 3.5
