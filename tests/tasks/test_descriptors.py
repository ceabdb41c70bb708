import csv

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from sklearn.ensemble import RandomForestRegressor

import ngnn
from ngnn import data
from ngnn.batch.feeding import Padder
from ngnn.config.model_builder import ModelBuilder
from ngnn.data import splits
from ngnn.data.chem import descriptors
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.nn.descriptor_scale import DescriptorScale
from ngnn.runs import checkpoints
from ngnn.scoring import forest
from tests import helpers
from tests.training import toy

MOLECULES = [f"{'C' * n}{end}" for n in range(1, 16) for end in ("O", "N", "Cl", "F")]
KELVIN = np.random.default_rng(0).uniform(250, 350, len(MOLECULES)).round(1)
OWN = ("dataset.targets=[y]", "dataset.descriptors=[kelvin]", "split.only=0")


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def load(table, *changes):
    config = compose(toy.command(table, table.parent, *OWN, *changes))
    return config, data.load(config.dataset, config.data_dir, config.cache_dir)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The target follows from the temperature alone."""
    rows = zip(MOLECULES, KELVIN, KELVIN / 10, map("=id{}".format, range(60)), strict=True)
    path = tmp_path_factory.mktemp("own") / "own.csv"
    return write(path, ["smiles", "kelvin", "y", "fold"], rows)


@pytest.fixture(scope="module")
def run(table):
    changes = "dataset.baseline=false", "train.epochs=30"
    return table.parent / "run", toy.train(table, table.parent / "run", *OWN, *changes), changes


def test_a_column_is_learned_from_and_scaled_on_the_training_rows_alone(run):
    folder, record, _ = run
    assert record.test.mean < 0.4 * record.scores.constant["mae"]
    rows = read(folder / "held_out.csv")
    assert [row["input_fold"] for row in rows] == [f"'=id{i}" for i in range(60)]
    trained = [float(row["kelvin"]) for row in rows if row["part"] == "train"]
    weights = checkpoints.load(folder / "fold-0/selected.pt")["model"]
    assert weights["descriptor_scale.centre"].item() == pytest.approx(np.mean(trained))
    assert weights["descriptor_scale.gain"].item() == pytest.approx(1 / np.std(trained))


def test_prediction_reads_the_column_as_training_did(run, tmp_path):
    tested = [row for row in read(run[0] / "held_out.csv") if row["part"] == "test"]
    rows = [["warm", "CCO"], *([row["kelvin"], row["smiles"]] for row in tested)]
    new = write(tmp_path / "new.csv", ["Kelvin", "smiles"], rows)
    toy.run("task=predict", f"checkpoint={run[0]}", f"dataset.path={new}", f"output_dir={tmp_path}")
    odd, *others = read(tmp_path / "predictions.csv")
    assert (odd["y"], "not a number" in odd["problem"]) == ("", True)
    expected = [float(row["y_predicted"]) for row in tested]
    assert [float(row["y"]) for row in others] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(UserError, match=r"no column 'kelvin'.*descriptors"):
        ngnn.load(run[0]).predict(["CCO"])


@pytest.mark.parametrize(
    ("content", "given", "value"),
    [
        ("smiles;pH\nCCO;7.125", None, 7125),
        ("smiles;pH\nCCO;7.125", ".", 7.125),
        ("smiles,pH\nCCO,7.125", None, 7.125),
        (pd.DataFrame({"smiles": ["CCO"], "pH": [7.125]}), None, 7.125),
    ],
)
def test_trainings_decimal_mark_holds_only_for_a_file_of_its_kind(content, given, value, tmp_path):
    (path := tmp_path / "own.csv").write_text("smiles;pH;y\nCCO;7,5;1,5\nCCN;3;2,5\n")
    encoding = load(path, "dataset.descriptors=[pH]", "dataset.decimal=','")[1].encoding
    if isinstance(content, str):
        path.write_text(content)
    new = data.load_new(path if isinstance(content, str) else content, encoding, decimal=given)
    assert new.graphs.descriptors.tolist() == [[value]]


def test_prediction_takes_the_decimal_mark_that_its_refusal_asks_for(run, tmp_path):
    (new := tmp_path / "new.csv").write_text("smiles;kelvin\nCCO;300.125\n")
    command = f"checkpoint={run[0]}", f"dataset.path={new}", f"output_dir={tmp_path}"
    with pytest.raises(UserError, match=r"dataset\.decimal"):
        toy.run("task=predict", *command)
    toy.run("task=predict", *command, "dataset.decimal=.")
    expected = ngnn.load(run[0]).predict(pd.DataFrame({"smiles": ["CCO"], "kelvin": [300.125]}))
    assert float(read(tmp_path / "predictions.csv")[0]["y"]) == pytest.approx(expected["y"][0])


def test_the_forest_is_added_to_a_finished_run_and_is_scikit_learns(table, run):
    folder, without, changes = run
    assert without.runs[0].baselines == {}
    record = toy.train(table, folder, *OWN, *changes, "dataset.baseline=true")
    assert (record.run_id, record.test) == (without.run_id, without.test)

    counts = rdFingerprintGenerator.GetMorganGenerator(radius=2).GetCountFingerprintAsNumPy
    functions = [function for name, function in Descriptors.descList if name != "Ipc"]
    mols = [Chem.MolFromSmiles(Chem.CanonSmiles(smiles)) for smiles in MOLECULES]
    x = np.float32(np.c_[[[*counts(m), *(f(m) for f in functions)] for m in mols], KELVIN])
    config, dataset = load(table)
    split, y = splits.folds(dataset, config.split)[0], KELVIN / 10
    x = x[:, np.ptp(x[split.train], axis=0) > 0]
    model = RandomForestRegressor(forest.TREES, max_features=1 / 3, random_state=0)
    error = model.fit(x[split.train], y[split.train]).predict(x[split.test]) - y[split.test]
    assert record.runs[0].baselines[forest.NAME].test["mae"] == pytest.approx(np.abs(error).mean())
    assert forest.NAME in (folder / "report.html").read_text(encoding="utf-8")


def test_the_forest_takes_bounds_gaps_and_classes_beside_values(tmp_path):
    rows = [
        [smiles, ">9" if len(smiles) > 9 else len(smiles), "no" if "N" not in smiles else "yes", ""]
        for smiles in MOLECULES[:44]
    ]
    rows[3][2] = ""
    table = write(tmp_path / "mixed.csv", ["smiles", "size", "amine", "note"], rows)
    changes = "dataset.targets=[size,amine]", "dataset.label_kind=[values,classes]", "split.only=0"
    record = toy.train(table, tmp_path, *changes, "dataset.baseline=true", "train.epochs=1")
    scores = record.runs[0].baselines[forest.NAME].targets
    assert scores["amine"].test["rocauc"] == 1
    assert scores["size"].test["mae"] < 0.5 * scores["size"].constant["mae"]
    written = read(tmp_path / "held_out.csv")
    assert [row["size_measured"] for row in written] == [str(row[1]) for row in rows]


def test_rdkits_descriptors_do_not_depend_on_the_spelling_and_spare_a_giant():
    spellings = ["C[C@H](N)C(=O)O", "N[C@@H](C)C(=O)O", "C" * 2000]
    one, other, giant = descriptors.rdkit_descriptors(spellings, ["MolWt", "BalabanJ", "qed"])
    assert one[0] == pytest.approx(89.09, abs=0.01)
    assert one.tolist() == other.tolist()
    assert np.isnan(giant).all()


def test_a_columns_values_are_part_of_the_data_and_rdkits_are_not(table, tmp_path):
    def fingerprint(path, names):
        return load(path, f"dataset.descriptors={names}")[1].fingerprint

    (changed := tmp_path / "own.csv").write_text(table.read_text().replace(f"{KELVIN[0]},", "1,"))
    assert fingerprint(table, "[]") == fingerprint(table, "rdkit") == fingerprint(changed, "[]")
    assert fingerprint(table, "[kelvin]") != fingerprint(changed, "[kelvin]")


@pytest.mark.parametrize(
    ("name", "message"),
    [("y", "is a target"), ("fold", "line 2.*not a number"), ("pH", "no column")],
)
def test_a_column_that_cannot_serve_is_refused(table, name, message):
    with pytest.raises(UserError, match=message):
        load(table, f"dataset.descriptors=[{name}]")


def test_gaps_constants_and_outliers_are_harmless():
    scale = DescriptorScale(3)
    scale.fit(torch.tensor([[1, 0.1, torch.nan], [3, 0.1, torch.nan], [torch.nan, 0.1, torch.nan]]))
    new = torch.tensor([[torch.nan, 7, 7], [3, 0, 0], [1e9, 0, 0]])
    assert scale(new).tolist() == [[0, 0, 0], [1, 0, 0], [5, 0, 0]]


@pytest.mark.parametrize("scheme", ["ds", "drop_gnn", "i2", "gnn_ak"])
def test_other_schemes_read_them_too(table, scheme):
    policy = {"drop_gnn": "node_dropped", "i2": "ego_pair"}.get(scheme, "ego")
    config, dataset = load(table, f"aggregation={scheme}", f"policy={policy}", "policy.hops=")
    builder, graphs = ModelBuilder(config), dataset.graphs
    model = builder.model(graphs.summary, 1).double().eval()
    bag = builder.batcher(graphs, graphs.summary, model, helpers.FLOAT64).batch([0, 1], False)
    before = model(bag).prediction
    bag.descriptors[0] = 0
    assert (model(bag).prediction != before).flatten().tolist() == [True, False]


def test_they_reach_a_padded_batch_and_one_in_pieces(table):
    predictions, ids = [], np.array([7, 2, 30])
    for size in ("", 20):
        config, dataset = load(
            table, f"engine.piece_size={size}", "gnn.after=[relu]", "gnn.mlp=[linear]"
        )
        builder, graphs = ModelBuilder(config), dataset.graphs
        torch.manual_seed(0)
        model = builder.model(graphs.summary, 1).double()
        model.descriptor_scale.fit(torch.from_numpy(graphs.descriptors))
        batcher = builder.batcher(graphs, graphs.summary, model, helpers.FLOAT64)
        bags = [batcher.batch(ids, True)]
        bags += [] if size else Padder(batcher, 8).batches([(ids, 0)], workers=0)
        for bag in bags:
            assert bag.descriptors[:3, 0].tolist() == pytest.approx(KELVIN[ids])
            predictions.append(model(bag).prediction[:3])
    helpers.assert_agree(predictions[1:], predictions[:1] * 2)


def test_a_rare_descriptor_is_not_magnified_by_a_norm_that_never_saw_it(table):
    config, dataset = load(table, "aggregation.head=[norm,linear,relu]")
    torch.manual_seed(0)
    head = ModelBuilder(config).model(dataset.graphs.summary, 1).head
    usual = torch.cat([torch.randn(64, config.gnn.width), torch.zeros(64, 1)], dim=1)
    for _ in range(200):
        head(usual)
    rare = usual.index_fill(1, torch.tensor(config.gnn.width), 5.0)
    assert (head.eval()(rare) - head(usual)).abs().max() < 2
