import numpy as np
import pytest
from scipy.special import expit, softmax

from ngnn.prediction.calibration import HeldOutErrors, Platt, errors_needed


def series(random, count):
    """Errors have heavy tails, and grow away from the training set."""
    similarity, predicted = random.uniform(0.4, 1, count), random.normal(6, 1, count)
    return predicted + random.laplace(0, 1.1 - similarity), predicted, similarity, np.zeros(count)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_their_share_near_the_training_set_and_far_from_it(coverage):
    random = np.random.default_rng(0)
    errors = HeldOutErrors(*series(random, 4000))
    y, predicted, similarity, _ = series(random, 20000)
    low, high = errors.interval(predicted, similarity, coverage)
    inside = (low <= y) & (y <= high)
    for rows in (similarity < 0.6, similarity > 0.8):
        assert inside[rows].mean() == pytest.approx(coverage, abs=0.03)


def test_few_errors_give_the_rank_that_keeps_the_promise():
    assert [errors_needed(coverage) for coverage in (0.5, 0.8, 0.9, 0.99)] == [1, 4, 9, 99]
    for count, rank in [(9, 9), (18, 18), (19, 18), (99, 90)]:
        zeros = np.zeros(count)
        errors = HeldOutErrors(np.arange(1.0, count + 1), zeros, zeros + 1, zeros)
        interval = errors.interval(np.zeros(1), np.ones(1), 0.9)
        np.testing.assert_allclose(interval, [[-rank], [rank]])


@pytest.mark.parametrize("side", [1, -1])
def test_bounds_that_the_model_missed_widen_the_intervals(side):
    """Some molecules are inactive for no reason that it sees, and their labels are only bounds."""
    random, count = np.random.default_rng(0), 4000
    predicted, similarity = random.normal(0, 1, count), np.ones(count)
    true = np.where(random.random(count) < 0.15, 3.01, predicted + random.normal(0, 0.3, count))
    errors = HeldOutErrors(side * true.clip(max=3), side * predicted, similarity, side * (true > 3))
    for likeness in (similarity, 0 * similarity):
        low, high = errors.interval(side * predicted, likeness, 0.9)
        assert 0.88 < np.mean((low <= side * true) & (side * true <= high)) < 0.95


def test_a_foreign_molecule_gets_at_least_the_interval_of_a_blind_guess():
    errors = HeldOutErrors(*series(np.random.default_rng(0), 1000))
    low, high = errors.interval(np.full(2, 8.0), np.array([0.02, 0.7]), 0.9)
    blind = ((low[:, None] <= errors.y) & (errors.y <= high[:, None])).mean(axis=1)
    assert blind[0] >= 0.9 and blind[1] < 0.3


@pytest.mark.parametrize("classes", [2, 4])
def test_overconfident_and_biased_logits_give_back_the_true_probabilities(classes):
    random = np.random.default_rng(0)
    true = random.normal(size=(8000, classes))
    y, logits = (true + random.gumbel(size=true.shape)).argmax(axis=1), 3 * true + range(classes)
    found = softmax(Platt.fit(logits, y)(logits), axis=1)
    assert np.abs(found - softmax(true, axis=1)).max() < 0.04


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]])
def test_a_handful_of_examples_gives_no_certainty_and_keeps_the_ranking(y):
    logits = np.column_stack([np.zeros(4), [-1, -0.5, 0.5, 1]])
    p = expit(np.diff(Platt.fit(logits, np.array(y))(logits))[:, 0])
    assert (np.diff(p) > 0).all() and p.min() > 0.05 and p.max() < 0.95
