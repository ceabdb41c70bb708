"""Weights, one-way edges, self-loops and repeated edges, from the input to the predictions."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

from ngnn.data.edge_lists import FORMS
from ngnn.data.pyg import from_pyg
from ngnn.errors import UserError

BRIEFLY = ["split.folds=1", "train.epochs=2", "gnn.layers=2", "gnn.width=8", "output_dir=run"]


def graph(*edges, **fields):
    return Data(edge_index=torch.tensor(edges).long().view(-1, 2).T, num_nodes=3, **fields)


@pytest.mark.parametrize("seed", range(10))
def test_the_columns_hold_what_networkx_finds_in_a_multigraph(seed):
    random = np.random.default_rng(seed)
    ends, kind = random.integers(5, size=(2, 2 * seed)), random.integers(2, size=2 * seed)
    weight = random.integers(1, 9, size=2 * seed)
    multigraph = nx.empty_graph(5, nx.MultiDiGraph)
    for (u, v), k, w in zip(ends.T, kind, weight, strict=True):
        multigraph.add_edge(u, v, row=[w, k == 0, k == 1, 1])

    def sums(u, v):
        return sum((e["row"] for e in multigraph.adj[u].get(v, {}).values()), np.zeros(4))

    fields = {"edge_index": ends, "edge_attr": kind, "edge_weight": weight, "x": np.ones((5, 1))}
    data = Data(**{name: torch.tensor(array) for name, array in fields.items()})
    graphs = from_pyg([data, data], edge_vocabulary=(2,), carry=FORMS).take([1])
    pairs = {pair for u, v in multigraph.edges() if u != v for pair in ((u, v), (v, u))}
    assert set(map(tuple, graphs.edge_index.T)) == pairs
    for (u, v), row in zip(graphs.edge_index.T, graphs.edges.values, strict=True):
        assert list(row) == [*sums(u, v), *sums(v, u), sums(u, v).any(), sums(v, u).any()]
    assert graphs.nodes.values.tolist() == [[1, *sums(v, v)] for v in range(5)]
    assert graphs.edges.weight_column == 0


def test_only_the_forms_that_occur_add_columns():
    simple = from_pyg([graph((0, 1), (1, 0), edge_attr=torch.tensor([3, 4]))])
    assert simple.edges.codes.tolist() == [[4], [3]]
    assert not simple.nodes.columns and not simple.edges.columns.num_values
    one_way = from_pyg([graph((0, 1), edge_attr=torch.tensor([3]))])
    assert one_way.edges.codes.tolist() == [[3], [3]]
    assert one_way.edges.values.tolist() == [[0, 1], [1, 0]]
    assert not from_pyg([graph((0, 1))], directed=False).edges.columns
    loop = from_pyg([graph((0, 1), (1, 0), (1, 1))])
    np.testing.assert_allclose(loop.nodes.values, [[0, np.log(2)], [1, np.log(2)], [0, 0]])


def test_networkx_weights_are_read_where_they_belong_to_edges():
    path = nx.Graph([(0, 1, {"weight": 2}), (1, 2, {"weight": 5})])
    assert from_pyg([from_networkx(path)]).edges.values.ravel().tolist() == [2, 2, 5, 5]
    assert not from_pyg([graph((0, 1), (1, 0), weight=torch.ones(3))]).edges.columns


@pytest.mark.parametrize(
    ("second", "carry", "message"),
    [
        (graph((0, 1)), None, "Graph 1: edge_weight has 0 rows where 1"),
        (graph((0, 1), edge_weight=torch.tensor([torch.inf])), None, "not a finite number"),
        (graph((0, 0), edge_weight=torch.ones(1)), ["one_way"], "Graph 1 has a self-loop"),
        (graph(), "loops", "carry takes a list"),
    ],
)
def test_bad_edges_are_named(second, carry, message):
    with pytest.raises(UserError, match=message):
        from_pyg([graph((0, 1), edge_weight=torch.ones(1)), second], carry=carry)


def write(folder, graphs):
    """A TU folder of graphs with three nodes, from their (source, target, weight) edges."""
    folder.mkdir()
    edges = [(u + 3 * g + 1, v + 3 * g + 1, w) for g, each in enumerate(graphs) for u, v, w in each]
    for part, rows in {
        "A": [f"{u}, {v}" for u, v, _ in edges],
        "edge_attributes": [w for *_, w in edges],
        "graph_indicator": np.repeat(np.arange(len(graphs)) + 1, 3),
        "graph_attributes": np.arange(len(graphs)) / 7,
    }.items():
        (folder / f"T_{part}.txt").write_text("\n".join(map(str, rows)))
    return f"dataset.path={folder}"


def predict(ngnn, path):
    code, output = ngnn(
        "task=predict", "checkpoint=run", path, "output_dir=new", "predict.trust=true"
    )
    assert code == 0, output
    return pd.read_csv("new/predictions.csv").iloc[:, 1].to_numpy()


OUT, IN = [(0, 1, 1), (0, 2, 1)], [(1, 0, 1), (2, 0, 1)]
UNLIKE = [OUT + IN, OUT, IN, [*OUT, (1, 1, 1)], [*OUT, (0, 1, 1)], [(0, 1, 1), (0, 2, 3)]]


def weighted():
    return [
        graph(*[edge[:2] for edge in edges], edge_weight=torch.tensor(edges)[:, 2], y=number / 7)
        for number, edges in enumerate(UNLIKE * 3)
    ]


@pytest.mark.parametrize(
    "model",
    [
        "dataset=tu gnn=gine",
        "dataset=pyg gnn=gine policy=edge_deleted aggregation=dss",
        "dataset=pyg gnn._target_=torch_geometric.nn.GraphConv",
    ],
)
def test_a_trained_model_tells_the_forms_apart(model, ngnn, tmp_path):
    unlike = write(tmp_path / "unlike", UNLIKE * 3)
    source = unlike if "=tu" in model else f"dataset._target_={__name__}.weighted"
    code, output = ngnn(*model.split(), source, *BRIEFLY)
    assert code == 0 and "one-way edges" in output, output
    found = predict(ngnn, unlike)[: len(UNLIKE)]
    assert np.diff(np.sort(found)).min() > 1e-6
    renumbered = [[(2 - u, 2 - v, w) for u, v, w in edges[::-1]] for edges in UNLIKE]
    np.testing.assert_allclose(predict(ngnn, write(tmp_path / "other", renumbered)), found, 0, 1e-6)
    assert predict(ngnn, write(tmp_path / "simple", UNLIKE[:1])) == pytest.approx(
        found[0], abs=1e-6
    )


@pytest.mark.parametrize("model", ["gnn=gine", "policy=edge_deleted aggregation=dss"])
def test_a_set_without_edges_trains(model, ngnn, tmp_path):
    path = write(tmp_path / "bare", [[]] * 12)
    code, output = ngnn("dataset=tu", path, *model.split(), *BRIEFLY)
    assert code == 0, output
    assert np.isfinite(predict(ngnn, path)).all()
