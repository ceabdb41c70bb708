"""From the command line to a prediction for each node."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from ngnn import load
from ngnn.runs import records
from tests.data import networks

OWN = "dataset=pyg dataset.level=node dataset._target_=tests.data.networks"
SMALL = "policy=ego_plus policy.hops=1 gnn.layers=1 gnn.width=8 train.lr=0.03 train.select=last"


def run(ngnn, line):
    code, output = ngnn(*line.split())
    assert code == 0, output
    return output


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_model_of_one_network_learns_and_predicts_its_unlabelled_nodes(ngnn):
    line = f"{OWN}.network +dataset.nodes=200 +dataset.unlabelled=30 {SMALL} split.folds=2"
    run(ngnn, f"{line} train.epochs=12 train.batch_size=16 train.ensemble_every=6 output_dir=run")
    assert min(fold.test for fold in records.read(Path("run/result.json")).runs) > 0.95
    assert [row["input"] for row in rows("run/held_out.csv")] == list(map(str, range(30, 200)))

    trusted = "checkpoint=run predict.trust=true"
    run(ngnn, f"task=predict {trusted} predict.embeddings=[node] output_dir=out")
    found = rows("out/predictions.csv")
    assert [row["input"] for row in found] == list(map(str, range(200)))
    assert [int(row["y"]) for row in found[:30]] == networks.network(200).y[:30].tolist()
    assert np.load("out/embeddings.npz")["node"].shape == (200, 8)
    assert "test ensemble" in run(ngnn, f"task=ensemble {trusted}")
    assert "Nested GIN" in run(ngnn, "task=report report.folders=[run]")


def test_a_model_of_many_graphs_predicts_each_node_of_new_ones(ngnn):
    run(
        ngnn,
        f"{OWN}.several {SMALL} split.folds=1 train.epochs=1 train.batch_size=4 output_dir=run",
    )
    lines = [nx.to_graph6_bytes(nx.path_graph(n), header=False) for n in (3, 2)]
    Path("new.g6").write_bytes(lines[0] + b"!!\n" + lines[1])
    run(ngnn, "task=predict checkpoint=run dataset.path=new.g6 output_dir=out")
    found = rows("out/predictions.csv")
    assert [row["input"] for row in found] == ["0", "1", "2", "", "0", "1"]
    assert [bool(row["problem"]) for row in found] == [False] * 3 + [True] + [False] * 2
    assert found[0]["y_p_1"] == found[2]["y_p_1"] != found[1]["y_p_1"]
    table = load("run").predict(networks.several(3))
    assert table["graph"].tolist() == ["0"] * 8 + ["1"] * 9 + ["2"] * 10


def test_the_commonest_category_stands_in_for_an_unknown_one(ngnn):
    run(ngnn, f"{OWN}.with_kinds {SMALL} split.folds=1 train.epochs=1 output_dir=run")
    odd = networks.with_kinds()
    odd.x[6] = 9
    usual, found = (load("run").predict(data) for data in (networks.with_kinds(), odd))
    assert found.y_p_1.tolist() == usual.y_p_1.tolist()
    assert np.flatnonzero(found.unseen).tolist() == [6] and "label 9" in found.unseen[6]


@pytest.mark.slow
def test_a_million_nodes_train_within_4_gb_at_the_same_cost_for_each_root(tmp_path):
    def train(nodes):
        line = f"{OWN}.sparse +dataset.nodes={nodes} policy.hops=2 split.folds=1 train.epochs=3"
        line += " train.limit=4096 train.eval_limit=1024 train.batch_size=256 device=cpu"
        folder = tmp_path / str(nodes)
        command = [sys.executable, "train.py", *line.split(), f"output_dir={folder}"]
        subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
        record = json.loads((folder / "result.json").read_text())
        return min(record["runs"][0]["epoch_seconds"]), record["peak_memory_mb"]

    (small, _), (large, megabytes) = train(10_000), train(1_000_000)
    assert megabytes < 4096
    assert large < 2 * small
