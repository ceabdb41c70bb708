from types import SimpleNamespace

import numpy as np
import pytest

from ngnn.data import Target
from ngnn.data.benchmarks.ogb_library import ogb_module
from ngnn.data.dataset import Dataset, Split
from ngnn.engine.objective import Objective
from ngnn.scoring.held_out import HeldOut, training_ids
from ngnn.settings.training import TrainSettings
from tests.training import toy

BINARY = Target("a", ("0", "1"))
SPLIT = Split(*np.split(np.arange(300), 3))


def held_out(y, targets, metric, bounds=None, **settings):
    objective = Objective.fit(targets, TrainSettings(standardize=False, **settings), y)
    return HeldOut(Dataset("toy", None, y, targets, metric, bounds), SPLIT, objective)


def test_a_limited_evaluation_keeps_to_its_parts_and_keeps_a_rare_class():
    y = np.zeros((300, 1))
    y[[150, 250]] = 1
    graphs = held_out(y, (BINARY,), "rocauc", eval_limit=4)
    for rows, part in ((graphs.valid, SPLIT.valid), (graphs.test, SPLIT.test)):
        assert set(graphs.ids[rows]) < set(part)
        assert sorted(graphs.y[rows, 0]) == [0, 0, 0, 1]


def test_a_limited_training_set_keeps_the_shares_of_classes_that_come_sorted():
    dataset = SimpleNamespace(y=(np.arange(300) >= 70)[:, None] * 1.0, targets=(BINARY,))
    ids = training_ids(dataset, SPLIT, TrainSettings(limit=20))
    assert set(ids) < set(SPLIT.train)
    assert np.bincount(dataset.y[ids, 0].astype(int)).tolist() == [14, 6]


@pytest.mark.parametrize(("name", "metric"), [("ogbg-moltox21", "rocauc"), ("ogbg-molpcba", "ap")])
def test_the_mean_over_columns_is_that_of_ogbs_evaluator(name, metric):
    evaluator, random = ogb_module("graphproppred").Evaluator(name), np.random.default_rng(0)
    y = random.integers(2, size=(300, evaluator.num_tasks)).astype(float)
    y[::3, 0], y[:, 2], y[:, 3] = np.nan, np.nan, 1
    outputs = random.normal(size=(1, 200, evaluator.num_tasks))
    expected = evaluator.eval({"y_true": y[200:], "y_pred": outputs[0, 100:]})[metric]
    scores = held_out(y, (BINARY,) * evaluator.num_tasks, metric).score(outputs)
    assert scores.test_score == pytest.approx(expected)


def test_a_target_of_wide_range_does_not_outweigh_a_narrow_one():
    y = np.random.default_rng(0).normal(size=(300, 2)) * [1, 50]
    graphs = held_out(y, (Target("pIC50"), Target("TPSA")), "mae")
    one_wrong, other_wrong = y[None, 100:] + [2, 0], y[None, 100:] + [0, 10]
    assert graphs.score(other_wrong).valid_score < graphs.score(one_wrong).valid_score
    each = graphs.all_scores(other_wrong).targets
    assert [each[name].test["mae"] for name in each] == pytest.approx([0, 10])


def test_a_bound_is_scored_by_how_far_the_answer_is_on_its_wrong_side():
    y = np.resize([10.0, 10, 2, 4, 6], (300, 1))
    graphs = held_out(y, (Target("v"),), "mae", bounds=np.resize([1, 1, -1, 0, 0], (300, 1)))
    scores = graphs.all_scores(np.resize([99.0, 7, 1, 5, 6], (1, 200, 1)))
    assert scores.test == pytest.approx({"mae": 4 / 5, "rmse": 2**0.5, "r2": 0.5, "spearman": 1})


def test_mixed_targets_are_scored_in_their_own_ways_and_against_a_constant_together():
    y = np.column_stack([np.resize([0.0, 100], 300), np.resize([0, 0, 1, 1], 300)])
    y[::5] = np.nan
    outputs = np.column_stack([np.resize([10.0, 90], 200), np.resize([0, 2, 1, 3], 200)])
    scores = held_out(y, (Target("v"), BINARY), "relative_error").all_scores(outputs[None])
    assert (scores.targets["v"].test["mae"], scores.targets["a"].test["rocauc"]) == (10, 0.75)
    assert scores.test == pytest.approx({"relative_error": (10 / 50 + 0.25 / 0.5) / 2})
    assert scores.constant == {"relative_error": 1}


def test_calling_everything_inactive_is_no_better_than_a_constant():
    y = (np.arange(300) % 20 == 0)[:, None] * 1.0
    scores = held_out(y, (BINARY,), "rocauc").all_scores(np.full((1, 200, 1), -3.0))
    expected = {"rocauc": 0.5, "ap": 0.05, "accuracy": 0.95, "balanced_accuracy": 0.5}
    assert scores.test == scores.constant == pytest.approx(expected)
    assert scores.against_constant("rocauc") == "no better than"


def test_the_output_and_the_report_say_when_a_constant_does_better(ngnn, tmp_path):
    data = toy.write_graphs(tmp_path / "sizes.g6", toy.edge_count)
    wild = "train.lr=100", "train.select=last", "split.only=0"
    assert "worse than a constant" in ngnn(*toy.command(data, "runs/wild", *wild))[1]
    assert ngnn("task=report")[0] == 0
    assert "worse than a constant" in (tmp_path / "work/runs/report/report.md").read_text()


def test_the_limited_sample_is_the_one_that_stored_runs_trained_on():
    dataset = SimpleNamespace(y=np.zeros((300, 1)), targets=(Target("v"),))
    assert training_ids(dataset, SPLIT, TrainSettings(limit=5)).tolist() == [5, 20, 36, 82, 93]


@pytest.mark.parametrize("censored", [0, 0.3, 0.7])
def test_no_constant_beats_the_constant_baseline_by_any_metric(censored):
    random = np.random.default_rng(0)
    y = random.lognormal(size=(100, 1))
    bounds = random.choice([1, 1, -1], (100, 1)) * (random.random((100, 1)) < censored)
    y[0], bounds[0] = np.nan, 0
    graphs = held_out(np.tile(y, (3, 1)), (Target("v"),), "mae", np.tile(bounds, (3, 1)))
    tried = [graphs.all_scores(np.full((1, 200, 1), c)) for c in np.linspace(0, 5, 101)]
    for metric, sign in [("mae", 1), ("rmse", 1), ("r2", -1)]:
        best = min(sign * scores.test[metric] for scores in tried)
        assert best - 0.01 < sign * tried[0].constant[metric] <= best + 1e-12
