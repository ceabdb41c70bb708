import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn import functional

from ngnn.bags import Whole
from ngnn.nn import MeanGCN, SortPool
from tests.helpers import assert_agree, assorted, batcher, flat, labelled, make, relabelled

DGCNN = {"conv": MeanGCN, "after": ["tanh"], "jump": "layers", "layers": 4}
GRAPHS = [*assorted(), *(labelled(nx.barabasi_albert_graph(n, 1, n), n) for n in (11, 30))]


def published(model, graph):
    """The paper's formulas, on one graph and with torch's convolutions."""
    links = torch.from_numpy(nx.to_numpy_array(graph, range(len(graph))) + np.eye(len(graph)))
    labels = torch.tensor([graph.nodes[v]["label"] for v in range(len(graph))])
    states = [functional.one_hot(labels, 2).double()]
    for conv in model.stack.convs:
        summed = links @ states[-1] @ conv.linear.weight.T + conv.bias
        states.append((summed / links.sum(dim=1, keepdim=True)).tanh())
    x, readout = torch.cat(states[1:], dim=1), model.readout
    x = functional.pad(x[x[:, -1].argsort(descending=True)], (0, 0, 0, readout.k - len(x)))
    first = readout.rows.weight[:, None], readout.rows.bias
    h = functional.max_pool1d(functional.conv1d(x.view(1, -1), *first, x.shape[1]).relu(), 2)
    second = readout.windows.weight.view(32, 5, 16).transpose(1, 2), readout.windows.bias
    return model.head(functional.conv1d(h, *second).relu().T.reshape(1, -1))


def predictions(model, graphs, share=True):
    bag = batcher(model, flat(graphs), Whole(), share=share).batch(np.arange(len(graphs)), False)
    return model.eval()(bag).prediction


@pytest.mark.parametrize("share", [True, False])
def test_dgcnn_is_its_formula(share):
    model = make(SortPool, flat(GRAPHS), Whole(), DGCNN, {"plain": True}, k=13)
    assert model.width == 3 * 6 + 1
    ours = predictions(model, GRAPHS, share)
    assert_agree(ours, torch.cat([published(model, graph) for graph in GRAPHS]))


def test_ties_do_not_depend_on_the_order_of_the_nodes():
    model = make(SortPool, flat(GRAPHS), Whole(), DGCNN, {"plain": True})
    model.stack.convs[-1].linear.weight.data.zero_()
    shuffled = [relabelled(graph, 1) for graph in GRAPHS]
    assert_agree(predictions(model, shuffled, False), predictions(model, GRAPHS, False))


@pytest.mark.parametrize(("sizes", "k"), [(range(11, 21), 16), (range(1, 11), 10)])
def test_k_is_the_sixtieth_percentile_and_at_least_ten(sizes, k):
    graphs = flat([nx.path_graph(size) for size in sizes])
    assert make(SortPool, graphs, Whole(), DGCNN, {"plain": True}).readout.k == k
