"""Trains with chosen losses and metrics, and uses the runs after the user's code is gone."""

import sys

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import balanced_accuracy_score, brier_score_loss

from ngnn.errors import UserError
from ngnn.launch import checks
from ngnn.prediction.calibration_set import CalibrationSet
from ngnn.prediction.saved_run import open_runs
from ngnn.runs import identity
from ngnn.runs.folder import RunFolder
from ngnn.scoring import metrics, selection
from ngnn.scoring.predictions import softmax
from ngnn.settings.training import TrainSettings
from tests.training import toy

CODE = """
from sklearn.metrics import brier_score_loss

def brier(y, y_prob):
    return brier_score_loss(y, y_prob)

def squared(outputs, labels):
    return (outputs.sigmoid() - labels).square().mean()
"""


def test_spearman_is_scipys_with_ties_and_missing_labels():
    answer, y = np.random.default_rng(0).integers(6, size=(2, 50)).astype(float)
    y[::7] = np.nan
    expected = spearmanr(answer, y, nan_policy="omit").statistic
    ours = metrics.score("spearman", metrics.Prediction(answer, answer), y)
    assert ours == pytest.approx(expected)
    assert metrics.score("spearman", metrics.Prediction.always(1, 50), y) == 0


@pytest.mark.parametrize(("metric", "best"), [("max:a.b", 3), ("min:a.b", 2), ("r2", 3)])
def test_the_direction_picks_the_epoch_and_an_undefined_score_never_does(metric, best):
    costs = selection.costs([np.nan, 1, 3, 2], "valid_score", metric)
    assert selection.lowest(costs, TrainSettings()) == best


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset.metric=sklearn.metrics.f1_score", "if higher is better"),
        ("dataset.metric=max:sklearn.metrics.absent", "cannot be imported"),
        ("loss._target_=torch.nn.Absent", "cannot be imported"),
        ("loss.gamma=1", "no effect"),
    ],
)
def test_a_bad_setting_is_refused_at_once(override, message):
    with pytest.raises(UserError, match=message):
        checks.compose([override])


def test_one_loss_has_one_identity():
    def settings(*overrides):
        return identity.settings(checks.compose(overrides))

    assert not [key for key in settings() if key.startswith("loss")]
    assert settings("loss=mse") == settings("train.regression_loss=mse") != settings()


def test_a_run_is_reported_and_predicts_without_its_loss_and_metric(
    graphs, tmp_path, monkeypatch, ngnn
):
    (code := tmp_path / "own_scores.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    own = "dataset.metric=min:own_scores.brier", "loss._target_=own_scores.squared"
    others = "train.class_weights=balanced", "train.ensemble_every=1", "split.only=0"
    record = toy.train(graphs, folder := tmp_path / "run", *own, *others)
    [run], held_out = record.runs, RunFolder(folder).held_out()[0]
    y, logits = held_out.y[held_out.test, 0], held_out.selected[0][held_out.test]
    assert run.valid == min(run.valid_score) and record.settings["code.scoring"]
    assert run.test == pytest.approx(brier_score_loss(y, 1 / (1 + np.exp(-logits[:, 1]))), 1e-4)
    assert run.scores.test["balanced_accuracy"] == balanced_accuracy_score(y, logits.argmax(1))
    with pytest.raises(UserError, match=r"predict\.trust"):
        toy.run("task=ensemble", f"checkpoint={folder}")
    toy.run("task=ensemble", f"checkpoint={folder}", "predict.trust=true")

    code.unlink()
    del sys.modules["own_scores"]
    toy.run("task=predict", f"checkpoint={folder}", f"dataset.path={graphs}")
    status, output = ngnn("task=report", f"report.folders=[{folder}]")[:2]
    assert status == 0 and "own_scores.brier, lower is better" in " ".join(output.split())


@pytest.mark.slow
def test_calibration_undoes_the_class_weights(tmp_path):
    data = toy.write_graphs(
        tmp_path / "rare.g6", lambda i, graph: "rare" if i % 5 == 0 else "usual"
    )
    toy.train(data, tmp_path / "run", "train.class_weights=balanced", "train.epochs=1")
    config = checks.compose(["task=predict", f"checkpoint={tmp_path / 'run'}"])
    [saved] = open_runs(config)
    logits = np.vstack([fold.selected[0][fold.test] for fold in saved.folder.held_out().values()])
    calibrated = softmax(CalibrationSet([saved]).platt(0)(logits))
    assert calibrated[:, 1].mean() == pytest.approx(11 / 51, abs=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("loss=huber", "is for real values"),
        ("loss._target_=torch.nn.MSELoss", "It is given logits"),
        ("dataset.metric=max:sklearn.metrics.f1_score", "must return one number"),
    ],
)
def test_an_unsuitable_loss_or_metric_leaves_no_failed_run(tmp_path, change, message):
    data = toy.write_graphs(tmp_path / "three.g6", lambda i, graph: "abc"[i % 3])
    with pytest.raises(UserError, match=message):
        toy.train(data, tmp_path / "run", change)
    assert not (tmp_path / "run").exists()
