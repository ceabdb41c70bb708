import csv
import json
import shutil

import numpy as np
import pytest

from ngnn import data
from ngnn.data.splits import folds
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from tests.training import toy

MOLECULES = [f"{'C' * length}{end}" for length in range(1, 13) for end in ("O", "N", "Cl")]
KINDS = {"O": "alcohol", "N": "amine", "l": "=halide"}


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def predict(checkpoint, source, folder, *changes):
    overrides = [f"checkpoint={checkpoint}", f"dataset.path={source}", f"output_dir={folder}"]
    toy.run("task=predict", "device=cpu", *overrides, *changes)
    with (folder / "predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = [[smiles, KINDS[smiles[-1]], 500.5 + 14 * len(smiles)] for smiles in MOLECULES]
    return write(tmp_path_factory.mktemp("own") / "own.csv", ["smiles", "kind", "mass"], rows)


@pytest.fixture(scope="module")
def regressor(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressor")
    changes = ("dataset.targets=[mass]", "split.only=0", "train.ensemble_every=2")
    return folder, toy.train(table, folder, *changes).runs[0]


@pytest.fixture(scope="module")
def classifier(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    changes = ("dataset.targets=[kind]", "train.epochs=25", "aggregation.graph_pool=max")
    toy.train(table, folder, *changes, "train.select=last")
    return folder


def test_predictions_have_the_errors_that_training_reported(regressor, table, tmp_path):
    folder, run = regressor
    config = compose(toy.command(table, folder, "dataset.targets=[mass]"))
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    test = folds(dataset, config.split)[0].test
    for members, expected in [("auto", run.test_ensemble), ("selected", run.test)]:
        rows = predict(folder, table, tmp_path, f"predict.members={members}")
        errors = np.abs(column(rows, "mass") - dataset.y[:, 0])
        assert errors[test].mean() == pytest.approx(expected, rel=1e-4)
    assert {row["mass_spread"] for row in rows} == {""}


def test_runs_are_averaged_in_the_users_units_with_their_spread(regressor, table, tmp_path):
    first, second = regressor[0], tmp_path / "second"
    toy.train(table, second, "dataset.targets=[mass]", "split.only=1", "seed=1")
    *alone, together = (
        predict(checkpoint, table, tmp_path, "predict.members=selected")
        for checkpoint in (first, second, f"[{first},{second}]")
    )
    values = [column(rows, "mass") for rows in alone]
    np.testing.assert_allclose(column(together, "mass"), np.mean(values, axis=0))
    spread = np.std(values, axis=0, ddof=1)
    np.testing.assert_allclose(column(together, "mass_spread"), spread, atol=1e-4)


def test_a_moved_run_names_classes_and_keeps_unreadable_rows_in_place(classifier, tmp_path):
    moved = shutil.copytree(classifier, tmp_path / "moved")
    molecules = [["CCCO"], ["=1+1"], ["CCCCN"], ["C1CC"], ["CCCCl"]]
    source = write(tmp_path / "new.csv", ["SMILES"], molecules)
    rows = predict(moved, source, tmp_path, "predict.embeddings=[graph,node]")
    assert [row["input"] for row in rows] == ["CCCO", "'=1+1", "CCCCN", "C1CC", "CCCCl"]
    assert [row["kind"] for row in rows] == ["alcohol", "", "amine", "", "'=halide"]
    assert [bool(row["problem"]) for row in rows] == [False, True, False, True, False]
    total = sum(column(rows[::2], f"kind_p_{kind}") for kind in KINDS.values())
    np.testing.assert_allclose(total, 1, rtol=1e-6)
    assert (column(rows[::2], "kind_spread") > 0).all()

    embeddings = np.load(tmp_path / "embeddings.npz")
    assert np.isnan(embeddings["graph"]).any(axis=1).tolist() == [False, True, False, True, False]
    assert embeddings["node_row"].tolist() == [0] * 4 + [2] * 5 + [4] * 4
    assert len(embeddings["node"]) == 13
    predict(moved, source, tmp_path)
    assert not (tmp_path / "embeddings.npz").exists()


@pytest.mark.parametrize("target", ["os.mkdir", "ngnn.files.shutil.rmtree"])
@pytest.mark.parametrize("section", ["policy", "gnn", "aggregation", "transforms"])
def test_a_run_cannot_name_foreign_code(regressor, table, tmp_path, section, target):
    folder = shutil.copytree(regressor[0], tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["checksum"]
    if section == "transforms":
        manifest["encoding"]["transforms"] = [{"_target_": target}]
    else:
        manifest["config"][section]["_target_"] = target
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=r"predict\.trust=true"):
        predict(folder, table, tmp_path)


def test_mistakes_are_explained(regressor, classifier, table, tmp_path):
    with pytest.raises(UserError, match="needs checkpoint"):
        predict("null", table, tmp_path)
    with pytest.raises(UserError, match="not a run's folder"):
        predict(tmp_path, table, tmp_path)
    with pytest.raises(UserError, match="different targets"):
        predict(f"[{regressor[0]},{classifier}]", table, tmp_path)
    with pytest.raises(UserError, match="kept no ensemble"):
        predict(classifier, table, tmp_path, "predict.members=ensemble")
    with pytest.raises(UserError, match="would overwrite"):
        predict(classifier, shutil.copy(table, tmp_path / "predictions.csv"), tmp_path)


def test_every_input_row_comes_out_with_its_other_columns(regressor, tmp_path):
    (source := tmp_path / "new.csv").write_text('smiles\nCCO\n""\nCCN\n\nCCC\n')
    rows = predict(regressor[0], source, tmp_path)
    assert [bool(row["mass"]) for row in rows] == [True, False, True, False, True]
    source.write_text('id;smiles;mass;note\n007;CCO;46,1;=A1\n;;;\n008;oops;;"a;b"\n')
    rows = predict(regressor[0], source, tmp_path)
    assert [(row["id"], row["input"], row["input_mass"], row["note"]) for row in rows] == [
        ("007", "CCO", "46,1", "'=A1"),
        ("", "", "", ""),
        ("008", "oops", "", "a;b"),
    ]


def test_node_embeddings_follow_the_atoms_as_they_were_written(regressor, tmp_path):
    source = write(tmp_path / "new.csv", ["smiles"], [["NCCO"], ["oops"], ["C(O)CN"], ["OCCN"]])
    predict(regressor[0], source, tmp_path, "predict.embeddings=[node]")
    first, second, third = np.load(tmp_path / "embeddings.npz")["node"].reshape(3, 4, -1)
    assert not np.allclose(first, third)
    np.testing.assert_allclose([second, third], [first[[2, 3, 1, 0]], first[::-1]], atol=1e-6)


def test_a_users_model_knows_mirror_images_and_what_it_trained_on(tmp_path):
    rows = [[f"C[C{'@' * (1 + i % 2)}H](N){'C' * (2 + i)}O", i % 2, "train"] for i in range(12)]
    rows += [["CCBr", 1, "test"], ["CC[O-]", 0, "test"], ["CC#N", "", "train"]]
    table = write(tmp_path / "own.csv", ["smiles", "y", "set"], rows)
    changes = ("dataset.targets=y", "dataset.split_column=set", "split.kind=given", "split.folds=")
    toy.train(table, tmp_path / "run", *changes, "dataset.positive=0")
    new = ["C[C@H](N)CO", "N[C@@H](C)CO", "C[C@@H](N)CO", "CCBr", "CC[O-]", "CC#N"]
    rows = predict(tmp_path / "run", write(table, ["smiles"], [[s] for s in new]), tmp_path)
    one, respelled, mirrored, *_ = column(rows, "y_positive_0")
    assert one == pytest.approx(respelled, abs=1e-7) and abs(one - mirrored) > 1e-5
    bromine = "element Br; degree 1; hydrogens 0"
    assert [row["unseen"] for row in rows[:4]] == ["", "", "", bromine]
    assert "charge -1" in rows[4]["unseen"] and "bond type TRIPLE" in rows[5]["unseen"]


def test_new_graphs_get_the_encodings_of_training(table, tmp_path):
    changes = "dataset.targets=[mass]", "split.only=0", "encoder.encodings=[rwse,laplacian]"
    [run] = toy.train(table, tmp_path / "run", *changes).runs
    config = compose(toy.command(table, tmp_path, *changes))
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    errors = np.abs(column(predict(tmp_path / "run", table, tmp_path), "mass") - dataset.y[:, 0])
    assert errors[folds(dataset, config.split)[0].test].mean() == pytest.approx(run.test, rel=1e-4)
