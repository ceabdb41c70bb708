"""Shared, unshared and plain PyG on materialised subgraphs agree in float64."""

from copy import deepcopy

import numpy as np
import pytest
from torch.nn.modules.module import register_module_forward_hook
from torch_geometric.data import Batch

from ngnn import data, nn
from ngnn.bags import Ego
from ngnn.launch.checks import compose
from scripts.baseline.models import in_plain_pyg
from scripts.baseline.subgraphs import ego_bags
from tests.helpers import assert_agree, assorted, batcher, flat, make, trace

CONVS = [nn.GCN, nn.SAGE, nn.GIN, nn.GINE, nn.GAT, nn.GraphConv, nn.EdgeConditioned]
DISTANCES = {"distances": ("spd", "resistance")}


def assert_three_ways_agree(model, graphs, hops, aligned=False):
    ids = np.arange(len(graphs))[::-1][:40]
    copy = deepcopy(model)
    bags = ego_bags(graphs.take(ids), hops, aligned, distances=not aligned)
    expected = trace(copy, in_plain_pyg(copy)(Batch.from_data_list(bags)))
    for settings in ({}, {"cached": False}, {"share": False}):
        copy = deepcopy(model)
        bag = batcher(copy, graphs, Ego(hops), aligned, **settings).batch(ids, training=True)
        assert_agree(trace(copy, copy(bag).prediction), expected)


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("pool", ["mean", "sum", "max", "centre"])
def test_nested_on_random_graphs(conv, pool):
    graphs = flat(assorted(seed=len(pool)))
    gnn = {"conv": conv, "jump": "layers"}
    model = make(nn.Nested, graphs, Ego(2), gnn, DISTANCES, subgraph_pool=pool)
    assert_three_ways_agree(model, graphs, hops=2)


def test_a_virtual_node_joins_the_subgraphs_of_its_graph():
    graphs = flat(assorted())
    gnn = {"conv": nn.GINE, "virtual_node": True, "last_activation": False}
    model = make(nn.Nested, graphs, Ego(2), gnn, {**DISTANCES, "width": 6})
    assert_three_ways_agree(model, graphs, hops=2)


@pytest.mark.parametrize(
    ("scheme", "settings"), [(nn.DS, {"set_encoder": "invariant"}), (nn.DSS, {}), (nn.SUN, {})]
)
def test_schemes_on_aligned_bags(scheme, settings):
    graphs = flat(assorted())
    model = make(scheme, graphs, Ego(1), {"conv": nn.GINE}, {"width": 6}, **settings)
    assert_three_ways_agree(model, graphs, hops=1, aligned=True)


@pytest.mark.data
@pytest.mark.parametrize("conv", [nn.GCN, nn.SAGE, nn.GIN, nn.GAT, nn.GraphConv])
def test_nested_on_mutag(conv, data_dir, tmp_path):
    graphs = data.load(compose(["dataset=mutag"]).dataset, data_dir, tmp_path).graphs
    model = make(
        nn.Nested, graphs, Ego(3), {"conv": conv, "layers": 4, "jump": "layers"}, DISTANCES
    )
    assert_three_ways_agree(model, graphs, hops=3)


@pytest.mark.parametrize("scheme", [nn.Nested, nn.DS, nn.DSS, nn.SUN])
def test_the_baseline_runs_none_of_our_modules(scheme):
    graphs, aligned = flat(assorted()), scheme is not nn.Nested
    encoder = {"width": 6} | ({} if aligned else DISTANCES)
    settings = {"set_encoder": "invariant"} if scheme is nn.DS else {}
    baseline = in_plain_pyg(make(scheme, graphs, Ego(1), {"conv": nn.GINE}, encoder, **settings))
    called = set()
    with register_module_forward_hook(lambda module, *_: called.add(type(module).__module__)):
        baseline(Batch.from_data_list(ego_bags(graphs, 1, aligned, distances=not aligned)))
    assert "torch.nn.modules.linear" in called
    assert not [name for name in called if name.startswith("ngnn")]
