import json
import shutil

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem, DataStructs
from rdkit.Chem import AllChem
from sklearn import metrics

import ngnn
from ngnn.errors import UserError
from ngnn.runs.folder import RunFolder
from tests.prediction.test_explanations import chains
from tests.training import toy


@pytest.fixture(scope="module")
def table():
    smiles = list(dict.fromkeys(map(Chem.CanonSmiles, chains(700))))[:420]
    table, noise = pd.DataFrame({"smiles": smiles}), np.random.default_rng(0).normal(size=420)
    table["y"] = table["smiles"].str.count("O") + noise / 2
    table["kind"] = np.where(table["smiles"].str.count("N") + noise > 1, "base", "other")
    return table


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    """Of the first 120 molecules. Every tenth value is only a bound, and a far one."""
    folder, own = tmp_path_factory.mktemp("trust"), table[:120].astype(str)
    own.loc[::10, "y"] = ">-50"
    own.to_csv(folder / "own.csv")
    toy.train(
        folder / "own.csv",
        folder / "run",
        "dataset.targets=[y,kind]",
        "policy=none",
        "policy.hops=",
    )
    return folder / "run"


def scored(run, table, folder, *changes):
    table.to_csv(source := folder / "new.csv", index=False)
    command = f"checkpoint={run}", f"dataset.path={source}", f"output_dir={folder}"
    toy.run("task=predict", *command, *changes)
    return pd.read_csv(folder / "predictions.csv"), json.loads((folder / "scores.json").read_text())


def test_a_labelled_file_is_scored_and_its_values_lie_in_their_intervals(run, table, tmp_path):
    fresh = table[120:].reset_index(drop=True)
    rows, scores = scored(run, fresh, tmp_path, "dataset.targets=[y,kind]")
    inside = fresh["y"].between(rows["y_low"], rows["y_high"]).mean()
    assert inside == pytest.approx(0.9, abs=0.08)  # 2.5 standard errors of 108 and 300 molecules
    assert scores["y"]["coverage"] == pytest.approx(inside) and scores["y"]["labels"] == 300
    assert scores["y"]["mae"] == pytest.approx(metrics.mean_absolute_error(fresh["y"], rows["y"]))
    ranked = metrics.roc_auc_score(fresh["kind"] == "base", rows["kind_p_base"])
    assert scores["kind"]["rocauc"] == pytest.approx(ranked, abs=1e-3)
    assert scores["kind"]["accuracy"] == pytest.approx((fresh["kind"] == rows["kind"]).mean())


def test_scores_pass_over_gaps_and_unreadable_rows_and_respect_bounds(run, tmp_path):
    few = pd.DataFrame({"smiles": ["CCO", "oops", "CCN", "CCC"], "Y": ["1", "2", "<100", "ND"]})
    rows, scores = scored(run, few, tmp_path, "dataset.targets=[Y]")
    assert scores["y"]["labels"] == 2
    assert scores["y"]["mae"] == pytest.approx(abs(rows["y"][0] - 1) / 2)
    inside = rows["y_low"][0] <= 1 <= rows["y_high"][0]
    assert scores["y"]["coverage"] == inside
    missed = few.assign(Y=[str(rows["y"][0]), "2", ">100", "<100"])
    assert scored(run, missed, tmp_path, "dataset.targets=[Y]")[1]["y"]["coverage"] == 0.5
    few["kind"] = ["BASE", "", "acid", "other"]
    with pytest.raises(UserError, match="line 4: 'acid' is none of the model's classes"):
        scored(run, few, tmp_path, "dataset.targets=[kind]")
    with pytest.raises(UserError, match="The model has no column 'smiles'"):
        scored(run, few, tmp_path, "dataset.targets=[smiles]")


def test_only_test_examples_set_an_interval(run, table):
    errors = ngnn.load(run).held_out.errors(0)
    measured = table["y"][:120].drop(range(0, 120, 10))
    np.testing.assert_allclose(sorted(errors.y[errors.measured]), sorted(measured))
    assert errors.y[errors.bounds > 0].tolist() == [-50] * 12
    assert ngnn.load(run, coverage=0.999).predict(["CCO"])["y_low"].isna().all()


def test_the_nearest_molecule_is_the_most_similar_that_a_fold_trained_on(run, table):
    new = [*table["smiles"][118:122], "O"]
    rows = ngnn.load(run).predict(new)
    bits = {
        smiles: AllChem.GetMorganFingerprintAsBitVect(Chem.MolFromSmiles(smiles), 2)
        for smiles in [*table["smiles"][:122], "O"]
    }
    for row in rows.itertuples():
        likeness = {
            known: DataStructs.TanimotoSimilarity(bits[row.input], bits[known])
            for known in table["smiles"][:120]
        }
        assert row.similarity == likeness[row.nearest] == max(likeness.values())
    assert (rows["y_high"] - rows["y_low"]).idxmax() == 4


def test_a_run_without_held_out_predictions_predicts_without_them(run, tmp_path):
    older = shutil.copytree(run, tmp_path / "run")
    for fold in range(3):
        RunFolder(older).fold(fold).held_out.unlink()
    bare, full = (ngnn.load(folder).predict(["CCO", "CC(N)C"]) for folder in (older, run))
    assert set(full) - set(bare) == {"y_low", "y_high"} and bare["y"].equals(full["y"])
    assert not np.allclose(bare["kind_p_base"], full["kind_p_base"])


@pytest.mark.parametrize("name", ["molecules.npz", "fold-1/held_out.npz"])
def test_a_lost_file_stops_predictions_and_the_advice_restores_them(run, tmp_path, name):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / name).unlink()
    with pytest.raises(UserError, match=f"{name} is missing.*repeat the command"):
        ngnn.load(copy)
    toy.train(
        run.parent / "own.csv", copy, "dataset.targets=[y,kind]", "policy=none", "policy.hops="
    )
    assert ngnn.load(copy).predict(["CCO"]).equals(ngnn.load(run).predict(["CCO"]))
