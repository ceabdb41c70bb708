"""Labels drawn at random must score as chance, whatever else the user's files hold.

Each test scores 300 independent labels. Chance then has a standard error of 0.035 in ROC-AUC.
"""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

from tests.prediction.test_explanations import chains
from tests.training import toy

COUNT, MARGIN = 300, 0.1
SETTINGS = "split.kind=auto", "train.epochs=6", "train.batch_size=64", "gnn.width=16"


def test_molecules_with_repeats_and_columns_that_hold_the_answer(tmp_path):
    """The forest learns its training molecules by heart, so it shows any that are tested too."""
    random = np.random.default_rng(0)
    smiles = random.permutation(list(dict.fromkeys(map(Chem.CanonSmiles, chains(600))))[:COUNT])
    respelled = [Chem.MolToSmiles(Chem.MolFromSmiles(s), rootedAtAtom=2) for s in smiles]
    y = np.tile(np.arange(COUNT) >= COUNT // 2, 2).astype(int)
    # Every molecule occurs twice, and only the active ones come as salts.
    forms = [text + ".Cl" * active for text, active in zip([*smiles, *respelled], y, strict=True)]
    table = pd.DataFrame({"smiles": forms, "active": y}).sort_values("active", kind="stable")
    table = table.assign(
        id=range(2 * COUNT),
        name=[f"{'AB'[active]}-{row}" for row, active in enumerate(table["active"])],
        pIC50=5 + 3 * table["active"] + random.random(2 * COUNT),
        outcome=table["active"].map({0: "inactive", 1: "active"}),
        weight=1 + table["active"],
    )
    table.to_csv(data := tmp_path / "assay.csv")
    changes = "dataset.targets=[active]", "dataset.baseline=true", "preset=", "policy.hops=1"
    record = toy.train(data, tmp_path / "run", *SETTINGS, *changes)
    assert record.metric == "rocauc" and record.dataset.repeats["molecules"] == COUNT
    forest = np.mean([run.baselines["Random forest"].test["rocauc"] for run in record.runs])
    assert [record.test.mean, forest] == pytest.approx([0.5, 0.5], abs=MARGIN)


@pytest.mark.parametrize("signal", [False, True])
def test_a_sorted_tu_folder_with_every_optional_file(tmp_path, signal):
    """The same training finds the labels once a node attribute does hold them."""
    random, y = np.random.default_rng(0), np.arange(COUNT) >= COUNT // 2
    graphs = [nx.gnm_random_graph(7, 9, seed=seed) for seed in range(COUNT)]
    ends = np.vstack([np.array(graph.edges) + 7 * i + 1 for i, graph in enumerate(graphs)])
    files = {
        "A": np.vstack([ends, ends[:, ::-1]]),
        "graph_indicator": np.arange(COUNT).repeat(7) + 1,
        "graph_labels": y,
        "graph_attributes": y + random.random(COUNT),
        "node_labels": random.integers(3, size=7 * COUNT),
        "node_attributes": random.normal(size=(7 * COUNT, 2)) + signal * y.repeat(7)[:, None],
        "edge_labels": np.tile(random.integers(3, size=len(ends)), 2),
        "edge_attributes": np.tile(random.random(len(ends)), 2),
    }
    (data := tmp_path / "noise").mkdir()
    for name, array in files.items():
        np.savetxt(data / f"noise_{name}.txt", array, "%.6g", ", ")
    record = toy.train(data, tmp_path / "run", "dataset=tu", *SETTINGS)
    assert record.scores.test["rocauc"] == pytest.approx(1 if signal else 0.5, abs=MARGIN)
