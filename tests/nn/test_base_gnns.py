"""Base GNNs against their formulas, chiefly those that PyG has no equal of."""

from copy import deepcopy
from functools import partial
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn.functional import elu

from ngnn import nn
from ngnn.bags import Ego, Whole
from ngnn.data.graphs import Columns
from scripts.baseline.layers import sequential
from tests.helpers import assert_agree, assorted, batcher, flat, make, relabelled, shaken, trace

GRAPH = assorted()[5]
SIZE = len(GRAPH)
ADJACENCY = torch.tensor(nx.to_numpy_array(GRAPH))
BOND = torch.tensor(nx.to_numpy_array(GRAPH, weight="label")).long()
OGB_GCN = partial(nn.GCN, edge_features=True)


def block_for(kind):
    graphs = flat([GRAPH])
    model = make(nn.Nested, graphs, Whole(), {"conv": kind})
    return batcher(model, graphs, Whole(), share=False).batch([0], training=True).block(0)


def run_conv(kind):
    conv, x = shaken(kind(3, 4, nn.Edges(Columns((2,))))), torch.randn(SIZE, 3).double()
    return conv, x, conv.edge_embedding.codes.weight[BOND], conv(x, block_for(kind))


def test_gin_starts_from_the_given_eps():
    conv, x = nn.GIN(3, 4, nn.Edges(Columns()), eps=0.5).double(), torch.randn(SIZE, 3).double()
    assert_agree(conv(x, block_for(nn.GIN)), sequential(conv.mlp)(1.5 * x + ADJACENCY @ x))


def test_ogb_gcn():
    conv, x, edges, actual = run_conv(OGB_GCN)
    z, degree = conv.linear(x), ADJACENCY.sum(1, keepdim=True) + 1
    weights = ADJACENCY / (degree * degree.T).sqrt()
    messages = (weights[..., None] * (z + edges).relu()).sum(1)
    assert_agree(actual, messages + (z + conv.bias).relu() / degree)


def test_pna():
    conv, x, edges, actual = run_conv(nn.PNA)
    v, w = ADJACENCY.nonzero().T
    messages = sequential(conv.message)(torch.cat([x[v], x[w], edges[v, w]], dim=1))
    rows = []
    for node in range(SIZE):
        own = messages[v == node] if (v == node).any() else messages.new_zeros(1, 3)
        std = (own.var(0, correction=0) + 1e-5).sqrt()
        degree = conv.degree_embedding.weight[GRAPH.degree[node]]
        rows.append(torch.cat([x[node], own.mean(0), own.amin(0), own.amax(0), std, degree]))
    assert_agree(actual, sequential(conv.update)(torch.stack(rows)))


def test_ppgn():
    conv, x, edges, actual = run_conv(nn.PPGN)
    eye, links = torch.eye(SIZE)[..., None], ADJACENCY[..., None]
    z = torch.cat([eye * x + links * edges, links], dim=-1)
    for block in conv.blocks:
        product = torch.einsum("uwd,wvd->uvd", block.left(z), block.right(z))
        z = block.join(torch.cat([z, product], dim=-1))
    pooled = torch.cat([(z * eye).sum(0), (z * (1 - eye)).sum(0)], dim=1)
    assert_agree(actual, sequential(conv.readout)(pooled))


@pytest.mark.parametrize("order", [2, 3])
def test_a_set_branch(order):
    graphs = flat([GRAPH])
    model = make(nn.Nested, graphs, Whole(), {"sets": [order]})
    (branch,), x = model.set_branches, torch.randn(SIZE, 6).double()
    bag = batcher(model, graphs, Whole()).batch([0], training=True)

    sets = [set(each) for each in combinations(GRAPH, order)]
    sets = [each for each in sets if order == 2 or nx.is_connected(GRAPH.subgraph(each))]
    linked = [[len(s ^ t) == 2 and GRAPH.has_edge(*s ^ t) for t in sets] for s in sets]
    linked = torch.tensor(linked).double()
    types = [
        2 * sum(GRAPH.nodes[v]["label"] for v in each) + (nx.density(GRAPH.subgraph(each)) == 1)
        for each in sets
    ]
    y = torch.stack([x[list(each)].mean(0) for each in sets])
    y = torch.cat([y, torch.eye(branch.num_types)[types]], dim=1)
    for conv in branch.convs:
        y = elu(
            conv.own(y) + conv.neighbours(linked @ y / linked.sum(1, keepdim=True).clamp(min=1))
        )
    assert_agree(branch(x, bag)[0], y.mean(0))


GNNS = {
    "pna": {"conv": nn.PNA},
    "ogb_gcn": {"conv": OGB_GCN},
    "k123": {"conv": nn.EdgeConditioned, "sets": [2, 3]},
    "ppgn": {"conv": nn.PPGN, "layers": 1},
    "virtual_node": {"conv": nn.GINE, "virtual_node": True, "residual": True},
}


@pytest.mark.parametrize("gnn", GNNS)
@pytest.mark.parametrize("pool", ["mean", "centre"])
def test_sharing_and_relabelling_change_nothing(gnn, pool):
    graphs = assorted()
    model = make(nn.Nested, flat(graphs), Ego(2), GNNS[gnn], subgraph_pool=pool)
    traces = []
    for share, chosen in [(False, graphs), (True, [relabelled(graph, 0) for graph in graphs])]:
        copy = deepcopy(model)
        bag = batcher(copy, flat(chosen), Ego(2), share=share).batch(np.arange(7), training=True)
        traces.append(trace(copy, copy(bag).prediction))
    assert_agree(*traces)
