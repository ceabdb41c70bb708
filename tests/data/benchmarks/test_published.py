"""The real files, against published figures and other people's readers."""

import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from ngnn.data import splits
from ngnn.data.benchmarks.brec_pairs import CATEGORIES
from ngnn.data.pyg import from_pyg
from ngnn.settings.data import SplitSettings

pytestmark = pytest.mark.data


@pytest.mark.parametrize(
    ("option", "graphs", "nodes", "edges"),
    [
        ("mutag", 188, 17.93, 19.79),
        ("proteins", 1113, 39.06, 72.82),
        ("ptc_mr", 344, 14.29, 14.69),
        ("imdb_binary", 1000, 19.77, 96.53),
        ("molhiv", 41127, 25.51, 27.47),
        ("moltox21", 7831, 18.57, 19.29),
        ("exp", 1200, 44.45, 55.11),
        ("cexp", 1200, 55.78, 69.78),
        ("sr25", 45, 25, 150),
        pytest.param("zinc", 12000, 23.16, 24.92, marks=pytest.mark.slow),
    ],
)
def test_sizes(option, graphs, nodes, edges, load, data_dir):
    dataset = load(option, data_dir)
    assert (len(dataset.graphs), len(dataset.y), dataset.note) == (graphs, graphs, "")
    assert dataset.graphs.num_nodes.mean() == pytest.approx(nodes, abs=0.005)
    assert len(dataset.graphs.neighbour) / 2 / graphs == pytest.approx(edges, abs=0.005)


def test_mutag_equals_pygs(load, data_dir, tmp_path):
    from torch_geometric.datasets import TUDataset

    shutil.copytree(data_dir / "TU/MUTAG/raw", tmp_path / "MUTAG/raw")
    reference = TUDataset(tmp_path, "MUTAG")
    theirs, ours = from_pyg(reference), load("mutag", data_dir, edge_labels=True)
    np.testing.assert_array_equal(ours.graphs.edge_index, theirs.edge_index)
    np.testing.assert_array_equal(ours.graphs.nodes.codes[:, 0], theirs.nodes.values.argmax(1))
    np.testing.assert_array_equal(ours.graphs.edges.codes[:, 0], theirs.edges.values.argmax(1))
    np.testing.assert_array_equal(ours.y[:, 0], reference.y)


def test_a_table_of_smiles_gets_ogbs_graphs_and_scaffold_split(load, data_dir, tmp_path):
    table = pd.read_csv(data_dir / "OGB/ogbg_molfreesolv/mapping/mol.csv.gz")
    table.to_csv(tmp_path / "mol.csv", index=False)
    theirs = load("ogb", data_dir, name="molfreesolv")
    ours = load("smiles", path=tmp_path / "mol.csv", targets=theirs.targets[0].name)
    np.testing.assert_array_equal(ours.graphs.edge_index, theirs.graphs.edge_index)
    np.testing.assert_allclose(ours.y, theirs.y)
    (split,) = splits.folds(ours, SplitSettings(kind="scaffold", folds=1)).values()
    for part, graphs in vars(theirs.given_split).items():
        assert getattr(split, part).tolist() == sorted(graphs)


def test_brec_partners_are_adjacent(load, data_dir):
    graphs = load("brec", data_dir).graphs
    assert [pair for pairs in CATEGORIES.values() for pair in pairs] == list(range(400))
    degrees = [sorted(degree) for degree in np.split(graphs.degree, graphs.node_ptr[1:-1])]
    assert len(degrees) == 800 and degrees[::2] == degrees[1::2]
    assert graphs.num_nodes.argmax() // 2 in CATEGORIES["cfi"]


def test_counting_targets_are_counts_over_their_deviation(load, data_dir, as_networkx):
    dataset = load("counting", data_dir)
    counts = [sum(nx.triangles(graph).values()) / 3 for graph in as_networkx(dataset.graphs)]
    np.testing.assert_allclose(dataset.y[:, 0], counts / np.std(counts, ddof=1))
    assert [len(part) for part in vars(dataset.given_split).values()] == [1500, 1000, 2500]
