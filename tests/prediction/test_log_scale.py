"""A run on concentrations must equal a linear run on their logarithms, in other units."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ngnn
from ngnn.data import Dataset, Graphs, Target, targets
from ngnn.engine.objective import Objective
from ngnn.errors import UserError
from ngnn.launch import checks
from ngnn.reporting.diagnosis import diagnose
from ngnn.runs import records
from ngnn.scoring import forest
from ngnn.settings.training import TrainSettings
from tests.prediction.test_explanations import chains
from tests.training import toy

SETTINGS = "dataset.targets=[y]", "policy=none", "policy.hops=", "train.select=valid_loss"
NEW = ["CC(O)C(O)C", "CC(N)C"]


def of_values(*values):
    graphs = Graphs.from_edges(np.ones(len(values), int), np.zeros((2, 0), int))
    return Dataset("toy", graphs, np.array(values, float)[:, None], (Target("v"),), "mae")


@pytest.mark.parametrize(
    ("values", "scale", "log"),
    [
        ((np.float32(0.001), np.nan, 1), None, True),
        ((1, 999), None, False),
        ((0.01, *range(2, 101, 2)), None, False),  # percentages
        ((*range(1, 21), 10_000, 10_000), None, True),
        ((*np.geomspace(1, 9000, 20), *[10_000] * 80, 30_000), None, True),  # mostly at a limit
        ((0, 1, 1e6), None, False),
        ((-1e6, -1), None, False),
        ((np.nan, np.nan), None, False),
        ((1, 1e6), "linear", False),
        ((1, 2), "log", True),
    ],
)
def test_the_values_or_the_setting_choose_the_scale(values, scale, log):
    before = of_values(*values)
    after = targets.with_scale(before, scale)
    assert after.targets[0].log == log == (after.fingerprint != before.fingerprint)


def test_a_linear_target_has_the_fingerprint_that_stored_runs_know():
    dataset = of_values(1, 1e6)
    text = dataset.graphs.fingerprint + "(Target(name='v', classes=(), unit=''),)"
    digest = hashlib.sha256(text.encode() + dataset.y.tobytes())
    assert dataset.fingerprint == digest.hexdigest()[:32]


def test_what_has_no_logarithm_is_refused():
    with pytest.raises(UserError, match="'v' has 2 that are not, down to -3"):
        targets.with_scale(of_values(-3, 0, 5), "log")
    with pytest.raises(UserError, match="applies to real values"):
        targets.with_scale(replace(of_values(0, 1), targets=(Target("v", ("a", "b")),)), "log")


def test_a_wild_output_stays_near_the_labels_on_the_log_scale_only():
    both = Target("log", log=True), Target("linear")
    objective = Objective.fit(both, TrainSettings(), np.array([[1.0, 1], [100, 2], [10_000, 3]]))
    log, linear = objective.answers(np.array([[-500.0] * 2, [0.5] * 2, [500] * 2]))
    assert log == pytest.approx([0.1, 1000, 20_000])
    assert linear == pytest.approx([-498, 2.5, 502])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the runs `molar` and `logarithm`. Values over 1,000 are only bounds."""
    folder, smiles = tmp_path_factory.mktemp("scales"), pd.Series(chains(60))
    exponents = 4 - 1.5 * smiles.str.count("O") + np.random.default_rng(0).normal(0, 0.3, 60)
    for name, y, bound in [("molar", 10**exponents, ">1000"), ("logarithm", exponents, ">3")]:
        table = pd.DataFrame({"smiles": smiles, "y": y.map(repr).where(exponents < 3, bound)})
        table.to_csv(data := folder / f"{name}.csv", index=False)
        toy.train(data, folder / name, *SETTINGS, "train.ensemble_every=2")
    return folder


def test_predictions_intervals_and_explanations_follow_the_logarithms(folder):
    models = [ngnn.load(folder / name) for name in ("molar", "logarithm")]
    molar, logarithm = (model.predict(NEW) for model in models)
    columns = ["y", "y_low", "y_high"]
    np.testing.assert_allclose(molar[columns], 10 ** logarithm[columns], rtol=1e-3)
    assert molar["y_beyond"].equals(logarithm["y_beyond"].str.replace("3", "1000"))
    molar, logarithm = (model.predict(["O"])["y"][0] for model in models)
    assert (
        molar <= 2000 < 10**logarithm
    )  # the checkpoints hold the limit of twice the largest label
    shares, expected = (model.explain(NEW[:1])[["y_share", "y_base"]] for model in models)
    np.testing.assert_allclose(shares, expected, atol=1e-3)


def test_scores_and_misses_are_in_the_users_units(folder):
    molar, logarithm = (pd.read_csv(folder / n / "held_out.csv") for n in ("molar", "logarithm"))
    np.testing.assert_allclose(molar["y_predicted"], 10 ** logarithm["y_predicted"], rtol=1e-3)
    miss = molar["y_measured"].str.lstrip(">").astype(float) - molar["y_predicted"]
    errors = miss.abs().where(molar["y_measured"] != ">1000", miss.clip(lower=0))
    record = records.read(folder / "molar/result.json")
    assert [run.test for run in record.runs] == pytest.approx(errors.groupby(molar["fold"]).mean())
    ours, expected = (diagnose(folder / name)[0].misses for name in ("molar", "logarithm"))
    assert [miss.row for miss in ours] == [miss.row for miss in expected]

    toy.run("task=ensemble", f"checkpoint={folder / 'molar'}", "device=cpu")
    ensemble = records.load(records.Ensemble, folder / "molar/ensemble.json")
    assert ensemble.test_ensemble.mean == pytest.approx(
        np.mean([run.test_ensemble for run in record.runs])
    )


def test_the_forest_is_fitted_to_the_logarithms_too(tmp_path):
    """Nothing tells these graphs apart, so the forest gives the mean on its scale."""
    dataset = replace(of_values(1, 100, 10_000, 5), smiles=np.array(["CC"] * 4))
    config = checks.compose(["dataset=smiles", "dataset.path=none.csv", f"cache_dir={tmp_path}"])
    for scale, expected in [("linear", 3367), (None, 100)]:
        scaled = targets.with_scale(dataset, scale)
        [found] = forest.predictions(config, scaled, np.arange(3), np.array([3]))[forest.NAME]
        assert found.answer == pytest.approx([expected])
