from pathlib import Path

import numpy as np
import pytest

from ngnn.data import load_new, splits
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings

CLEAN = """\
smiles,activity,toxic,set
CCO,1.25,yes,train
c1ccccc1,-2.5,no,train
CC(=O)O,,Yes,valid
[Na+].[Cl-],300.5,#N/A,test
"""


@pytest.fixture
def file(tmp_path):
    def write(text, name="mine.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def table(load, file):
    def table(text, targets="activity", **settings):
        return load("smiles", path=file(text), targets=targets, **settings)

    return table


def column(*cells):
    return "smiles,activity\n" + "".join(f"CC,{cell}\n" for cell in cells)


def test_features_are_ogbs(table):
    graphs = table(CLEAN).graphs
    from ogb.utils import features, smiles2graph

    assert list(graphs.nodes.vocabulary) == features.get_atom_feature_dims()
    assert list(graphs.edges.vocabulary) == features.get_bond_feature_dims()
    for number, line in enumerate(CLEAN.splitlines()[1:]):
        ours, theirs = graphs.take([number]), smiles2graph(line.split(",")[0])
        order = np.lexsort(theirs["edge_index"])
        np.testing.assert_array_equal(ours.nodes.codes, theirs["node_feat"])
        np.testing.assert_array_equal(ours.edge_index, theirs["edge_index"][:, order])
        np.testing.assert_array_equal(ours.edges.codes, theirs["edge_feat"][order])


def test_values_words_and_missing_labels(table):
    values, words = table(CLEAN), table(CLEAN, "toxic")
    np.testing.assert_equal(values.y.ravel(), [1.25, -2.5, np.nan, 300.5])
    np.testing.assert_equal(words.y.ravel(), [1, 0, 1, np.nan])
    assert (values.name, values.metric, words.metric) == ("mine", "mae", "rocauc")
    assert words.targets[0].classes == ("no", "yes")


def test_a_minus_is_a_class_beside_a_plus_and_may_otherwise_be_missing(table):
    assert table(column("+", "-", "+")).y.ravel().tolist() == [0, 1, 0]
    with pytest.raises(UserError, match="only one class"):
        splits.folds(table(column("yes", "-", "yes"), missing="-"), SplitSettings())


def test_a_column_of_one_word_takes_the_classes_of_its_neighbour(table):
    dataset = table("smiles,a,b\nC,not  toxic,Toxic\nN,toxic,toxic\nO,not toxic,\n", ["a", "b"])
    assert [target.classes[-1] for target in dataset.targets] == ["toxic", "not toxic"]
    np.testing.assert_equal(dataset.y.T, [[0, 1, 0], [0, 0, np.nan]])


def test_an_element_that_training_lacked_is_kept_and_named(table, file):
    new = load_new(file("smiles\noops\nC[U]C\nCO\n*C\n", "new.csv"), table(CLEAN).encoding)
    assert (new.rows.tolist(), new.graphs.num_nodes.tolist()) == ([1, 2, 3], [3, 2, 2])
    assert [[*own.values()] for own in new.guessed.values()] == [["element U"], ["element *"]]


def test_empty_and_one_class_columns_follow_the_others(table):
    text = "smiles,a,empty,zeros,real\nC,0,,0,0.5\nN,1,,0,1.5\n"
    assert table(text, ["a", "empty", "zeros"]).metric == "rocauc"
    assert table(text, ["real", "empty"]).metric == "mae"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", " \n"),
        CLEAN.replace("smiles,activity", '"SMILES" ,"Activity"'),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n1,2,", 4).replace("smiles", '"IC50\n(nM)","a\nb",smiles'),
        "sep=,\nAssay results, May\n\n" + CLEAN,
        CLEAN.replace("-2.5", "−2.5").replace("300.5", "3.005E+02"),
    ],
)
def test_tables_as_spreadsheets_save_them(saved, table):
    clean, dataset = table(CLEAN), table(saved)
    assert dataset.graphs.fingerprint == clean.graphs.fingerprint
    np.testing.assert_equal(dataset.y, clean.y)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CLEAN, {"targets": "potency"}, "no column 'potency'. It has: smiles, activity"),
        (CLEAN, {"smiles_column": "mol"}, "no column 'mol'.*dataset.smiles_column"),
        (CLEAN, {"targets": ["activity", "toxic"], "metric": "mae"}, "both classes and values"),
        (CLEAN, {"metric": "rocauc"}, "cannot score 'activity'. Use mae or rmse"),
        (CLEAN, {"split_column": "toxic"}, "line 2: 'yes' in column 'toxic' must be train"),
        (CLEAN.replace("toxic", "activity"), {}, "2 columns called 'activity'"),
        (column(1.5, "5 nM", 2.5), {}, "line 3: '5 nM' in column 'activity' is not a plain number"),
        (CLEAN, {"positive": "yes"}, "dataset.positive needs a column of two classes"),
        (column(1.5, "inf"), {}, "line 3: 'inf'"),
        (column(1.5, "1e99"), {}, "line 3: 1e99 is too large"),
        (column(12, '"1,234"'), {}, "line 3: .* thousands separator"),
        ("smiles;activity\nC;850\nN;1.200\n", {}, "line 3: .* thousands separator"),
        (column(0, 1, "tbd", "tbd", "tbd"), {}, "line 4: 'tbd'.*dataset.missing"),
        (column("yes", "#VALUE!", "no"), {}, "line 3: #VALUE! is a formula error"),
        (column(12, "1,5"), {}, "line 3: 3 cells under 2 headers"),
        (column(1, '"2', 3), {}, "line 3: .* unclosed quote"),
        (column(), {}, "no rows below its header"),
        ("", {}, "is empty"),
    ],
)
def test_bad_tables_are_named(text, settings, message, table):
    with pytest.raises(UserError, match=message):
        table(text, **settings)


@pytest.mark.parametrize(
    ("smiles", "reason"),
    [
        ("C1CC", "not valid SMILES"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("CC O", "spaces"),
        ("CCОC", "non-ASCII"),
        ("", "empty"),
    ],
)
def test_an_unreadable_molecule_stops_training(smiles, reason, table):
    with pytest.raises(UserError, match=f"(?s)line 3: .*{reason}.*skip_invalid"):
        table(CLEAN.replace("c1ccccc1", smiles))


def test_skipping_keeps_labels_and_split_aligned_and_warns_each_time(table, caplog):
    for _ in ("read", "cached"):
        caplog.clear()
        dataset = table(CLEAN.replace("CCO", "C1CC"), skip_invalid=True, split_column="Set")
        assert "line 2: cannot read 'C1CC'" in caplog.text
        np.testing.assert_equal(dataset.y.ravel(), [-2.5, np.nan, 300.5])
        (split,) = splits.folds(dataset, SplitSettings()).values()
        assert [part.tolist() for part in vars(split).values()] == [[0], [1], [2]]


def test_prediction_keeps_every_row_in_order(table, file):
    encoding = table(CLEAN).encoding
    new = load_new(file("id;SMILES\n1;CC\n2;oops\n\n3;\n4;CCCC\n", "new.csv"), encoding)
    assert new.identifiers == ["CC", "oops", "", "", "CCCC"]
    assert (new.rows.tolist(), new.graphs.num_nodes.tolist()) == ([0, 4], [2, 4])
    assert "line 3" in new.problems[1] and "line 5" in new.problems[3]
    new = load_new(file("CCO ethanol\n\nC\n\n", "new.smi"), encoding)
    assert (new.identifiers, new.other_columns[0].cells) == (["CCO", "", "C"], ["ethanol", "", ""])
    with pytest.raises(UserError, match=r"(?s)no graph that can be used.*line 2"):
        load_new(file("smiles\noops\n", "new.csv"), encoding)


def test_chembl_pairs_each_molecule_with_its_activity(load):
    dataset = load("chembl")
    assert (len(dataset.graphs), dataset.metric, dataset.skipped) == (1017, "mae", ())
    assert dataset.y[0, 0] == 5.48 and dataset.smiles[0].startswith("O=S(=O)(Nc1cccs1)")


@pytest.mark.parametrize("header", ["IC50Units", "Units (IC50)", "unit of IC50"])
def test_mixed_units_are_found_however_their_header_names_the_target(ngnn, header):
    rows = [f"{'C' * size},{size}.5,{'nM' if size % 2 else 'uM'}\n" for size in range(1, 9)]
    Path("table.csv").write_text(f"smiles,IC50,{header}\n" + "".join(rows))
    code, output = ngnn("dataset=smiles", "dataset.path=table.csv", "dataset.targets=IC50")
    assert code == 1 and "different units" in output
