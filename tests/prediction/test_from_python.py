import shutil
import subprocess
import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_networkx, from_smiles

import ngnn
from ngnn.errors import UserError
from ngnn.prediction.table import as_frame
from ngnn.runs import records
from tests.training import toy

MOLECULES = [f"{'C' * length}{end}" for length in range(1, 13) for end in ("O", "N", "Cl")]
QUICK = ("train.epochs=2", "split.only=[0,1]")


def written(run, source, folder, *changes):
    command = f"checkpoint={run}", f"dataset.path={source}", f"output_dir={folder}"
    toy.run("task=predict", *command, *changes)
    return pd.read_csv(folder / "predictions.csv")


def assert_same_numbers(found, expected):
    numbers = expected.select_dtypes(float).dropna(axis=1, how="all")
    assert len(numbers.columns) >= 2
    np.testing.assert_allclose(found[numbers.columns], numbers, rtol=1e-6, atol=1e-6)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("molecules")
    table = folder / "own.csv"
    pd.DataFrame({"smiles": MOLECULES, "y": [0.7 * len(s) for s in MOLECULES]}).to_csv(table)
    record = ngnn.train(toy.command(table, folder / "run", "dataset.targets=[y]", *QUICK))
    assert record == records.read(folder / "run" / "result.json")
    table.unlink()
    return shutil.move(folder / "run", folder / "moved")


def test_every_form_of_molecule_gets_the_numbers_of_the_task(run, tmp_path):
    new = ["CCO", "oops", None, "NCCCl"]
    pd.DataFrame({"id": range(4), "smiles": new}).to_csv(source := tmp_path / "new.csv")
    expected, model = written(run, source, tmp_path), ngnn.load(run)
    for given in (new, iter(new), pd.Series(new), pd.read_csv(source), source, str(source)):
        assert_same_numbers(model.predict(given), expected)
    assert model.predict(source).columns.tolist()[:3] == ["input", "y", expected.columns[2]]
    for convert in (from_smiles, Chem.MolFromSmiles):
        assert_same_numbers(model.predict([convert(new[0]), convert(new[3])]), expected[::3])
    assert_same_numbers(model.predict("CCO"), expected[:1])
    [refused] = model.predict(["oops"]).itertuples()
    assert np.isnan(refused.y) and refused.problem.startswith("item 0: cannot read 'oops'")


def test_predictions_line_up_with_the_rows_of_a_filtered_frame(run):
    model, whole = ngnn.load(run), pd.DataFrame({"smiles": MOLECULES[:6]})
    part, expected = whole.iloc[[4, 1, 0]], model.predict(whole)["y"][[4, 1, 0]]
    for given in (part, part["smiles"]):
        np.testing.assert_allclose(part.assign(y=model.predict(given)["y"])["y"], expected, 1e-5)


def test_pyg_graphs_get_the_numbers_of_their_folder(tmp_path):
    graphs = [from_networkx(graph) for graph in toy.graphs(18) if nx.number_of_edges(graph)]
    for graph in graphs:
        graph.x = 3 + 2 * (torch.arange(graph.num_nodes) % 2)[:, None]
    whole = Batch.from_data_list(graphs)
    parts = {
        "A": whole.edge_index.T + 1,
        "graph_indicator": whole.batch + 1,
        "node_labels": whole.x,
        "graph_labels": np.arange(len(graphs)) % 2,
    }
    (folder := tmp_path / "own").mkdir()
    for name, numbers in parts.items():
        np.savetxt(folder / f"own_{name}.txt", numbers, "%d", ",")
    ngnn.train(" ".join(toy.command(folder, tmp_path / "run", "dataset=tu", *QUICK)))
    expected = written(tmp_path / "run", folder, tmp_path, "dataset.targets=[label]")
    accuracy = pd.read_json(tmp_path / "scores.json")["label"]["accuracy"]
    assert accuracy == pytest.approx((expected["label"] == parts["graph_labels"]).mean())
    model = ngnn.load(tmp_path / "run")
    one_hot = [Data(torch.eye(3)[graph.x[:, 0] - 3], graph.edge_index) for graph in graphs]
    for given in (graphs, whole, one_hot):
        assert_same_numbers(model.predict(given), expected)

    graphs[1].x[0] = 4
    problems = model.predict(graphs[:2])["problem"].tolist()
    assert problems == ["", "item 1: the node label 4 did not occur in training"]
    with pytest.raises(UserError, match="x has 0 integer and 2 real columns; training had 1 and 0"):
        model.predict(Data(torch.rand(2, 2), torch.tensor([[0, 1], [1, 0]])))
    with pytest.raises(UserError, match="not trained on SMILES"):
        model.predict(["CCO"])


def test_mistakes_in_python_are_explained(run):
    with pytest.raises(UserError, match="members='all'"):
        ngnn.load(run, members="all")
    with pytest.raises(UserError, match="input is empty"):
        ngnn.load(run).predict([])
    with pytest.raises(UserError, match="attribute `smiles`"):
        ngnn.load(run).predict([Data(torch.ones(2, 9), torch.tensor([[0, 1], [1, 0]]))])
    with pytest.raises(UserError, match="only trains"):
        ngnn.train(["task=report"])


@pytest.mark.slow
def test_a_script_without_a_guard_runs_once_beside_spawned_workers(tmp_path):
    command = toy.command(toy.write_graphs(tmp_path / "own.g6"), tmp_path, "train.at_a_time=2")
    (script := tmp_path / "script.py").write_text(
        "import ngnn, torch\n"
        "from ngnn.runtime import pool\nfrom ngnn.training import workload\n"
        "torch.set_num_threads(2)\n"
        "pool.start_method, workload.cores = lambda threads: 'spawn', lambda: 2\n"
        "workload.SECONDS_TO_START['spawn'] = 0\n"
        f"print('started')\nprint(len(ngnn.train({command!r}).runs), 'folds')\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "2 at a time" in done.stdout and "Traceback" not in done.stderr
    assert done.stdout.count("started") == 1 and done.stdout.endswith("3 folds\n")


def test_no_two_columns_share_a_name(run):
    model = ngnn.load(run)
    sheet = model.table(model.read(["CCO"]))
    clashing = replace(sheet, columns=[("problem", [1.0]), ("y_low", [2.0]), ("y_low", [3.0])])
    row = as_frame(clashing.all_columns()).iloc[0]
    assert row[["predicted_problem", "y_low", "predicted_y_low"]].tolist() == [1, 2, 3]
    assert row["problem"] == ""
