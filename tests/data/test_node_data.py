"""Data sets with labels for nodes, and their splits."""

import pickle
from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from networkx.algorithms.isomorphism import GraphMatcher

from ngnn import data
from ngnn.data import splits
from ngnn.data.benchmarks import node_counting
from ngnn.data.benchmarks.pickles import unpickled
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from tests.data import networks
from tests.helpers import flat

SHAPES = {
    "3-cycle": "va ab bv",
    "4-cycle": "va ab bc cv",
    "5-cycle": "va ab bc cd dv",
    "6-cycle": "va ab bc cd de ev",
    "tailed_triangle": "va ab ac bc",
    "chordal_cycle": "va vb ab ac bc",
    "4-clique": "va vb vc ab ac bc",
    "4-path": "va ab bc cd",
    "triangle_rectangle": "va vb ab bc cd da",
}


def load(line, *more):
    config = compose([*line.split(), *more])
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    return dataset, splits.folds(dataset, config.split)


def own(function, *more):
    target = f"dataset._target_=tests.data.networks.{function}"
    return load(f"dataset=pyg dataset.level=node {target}", *more)


def copies_at_nodes(graph, shape):
    """Distinct sets of edges that form the pattern, by the node in the place of v."""
    pattern, found = nx.Graph(map(tuple, shape.split())), set()
    for match in GraphMatcher(graph, pattern).subgraph_monomorphisms_iter():
        at = {letter: node for node, letter in match.items()}
        found.add((at["v"], frozenset(frozenset((at[a], at[b])) for a, b in pattern.edges)))
    counts = Counter(node for node, _ in found)
    return [counts[node] for node in graph]


def test_counts_are_those_of_networkx():
    graphs = [nx.gnp_random_graph(8, 0.55, 1), nx.empty_graph(2), nx.wheel_graph(6)]
    found = node_counting.counts(flat(graphs))
    for name, column in zip(node_counting.PATTERNS, found.T, strict=True):
        expected = [count for graph in graphs for count in copies_at_nodes(graph, SHAPES[name])]
        assert any(expected)
        assert column.tolist() == expected


def test_one_network_is_split_by_its_labelled_nodes():
    dataset, folds = own("network", "+dataset.unlabelled=10", "split.folds=5")
    assert dataset.targets[0].classes == ("0", "1")
    assert sorted(np.concatenate([fold.test for fold in folds.values()])) == list(range(10, 80))
    assert np.ptp([dataset.y[fold.test].sum() for fold in folds.values()]) <= 1


def test_many_graphs_are_split_whole():
    dataset, folds = own("several", "split.folds=3")
    graph = np.repeat(np.arange(12), dataset.graphs.num_nodes)
    for fold in folds.values():
        assert sorted(g for part in vars(fold).values() for g in set(graph[part])) == [
            0,
            *range(2, 12),
        ]


def test_masks_are_the_split():
    _, folds = own("network", "+dataset.masks=[train_mask,val_mask,test_mask]")
    assert [set(part % 4) for part in vars(folds[0]).values()] == [{0}, {1}, {2}]
    _, folds = own("network", "+dataset.masks=[train_mask]", "+dataset.unlabelled=4")
    train, valid, test = vars(folds[0]).values()
    assert (sorted([*train, *valid]), len(test)) == (list(range(4, 80, 4)), 57)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": torch.zeros(3)}, r"80 nodes, but its y has the shape \[3\]"),
        ({"train_mask": torch.tensor([0, 5])}, "train_mask must say true or false"),
        (dict.fromkeys(["train_mask", "test_mask"], torch.ones(80).bool()), "more than one mask"),
    ],
)
def test_bad_labels_and_masks_are_named(monkeypatch, changes, message):
    graph = networks.network().update(changes)
    monkeypatch.setattr(networks, "network", lambda: graph)
    with pytest.raises(UserError, match=message):
        own("network")


def test_the_level_must_be_that_of_the_labels():
    with pytest.raises(UserError, match=r"Add dataset\.level=node"):
        load("dataset=pyg dataset._target_=tests.data.networks.network")
    with pytest.raises(UserError, match="no labels for nodes"):
        load("dataset=csl dataset.level=node")


def test_an_array_pickled_by_python_2_is_read(tmp_path):
    array = np.array([[1, 200], [3, 4]], "<i4")
    stream = pickle.dumps(array, protocol=3)
    as_str = stream.replace(b"C\x10" + array.tobytes(), b"U\x10" + array.tobytes())
    assert as_str != stream
    (tmp_path / "old").write_bytes(as_str)
    with unpickled(tmp_path / "old") as stored:
        assert np.asarray(stored).tolist() == array.tolist()


@pytest.mark.data
@pytest.mark.parametrize(
    ("line", "nodes", "edges", "labelled"),
    [
        ("dataset=cora", 2708, 5278, 2708),
        ("dataset=citeseer", 3327, 4552, 3312),
        ("dataset=airports", 131, 1003, 131),
        ("dataset=airports dataset.name=usa", 1190, 13599, 1190),
    ],
)
def test_published_networks_have_their_sizes(data_dir, line, nodes, edges, labelled):
    dataset, _ = load(line, f"data_dir={data_dir}")
    assert (len(dataset.y), len(dataset.graphs.neighbour)) == (nodes, 2 * edges)
    assert np.isfinite(dataset.y).sum() == labelled


@pytest.mark.data
@pytest.mark.slow
@pytest.mark.parametrize("name", ["Cora", "CiteSeer"])
def test_a_citation_network_is_that_of_pyg(data_dir, name):
    from torch_geometric.io import read_planetoid_data

    dataset, folds = load(f"dataset={name.lower()}", f"data_dir={data_dir}")
    expected = read_planetoid_data(str(data_dir / "Planetoid" / name / "raw"), name)
    assert np.array_equal(dataset.graphs.nodes.values, expected.x)
    assert np.array_equal(np.nan_to_num(dataset.y[:, 0]), expected.y)
    assert set(map(tuple, dataset.graphs.edge_index.T)) == set(
        map(tuple, expected.edge_index.T.tolist())
    )
    masks = expected.train_mask, expected.val_mask, expected.test_mask
    for part, mask in zip(vars(folds[0]).values(), masks, strict=True):
        assert np.array_equal(part, np.flatnonzero(mask))


@pytest.mark.data
@pytest.mark.slow
def test_the_counts_have_the_known_means(data_dir):
    dataset, folds = load("dataset=node_counting", f"data_dir={data_dir}")
    known = np.concatenate([folds[0].train, folds[0].valid])
    means = [0.795, 2.222, 5.731, 13.194, 1.869, 0.395, 0.026, 58.169, 1.046]
    assert node_counting.counts(dataset.graphs)[known].mean(axis=0) == pytest.approx(
        means, abs=6e-4
    )
    assert (len(known), dataset.y[known].std(ddof=1)) == (47_305, pytest.approx(1))
