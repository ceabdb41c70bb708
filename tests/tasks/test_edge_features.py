"""A user's edge features are read unless the user chose a base GNN that is blind to them."""

import pandas as pd
import pytest

from ngnn.launch.checks import compose
from tests.training import toy

E, Z = "F/C=C/F", r"F/C=C\F"


@pytest.mark.parametrize(
    ("gnn", "reads"), [("", True), ("gcn", True), ("gin", False), ("sage", False)]
)
def test_e_and_z_isomers_differ_or_the_run_says_why_not(ngnn, tmp_path, gnn, reads):
    table, new = tmp_path / "table.csv", tmp_path / "new.csv"
    rows = [
        f"{'C' * n}/C=C{bond}F,{n + 0.5 * i}" for n in range(1, 7) for i, bond in enumerate("/\\")
    ]
    table.write_text("\n".join(["smiles,y", *rows]))
    new.write_text(f"smiles\n{E}\n{Z}\n")
    changes = f"gnn={gnn}", "dataset.targets=[y]", "train.epochs=1", "split.only=0"
    code, output = ngnn(*toy.command(table, "run", *changes))
    assert code == 0, output
    assert ("does not read edge features" in output) == (not reads)
    assert ngnn("task=predict", "checkpoint=run", f"dataset.path={new}", "output_dir=out")[0] == 0
    assert pd.read_csv("out/predictions.csv")["y"].nunique() == 1 + reads


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("dataset=mutag dataset.reader=smiles", "auto"),
        ("dataset=tu", "auto"),
        ("dataset=mutag", False),
    ],
)
def test_it_follows_the_kind_of_data_and_not_the_options_file(data, expected):
    assert compose(data.split()).gnn.edge_features == expected
