"""Walks and eigenvectors against dense matrices, and as the input of models."""

from math import factorial

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn.bags import encodings, spectra
from ngnn.bags.encodings import encoded
from ngnn.config.model_builder import ModelBuilder
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.settings.model import Encoding
from tests.helpers import FLOAT64, assert_agree, assorted, flat, labelled, relabelled, shaken, trace

GRAPHS = [*assorted(), labelled(nx.random_labeled_tree(30, seed=0), 0)]


def columns(graphs, kind, size, cache_dir=None):
    made = encoded(flat(graphs), [Encoding(kind=kind, size=size)], cache_dir)
    return (made.edges if kind == "edge_rwse" else made.nodes).values


@pytest.mark.parametrize("size", [1, 6, 7])
@pytest.mark.parametrize("kind", ["rwse", "cse", "edge_rwse"])
def test_walks_are_entries_of_matrix_powers(kind, size):
    adjacency = nx.to_numpy_array(nx.disjoint_union_all(GRAPHS))
    step = adjacency if kind == "cse" else adjacency / adjacency.sum(1, keepdims=True).clip(1)
    source, target = flat(GRAPHS).edge_index
    expected = []
    for k in range(1, size + 1):
        power = np.linalg.matrix_power(step, k) / (factorial(k) if kind == "cse" else 1)
        expected.append(power[source, target] if kind == "edge_rwse" else power.diagonal())
    np.testing.assert_allclose(columns(GRAPHS, kind, size), np.transpose(expected), rtol=1e-6)


@pytest.mark.parametrize("kind", ["rwse", "cse", "edge_rwse"])
def test_relabelling_changes_no_bit_of_a_walk(kind):
    one, other = (columns([relabelled(g, seed) for g in GRAPHS], kind, 32) for seed in (0, 1))
    assert sorted(one.tolist()) == sorted(other.tolist())


def test_walks_take_a_long_path_and_a_dense_graph():
    assert columns([nx.path_graph(20_000)], "rwse", 4)[10_000].tolist() == [0, 0.5, 0, 0.375]
    assert columns([nx.complete_graph(120)], "cse", 40).max() == np.float32(1e16)


@pytest.mark.parametrize("most_dense", [600, 0])
def test_spectra_are_those_of_networkx(most_dense, monkeypatch):
    monkeypatch.setattr(spectra, "MOST_DENSE_NODES", most_dense)
    graphs = flat(GRAPHS)
    values, vectors = spectra.laplacian_spectra(graphs, 4)
    for graph, low, basis in zip(
        GRAPHS, values, np.split(vectors, graphs.node_ptr[1:-1]), strict=True
    ):
        expected = nx.laplacian_spectrum(graph)[1:5]
        np.testing.assert_allclose(low, np.pad(expected, (0, 4 - len(expected))), atol=1e-9)
        laplacian = nx.laplacian_matrix(graph, range(len(graph)))
        np.testing.assert_allclose(laplacian @ basis, basis * low, atol=1e-9)
        unit = np.diag(np.arange(4) < len(expected))
        np.testing.assert_allclose(basis.T @ basis, unit, atol=1e-9)


def test_an_encoding_is_computed_once_for_its_graphs_and_size(tmp_path, monkeypatch):
    first = columns(GRAPHS, "rwse", 4, tmp_path)
    assert columns(GRAPHS, "rwse", 5, tmp_path).shape[1] == 5
    assert len(columns(GRAPHS[:2], "rwse", 4, tmp_path)) == 3
    monkeypatch.delattr(encodings, "random_walks")
    np.testing.assert_array_equal(columns(GRAPHS, "rwse", 4, tmp_path), first)


def step(builder, graphs, share=True):
    torch.manual_seed(0)
    graphs = flat(graphs)
    model = shaken(builder.model(graphs.summary, 2))
    batcher = builder.batcher(graphs, graphs.summary, model, FLOAT64)
    batcher.prepare(None)
    return trace(model, model(batcher.batch(np.arange(len(graphs)), True, share=share)).prediction)


@pytest.mark.parametrize(
    "line",
    [
        "policy=none encoder.width=12",
        "policy.distances=[spd] encoder.width=12",
        "aggregation=dss gnn=k1",
        "aggregation=gnn_ak",
    ],
)
def test_sharing_stays_exact_and_relabelling_changes_nothing(line):
    walks = "encoder.encodings=[{kind:rwse,size:5},{kind:cse,size:4,width:3},edge_rwse]"
    builder = ModelBuilder(compose([*f"gnn=gine gnn.width=6 gnn.layers=2 {line}".split(), walks]))
    shared = step(builder, GRAPHS)
    assert all(shared[name].any() for name in shared if "encodings" in name)
    assert_agree(step(builder, GRAPHS, share=False), shared)
    assert_agree(step(builder, [relabelled(graph, 1) for graph in GRAPHS]), shared)


def test_encodings_must_leave_room_for_the_categories():
    with pytest.raises(UserError, match="take 20 channels"):
        step(ModelBuilder(compose(["encoder.encodings=[rwse]", "encoder.width=20"])), GRAPHS)
